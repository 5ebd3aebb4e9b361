"""Drawn things that are on real cards and are not insects. Each changes a float BGR canvas in place."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from ...edge.core.arrays import Floats, Mask

_INKS = (
    (0.12, 0.12, 0.12),
    (0.2, 0.2, 0.25),
    (0.35, 0.55, 0.85),
    (0.15, 0.2, 0.8),
    (0.8, 0.3, 0.15),
    (0.3, 0.55, 0.15),
)
_SUBPIXEL_BITS = 3


def smooth_noise(size: int, cells: int, rng: Generator) -> Floats:
    """A size x size field of about unit spread that varies over `cells` bumps a side."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def handwriting(canvas: Floats, rng: Generator) -> None:
    """A line of marker strokes, loops and dots, as in dates, times and trap numbers."""
    size = len(canvas)
    ink = np.zeros((size, size), np.uint8)
    height = np.exp(rng.uniform(np.log(20), np.log(190)))
    pen = np.clip(height * rng.uniform(0.05, 0.2), 1.5, 20)
    slope = rng.uniform(0, 2 * np.pi) if rng.random() < 0.4 else rng.normal(0, 0.15)
    turn = np.array([[np.cos(slope), np.sin(slope)], [-np.sin(slope), np.cos(slope)]])
    middle, count = rng.uniform(0.15, 0.85, 2) * size, int(rng.integers(2, 7))
    for place in range(count):
        for stroke in _glyph(rng):
            points = (stroke + np.array([0.75 * (place - (count - 1) / 2), 0])) * height @ turn + middle
            _stroke(ink, points, pen * rng.uniform(0.8, 1.5 if len(stroke) == 2 else 1.15))
    _apply_ink(canvas, ink, rng)


def print_marks(canvas: Floats, rng: Generator) -> None:
    """A maker's name or a serial number."""
    ink = np.zeros(canvas.shape[:2], np.uint8)
    text = "".join(rng.choice(list(string.ascii_letters + 3 * string.digits + ":.-/"), rng.integers(1, 10)))
    x, y = rng.integers(0, len(canvas), 2).tolist()
    height = np.exp(rng.uniform(-1, 1.1))
    cv2.putText(
        ink,
        text,
        (x - 30, y),
        int(rng.integers(8)),
        height,
        255,
        int(1 + height * rng.uniform(0, 3)),
        cv2.LINE_AA,
    )
    _apply_ink(canvas, np.rot90(ink, int(rng.integers(4))), rng)


def grid(canvas: Floats, rng: Generator) -> None:
    """Ruled squares, solid or dashed."""
    size = len(canvas)
    ink = np.zeros((size, size), np.uint8)
    pitch, pen = np.exp(rng.uniform(np.log(35), np.log(300))), np.exp(rng.uniform(0, 1.9))
    pen = min(pen, pitch / 12)
    angle = rng.normal(0, 0.05) if rng.random() < 0.7 else rng.uniform(0, np.pi)
    dash = pen * rng.uniform(3, 9) + 4 if rng.random() < 0.25 else 4.0 * size
    starts = np.arange(-size, size, dash)
    spans = np.column_stack([starts, starts + dash * rng.uniform(0.5, 0.75)])[..., None]
    for direction in (angle, angle + np.pi / 2):
        along = np.array([np.cos(direction), np.sin(direction)])
        for offset in np.arange(-0.75 * size, 0.75 * size, pitch) + rng.uniform(0, pitch):
            _stroke(ink, size / 2 + offset * along[::-1] * (1, -1) + spans * along, pen)
    _apply_ink(canvas, ink, rng, (0.25, 1))


def perforations(canvas: Floats, rng: Generator) -> None:
    """Rows of like holes or studs, as in a vent, a mesh or an arena's floor."""
    ink = np.zeros(canvas.shape[:2], np.uint8)
    pitch, corner = rng.uniform(8, 40), rng.uniform(-0.2, 0.7, 2) * len(canvas)
    holes = corner + pitch * np.indices(rng.integers(3, 12, 2).tolist()).reshape(2, -1, 1).transpose(1, 2, 0)
    _stroke(ink, np.repeat(holes, 2, axis=1), pitch * rng.uniform(0.2, 0.65))
    _apply_ink(canvas, ink, rng, (0.15, 1))


def dust(canvas: Floats, rng: Generator) -> None:
    """Faint grains, hairs and scratches: all that a clean board has."""
    size = len(canvas)
    ink = np.zeros((size, size), np.uint8)
    grains = rng.uniform(0, size, (rng.integers(2, 25), 1, 2))
    _stroke(ink, grains + rng.normal(0, 0.6, (len(grains), 2, 2)), 1)
    for _ in range(rng.integers(5)):
        steps = rng.normal(0, np.exp(rng.uniform(1.2, 3.5)), (5, 2))
        _stroke(ink, _curve(rng.uniform(0, size, 2) + steps.cumsum(axis=0)), rng.uniform(1, 2))
    _apply_ink(canvas, ink, rng, (0.2, 0.8))


