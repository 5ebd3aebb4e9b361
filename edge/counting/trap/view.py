"""A trap's photo with the lighting taken out: what stands out from the card, and where."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...capture.frame import Picture
from ...core.arrays import Boxes, Floats, Image, Size
from ...core.boxes import centres, sides
from ...core.resizing import scaled_size

LONG_SIDE = 800
"""Of a view. All of the trap counter's lengths are in such pixels, whatever the camera's resolution."""

_DARK_LEVEL = 50
_GLARE_LEVEL = 252
_FAINTEST_MARK = 20  # of 255
_LANDMARKS = 300


@dataclass(frozen=True, eq=False)
class View:
    contrast: Image
    """How far each pixel is from the card's colour around it; 255 is the card's whole brightness."""
    scale: float
    """From the photo's pixels to these."""
    brightness: float
    colourfulness: float
    problem: str

    @classmethod
    def of(cls, picture: Picture) -> View:
        scale = LONG_SIDE / max(picture.size)
        size = scaled_size(picture.size, scale)
        image = picture.render(size)
        while image.shape[1] >= 1.6 * size[0]:  # halving is many times quicker than any other area resize
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        image = cv2.GaussianBlur(cv2.resize(image, size), (3, 3), 0.7)
        # A median follows the edge of a shadow, and passes over an insect.
        card = cv2.medianBlur(cv2.resize(image, scaled_size(size, 0.25), interpolation=cv2.INTER_AREA), 15)
        light = _brightest_channel(card)
        difference = _brightest_channel(cv2.absdiff(image, cv2.resize(card, size)))
        contrast = cv2.divide(difference, cv2.resize(np.maximum(light, _DARK_LEVEL), size), scale=255)
        brightness, dimmest = float(np.median(light)), float(np.median(card[::2, ::2].min(axis=2)))
        problem = "too dark" if brightness < _DARK_LEVEL else ""
        if dimmest > _GLARE_LEVEL and contrast.max() < _FAINTEST_MARK:
            problem = "overexposed"
        return cls(contrast, scale, brightness, 1 - dimmest / max(brightness, 1), problem)

    @property
    def size(self) -> Size:
        return self.contrast.shape[1], self.contrast.shape[0]

    @cached_property
    def noise(self) -> float:
        return float(self.contrast[::4, ::4].clip(max=_FAINTEST_MARK).mean())

    @property
    def faintest_mark(self) -> float:
        return max(_FAINTEST_MARK, 4 * self.noise)

    def landmarks(self, boxes: Boxes) -> Floats:
        """Rows of x, y, size and contrast for the plainest specks, insects and writing, the largest first."""
        # Relative to the darkest thing in view, so that a haze leaves the shapes as they were.
        level = max(0.25 * float(self.contrast.max()), 3 * self.noise, _FAINTEST_MARK / 2)
        marked = (self.contrast > level).view(np.uint8)
        count, labels, stats, middles = cv2.connectedComponentsWithStats(marked)
        at = np.flatnonzero(marked)
        mass = np.bincount(labels.ravel()[at], self.contrast.ravel()[at], count)
        area = np.maximum(stats[:, cv2.CC_STAT_AREA], 1)
        found = np.column_stack([middles, np.sqrt(area), mass / area])
        compact = (area >= 3) & (stats[:, 2:4].max(axis=1) < LONG_SIDE / 4) & (mass > 0)
        found = found[compact][np.argsort(-mass[compact], kind="stable")[:_LANDMARKS]]
        # An insect that touches a printed grid is no shape of its own, but its box still marks it.
        x, y = np.minimum(centres(boxes).astype(int), np.subtract(self.size, 1)).T
        on_grid = boxes[(labels[y, x] > 0) & ~compact[labels[y, x]]][:_LANDMARKS]
        extra = np.column_stack([centres(on_grid), 0.6 * sides(on_grid).mean(axis=1), self.levels(on_grid)])
        return np.concatenate([extra, found]).astype(np.float32)

    def levels(self, boxes: Boxes) -> Floats:
        """The mean contrast in each box, above the noise."""
        total, area = self._sums(boxes)
        levels: Floats = np.maximum(total / np.maximum(area, 1) - self.noise, 0)
        return levels

    def stands_out(self, boxes: Boxes) -> Floats:
        """Whether each box holds even a faint trace of something, as an insect does through fog."""
        inner, inner_area = self._sums(boxes)
        outer, outer_area = self._sums(boxes + np.tile(sides(boxes) + 4, 2) * (-1, -1, 1, 1))
        around = (outer - inner) / np.maximum(outer_area - inner_area, 1)
        traced: Floats = inner / np.maximum(inner_area, 1) > 1.3 * around + 0.5
        return traced

    @cached_property
    def _integral(self) -> Image:
        return cv2.integral(self.contrast)

    def _sums(self, boxes: Boxes) -> tuple[Floats, Floats]:
        left, top, right, bottom = np.clip(np.round(boxes), 0, self.size * 2).astype(int).T
        table = self._integral
        total = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        return total, (right - left) * (bottom - top)


def _brightest_channel(image: Image) -> Image:
    blue, green, red = cv2.split(image)
    return cv2.max(cv2.max(blue, green), red)
