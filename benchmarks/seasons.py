"""Simulated seasons: the labelled insects of real cards are painted out, and come back one by one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from ..edge.capture.photo import read_photo
from ..edge.core.arrays import Boxes, Floats, Image, Indices
from ..edge.core.boxes import overlapping_pairs, xywh_to_xyxy

START = datetime(2026, 6, 4, 6, tzinfo=timezone.utc)
"""A Thursday, so that a week ends while a card hangs."""
HOUR = 3600.0

_ZOOM = 0.92  # leaves a margin, so that a knock takes no insect out of view
_BOW = 0.025  # of the card's width
_TILT_DEGREES = 30


def _fogged(image: Image, progress: float, _: Generator) -> Image:
    blurred = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(blurred, (0, 0), 0.3 + progress * max(image.shape) / 370)
    return cv2.convertScaleAbs(
        cv2.resize(blurred, image.shape[1::-1]), None, 1 - 0.8 * progress, 164 * progress
    )


def _shadowed(image: Image, _: float, random: Generator) -> Image:
    light = np.full((486, 648), 255, np.uint8)
    for x, y, length, width, angle in random.uniform((0, 0, 20, 10, 0), (648, 486, 110, 45, 180), (25, 5)):
        cv2.ellipse(light, ((x, y), (length, width), angle), (115,), -1)
    field = cv2.resize(cv2.GaussianBlur(light, (0, 0), 1.5), image.shape[1::-1])
    return cv2.multiply(image, cv2.merge([field] * 3), scale=1 / 255)


def _worse(image: Image, progress: float, _: Generator) -> Image:
    if progress <= 0.5:
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    scale = 640 / max(image.shape)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Condition:
    """Every photo has its own light and noise. A fixed camera also trembles, and is knocked."""

    hours: float = 6
    """Between photos."""
    photos: int | None = None
    """Of each card, if not as many as were asked for."""
    weather: Callable[[Image, float, Generator], Image] | None = None
    """Acts on the middle half of a card's photos, and is told how far through those it is."""
    spoiled: bool = False
    bows: bool = False
    by_hand: bool = False
    wrong_times: bool = False
    shuffled: bool = False


CONDITIONS = {
    "black and fogged photos": Condition(spoiled=True),
    "any order": Condition(shuffled=True),
    "wrong times": Condition(wrong_times=True),
    "slow fog": Condition(weather=_fogged),
    "leaf shadows": Condition(hours=0.5, weather=_shadowed),
    "grey or small photos": Condition(weather=_worse),
    "bowing": Condition(bows=True),
    "by hand, weekly": Condition(hours=168, photos=4, by_hand=True),
    "a fresh card weekly": Condition(hours=168, photos=1, by_hand=True),
}


@dataclass(frozen=True)
class View:
    homography: Floats
    """From the real photo's pixels to this one's, before it bows."""
    bow: float = 0.0

    def to_card(self, shares: Floats, size: tuple[int, int]) -> Floats:
        """From shares of this photo's width and height."""
        points = shares * size + self.bow * size[0] * np.sin(np.pi * shares[..., ::-1]) * (1, 0.6)
        flat: Floats = cv2.perspectiveTransform(points.reshape(1, -1, 2), np.linalg.inv(self.homography))
        return flat.reshape(shares.shape)


