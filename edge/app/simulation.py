"""A simulated sticky card, with insects drawn by this code: for the demo, and as a benchmark's scene."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ..core.arrays import Floats, Image, Size

_YELLOW = (55, 205, 220)
_FINE = 4  # insects are drawn this many times too large and then reduced, for smooth legs


class SimulatedCard:
    def __init__(self, size: Size, rng: Generator) -> None:
        self._rng, self._size = rng, size
        self._unit = max(size) / 1280  # so that the scene looks alike at any resolution
        light = cv2.resize(
            rng.normal(1, 0.04, (3, 4)).astype(np.float32), size, interpolation=cv2.INTER_CUBIC
        )
        self._card = cv2.merge([light * level for level in _YELLOW])
        self._stuck = np.zeros((0, 3))  # x, y, radius

    def catch(self, length: float | None = None) -> bool:
        """Stick an insect on a free spot; False if there is none. Lengths are for a 1280-pixel card."""
        rng = self._rng
        radius = self._unit * (length or np.clip(rng.lognormal(3.55, 0.3), 26, 80)) / 2
        for x, y in rng.uniform(
            radius + 12 * self._unit, np.subtract(self._size, radius + 12 * self._unit), (50, 2)
        ):
            if (np.hypot(*(self._stuck[:, :2] - (x, y)).T) > self._stuck[:, 2] + radius).all():
                self._stuck = np.vstack([self._stuck, (x, y, radius)])
                insect = _insect(max(round(2 * radius), 2), rng)
                left, top = round(x - radius), round(y - radius)
                self._card[top : top + len(insect), left : left + len(insect)] *= insect
                return True
        return False

    def photograph(self, light: float = 1.0, shift: tuple[int, int] = (0, 0)) -> Image:
        moved = np.array([[1, 0, shift[0]], [0, 1, shift[1]]], np.float32)
        image: Floats = cv2.warpAffine(self._card, moved, self._size, borderMode=cv2.BORDER_REPLICATE)
        image *= light
        image += 1.5 * self._rng.standard_normal((*image.shape[:2], 1), np.float32)
        return cv2.convertScaleAbs(image)


def scattered_card(size: Size, insects: int) -> Image:
    """The same picture at every call. A crowd gets smaller insects, so that it fits."""
    card = SimulatedCard(size, np.random.default_rng(0))
    room = 1280 * np.sqrt(min(size) / max(size) / (3 * max(insects, 1)))
    for _ in range(insects):
        card.catch(room if room < 45 else None)
    return card.photograph()


@dataclass(frozen=True)
class SimulatedPhoto:
    time: float
    image: Image
    arrivals: int
    """The insects caught since the photo before."""


def simulated_trap(start: float, days: int, photos_a_day: int, seed: int) -> Iterator[SimulatedPhoto]:
    """A clean card, then a flight that builds and fades, with changing light and a knocked camera."""
    rng = np.random.default_rng(seed)
    card, shift = SimulatedCard((1280, 960), rng), (0, 0)
    count = days * photos_a_day
    for number in range(count):
        a_day = 3 + 17 * np.exp(-(((number / count - 0.62) / 0.22) ** 2))
        arrivals = sum(card.catch() for _ in range(rng.poisson(a_day / photos_a_day) if number else 0))
        if number == count // 2:
            shift = (7, -5)
        time = start + (number + 0.5) * 86400 / photos_a_day
        yield SimulatedPhoto(time, card.photograph(rng.uniform(0.75, 1.05), shift), arrivals)


def _insect(side: int, rng: Generator) -> Floats:
    """A fly from above, as the share of light that each pixel lets through."""
    fine = side * _FINE
    passes = np.full((fine, fine, 3), 255, np.uint8)
    heading = rng.uniform(0, 2 * np.pi)
    dark = (rng.uniform(25, 60) * np.array([1, 0.85, rng.uniform(0.9, 1.3)])).tolist()

    def step(angle: float, distance: float) -> Floats:
        return np.array([fine * distance * way(heading + angle) for way in (np.cos, np.sin)])

    def oval(centre: Floats, angle: float, length: float, width: float, colour: list[float]) -> None:
        shape = (centre.tolist(), (fine * length, fine * width), np.degrees(heading + angle))
        cv2.ellipse(passes, shape, colour, -1, cv2.LINE_AA)

    thorax = fine / 2 + step(0, 0.1)
    for hand in (-1, 1):
        sweep = hand * rng.uniform(1.9, 2.9)
        oval(thorax + step(sweep, 0.25), sweep, 0.46, 0.18, [rng.uniform(160, 200)] * 3)
    for hand in (-1, 1):
        for angle in (0.8, 1.5, 2.2):
            angle = hand * (angle + rng.normal(0, 0.2))
            knee = thorax + step(angle, 0.19)
            leg = np.array([thorax, knee, knee + step(angle + rng.normal(0, 0.7), 0.19)], np.int32)
            cv2.polylines(
                passes, [leg], False, [1.5 * level for level in dark], max(fine // 50, 1), cv2.LINE_AA
            )
    bend = np.pi + rng.normal(0, 0.15)
    oval(thorax + step(bend, 0.22), bend, 0.38, rng.uniform(0.13, 0.19), dark)
    oval(thorax, 0, 0.24, 0.19, dark)
    oval(thorax + step(0, 0.16), 0, 0.11, 0.14, dark)
    reduced = cv2.resize(cv2.blur(passes, (_FINE, _FINE)), (side, side), interpolation=cv2.INTER_AREA)
    shares: Floats = reduced / np.float32(255)
    return shares