def specks(canvas: Floats, rng: Generator) -> None:
    """Dust, soil, fibres, and the odd round blot or hanging hole."""
    size = len(canvas)
    ink = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(3, 40)):
        _stroke(ink, rng.uniform(0, size, 2) + rng.normal(0, 0.8, (2, 2)), rng.uniform(1, 4))
    for _ in range(rng.integers(3)):
        _stroke(ink, _curve(rng.uniform(0, size, 2) + rng.normal(0, 20, (5, 2)).cumsum(axis=0)), 1)
    if rng.random() < 0.4:
        _stroke(ink, rng.uniform(0, size, 2) + rng.normal(0, 1, (2, 2)), rng.uniform(6, 30))
    _apply_ink(canvas, ink, rng)


def droplets(canvas: Floats, rng: Generator) -> None:
    """Water and wet glue: a darker rim, a brighter middle and a glint."""
    size = len(canvas)
    light = np.full((size, size), 128, np.uint8)
    for _ in range(rng.integers(2, 25)):
        centre, radius = rng.integers(0, size, 2), rng.uniform(3, 16)
        axes, tilt = (round(radius), round(radius * rng.uniform(0.6, 1))), rng.uniform(0, 180)
        cv2.ellipse(light, centre.tolist(), axes, tilt, 0, 360, rng.uniform(120, 150), -1)
        cv2.ellipse(light, centre.tolist(), axes, tilt, 0, rng.uniform(150, 360), rng.uniform(75, 125), 2)
        cv2.circle(
            light, (centre - radius / 3).astype(int).tolist(), int(radius / 4), rng.uniform(128, 255), -1
        )
    canvas *= cv2.GaussianBlur(light, (0, 0), rng.uniform(0.6, 1.6))[..., None] / np.float32(128)


def glare(canvas: Floats, rng: Generator) -> None:
    size = len(canvas)
    sheen = smooth_noise(size, 3, rng) + rng.uniform(0.1, 0.7) * smooth_noise(
        size, int(rng.integers(20, 90)), rng
    )
    canvas += (255 - canvas) * cv2.merge([np.clip(sheen - 0.7, 0, rng.uniform(0.2, 0.7))] * 3)


def surroundings(canvas: Floats, rng: Generator) -> Mask:
    """Replace one side of the canvas with what lies beyond a card's edge. Returns where."""
    size = len(canvas)
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.1)
    steps = np.arange(size, dtype=np.float32) - size / 2
    beyond: Mask = steps * np.cos(angle) + steps[:, None] * np.sin(angle) > rng.uniform(-0.2, 0.45) * size
    texture = sum(rng.uniform(0, 0.3) * smooth_noise(size, cells, rng) for cells in (4, 12, 40))
    colour = rng.uniform(10, 220) * np.exp(rng.normal(0, 0.25, 3))
    canvas[beyond] = np.exp(texture)[beyond, None] * colour if rng.random() < 0.7 else 114
    return beyond


def _glyph(rng: Generator) -> list[Floats]:
    """The strokes of one made-up character, about one unit high."""
    kind = rng.random()
    if kind < 0.25:  # a colon or a full stop
        heights = (-0.15, 0.3) if kind < 0.18 else (0.4,)
        return [rng.normal((rng.normal(0, 0.06), y), 0.035, (2, 2)) for y in heights]
    if kind < 0.45:  # a nought, which a thick pen may fill
        angles = np.linspace(0, rng.uniform(5.5, 8), 20) + rng.uniform(0, 6)
        radii = np.array([0.28, 0.5]) * rng.uniform(0.25, 1) * np.exp(rng.normal(0, 0.2, 2))
        return [np.column_stack([np.cos(angles), np.sin(angles)]) * radii]
    strokes = []
    for _ in range(rng.choice((1, 1, 2))):
        count = int(rng.integers(3, 7))
        downwards = np.linspace(-0.5, 0.5, count) + rng.normal(0, 0.15, count)
        points = np.column_stack([rng.uniform(-0.35, 0.35, count) * rng.choice((0.2, 1, 1, 1)), downwards])
        strokes.append(_curve(points) if rng.random() < 0.75 else points)
    return strokes


def _curve(points: Floats) -> Floats:
    """Round a path by cutting its corners."""
    for _ in range(3):
        cuts = np.stack(
            [0.75 * points[:-1] + 0.25 * points[1:], 0.25 * points[:-1] + 0.75 * points[1:]], axis=1
        )
        points = np.concatenate([points[:1], cuts.reshape(-1, 2), points[-1:]])
    return points


def _stroke(ink: Mask, points: Floats, pen: float) -> None:
    """One path of N x 2 points, or a stack of such paths."""
    paths = np.round(points * 2**_SUBPIXEL_BITS).astype(np.int32).reshape(-1, *points.shape[-2:])
    cv2.polylines(ink, list(paths), False, 255, max(round(pen), 1), cv2.LINE_AA, _SUBPIXEL_BITS)


def _apply_ink(canvas: Floats, ink: Mask, rng: Generator, opacity: tuple[float, float] = (0.65, 1)) -> None:
    size = len(canvas)
    cover = cv2.GaussianBlur(ink.astype(np.float32), (0, 0), rng.uniform(0.5, 1.2)) / 255
    cover *= rng.uniform(*opacity) + rng.uniform(0, 0.15) * smooth_noise(size, int(rng.integers(15, 60)), rng)
    passes = np.array(_INKS[rng.choice((0, 0, 0, 0, 1, 1, 2, 3, 4, 5))]) * np.exp(rng.normal(0, 0.2, 3))
    cover = np.clip(cover, 0, 1)
    canvas *= cv2.merge([1 - cover * float(1 - min(share, 1)) for share in passes])