class CardSeason:
    """One labelled photo, in YOLO's layout, as the photos of a card that fills."""

    def __init__(self, path: Path, condition: Condition, count: int, random: Generator) -> None:
        self._image, self._condition, self._random = read_photo(path), condition, random
        self.size = self._image.shape[1], self._image.shape[0]
        labels = np.loadtxt(path.parents[1] / "labels" / f"{path.stem}.txt", ndmin=2)
        self.boxes = xywh_to_xyxy(labels[:, 1:5]) * np.tile(self.size, 2)
        spoils = max(count // 8, 2) if condition.spoiled else 0
        self.spoiled = random.permutation(np.arange(1, count - 1))[:spoils]
        clear = np.setdiff1d(np.arange(count), self.spoiled)
        arrival = clear[np.searchsorted(clear, random.integers(-1, count, len(self.boxes)))]
        self.arrival = _together(self.boxes, arrival)
        """For each labelled insect, the first photo that is not spoiled and shows it."""
        self.views = list(self._by_hand(count) if condition.by_hand else self._fixed(count))

    def photos(self) -> Iterator[Image]:
        count, weather, random = len(self.views), self._condition.weather, self._random
        noise = random.integers(0, 7, (self.size[1] + 64, self.size[0], 3), np.uint8)
        for index, view in enumerate(self.views):
            photo = _lit(self._seen_in(view, self._card_at(index)), random)
            if index in self.spoiled[::2]:
                photo = cv2.convertScaleAbs(photo, alpha=0.03)
            elif index in self.spoiled:
                photo = cv2.convertScaleAbs(cv2.blur(photo, (41, 41)), alpha=0.4, beta=110)
            elif weather and count // 4 <= index < count // 4 + count // 2:
                photo = weather(photo, (index - count // 4 + 1) / (count // 2), random)
            yield cv2.add(photo, noise[random.integers(64) :][: photo.shape[0], : photo.shape[1]])

    @cached_property
    def _bare(self) -> Image:
        return _painted_out(self._image, self.boxes)

    def _card_at(self, index: int) -> Image:
        image, arrived = self._image, self.arrival <= index
        hidden = cv2.subtract(_mask(self.boxes[~arrived], image, 10), _mask(self.boxes[arrived], image, 2))
        share = cv2.blur(hidden, (9, 9)).astype(np.float32) / 255
        # Beyond the card's edge lies its colour, with no mirrored insects.
        for border in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
            share[border] = 1
        return cv2.blendLinear(self._bare, image, share, 1 - share)

    def _seen_in(self, view: View, card: Image) -> Image:
        if not view.bow:
            return cv2.warpPerspective(card, view.homography, self.size, borderMode=cv2.BORDER_REPLICATE)
        steps = (np.arange(64) + 0.5) / 64
        coarse = view.to_card(np.stack(np.meshgrid(steps, steps), axis=-1), self.size)
        # A straight continuation, since resizing would flatten the map's rim.
        rimmed = np.pad(coarse, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd").astype(np.float32)
        stretch = np.array([[64 / self.size[0], 0, 0.5], [0, 64 / self.size[1], 0.5]])
        source = cv2.warpAffine(rimmed, stretch, self.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return cv2.remap(card, source[..., 0], source[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    def _fixed(self, count: int) -> Iterator[View]:
        random, size, angle, shift = self._random, np.array(self.size), 0.0, np.zeros(2)
        for index in range(count):
            if random.random() < 1 / 6:
                angle, shift = random.uniform(-1.5, 1.5), random.uniform(-0.022, 0.022, 2) * size
            turn: Floats = cv2.getRotationMatrix2D((size / 2).tolist(), angle, _ZOOM)
            turn[:, 2] += shift + random.normal(0, 1.5, 2)
            bows = self._condition.bows and 0 < index < count - 1
            yield View(np.vstack([turn, (0, 0, 1)]), random.uniform(-_BOW, _BOW) * bows)

    def _by_hand(self, count: int) -> Iterator[View]:
        """The first and last photos are square on. Those between are tilted, turned, and near or far."""
        random, (width, height), focal = self._random, self.size, 0.8 * max(self.size)
        centred = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, 1]])
        for index in range(count):
            axis, turn = random.uniform(0, 2 * np.pi, 2)
            tilt, zoom = np.radians(_TILT_DEGREES), (0.65, 1.3)[index % 2]
            if index in (0, count - 1):
                tilt, turn, zoom = 0, 0, _ZOOM
            pose = cv2.Rodrigues(tilt * np.array([np.cos(axis), np.sin(axis), 0]))[0]
            pose[:, 2] = 0, 0, focal
            lens = cv2.Rodrigues(np.array([0.0, 0, turn]))[0] @ np.diag([focal * zoom, focal * zoom, 1])
            yield View(np.linalg.inv(centred) @ lens @ pose @ centred)


def _together(boxes: Boxes, arrival: Indices) -> Indices:
    """Insects whose boxes overlap cannot be painted out apart, so they arrive together."""
    first, second = overlapping_pairs(boxes, boxes)
    while (arrival[first] != arrival[second]).any():
        np.minimum.at(arrival, first, arrival[second])
    return arrival


def _mask(boxes: Boxes, image: Image, grow: float) -> Image:
    mask = np.zeros(image.shape[:2], np.uint8)
    for left, top, right, bottom in np.round(boxes + grow * np.array([-1, -1, 1, 1])).astype(int).tolist():
        cv2.rectangle(mask, (left, top), (right, bottom), (255,), -1)
    return mask


def _painted_out(image: Image, boxes: Boxes) -> Image:
    """The card's own colour under every insect."""
    small = cv2.resize(image, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    filled = cv2.inpaint(cv2.medianBlur(small, 5), _mask(boxes / 8, small, 2), 3, cv2.INPAINT_TELEA)
    return cv2.resize(cv2.medianBlur(filled, 9), image.shape[1::-1])


def _lit(image: Image, random: Generator) -> Image:
    """Another exposure and tint, and uneven light."""
    gain = random.uniform(0.7, 1.1) * random.uniform(0.95, 1.05, 3) * random.uniform(0.9, 1.1, (3, 4, 1))
    return cv2.multiply(image, cv2.resize((gain * 128).astype(np.uint8), image.shape[1::-1]), scale=1 / 128)
