"""Since when each pixel of a card has been marked. It dates an insect that the model finds only later."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...core.arrays import Boxes, Floats, Image, Indices, Mask, Size
from .view import View

UNKNOWN = -np.inf
"""The date of what was there when its part of the card was first seen."""

_MARGIN = 128  # around the first photo, for what a knock brings into view
_CELL = 8
_DARKER = 3.0  # a mark that deepens more than daylight deepens it is a new one: an insect on a stain
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Marks:
    viewed: Image
    """Coarse: which cells some photo has shown."""
    pixel: Indices
    """The marked pixels, in order; each has an entry in the arrays below."""
    level: Image
    since: Floats
    missed: Mask

    @classmethod
    def blank(cls, size: Size) -> Marks:
        viewed = np.zeros([(side + 2 * _MARGIN) // _CELL for side in size[::-1]], np.uint8)
        return cls(viewed, np.zeros(0, np.int32), np.zeros(0, np.uint8), np.zeros(0), np.zeros(0, bool))

    def after(self, view: View, matrix: Floats, time: float) -> Marks:
        """With the next photo taken in. A mark is forgotten when two photos in a row lack it."""
        contrast, viewed = self._laid_on(view, matrix)
        lacking = self._lacking(contrast, viewed, view)
        known = np.zeros_like(contrast)
        known.ravel()[self.pixel] = self.level
        known = cv2.convertScaleAbs(cv2.dilate(known, _NEIGHBOURS), alpha=_DARKER)
        fresh = np.flatnonzero(contrast > np.maximum(known, np.uint8(view.faintest_mark))).astype(np.int32)
        kept = ~(lacking & self.missed) & ~np.isin(self.pixel, fresh, assume_unique=True)
        pixel = np.concatenate([self.pixel[kept], fresh])
        order = np.argsort(pixel, kind="stable")
        return Marks(
            self.viewed | viewed,
            pixel[order],
            np.concatenate([self.level[kept], contrast.ravel()[fresh]])[order],
            np.concatenate([self.since[kept], np.where(self._at(self.viewed, fresh), time, UNKNOWN)])[order],
            np.concatenate([lacking[kept], np.zeros(len(fresh), bool)])[order],
        )

    def before(self, view: View, matrix: Floats, time: float, first_time: float) -> Marks:
        """With a photo taken in that came late. `first_time` is that of the earliest photo until now."""
        contrast, viewed = self._laid_on(view, matrix)
        lacking, since = self._lacking(contrast, viewed, view), self.since.copy()
        shown = self._at(viewed, self.pixel) & ~lacking
        since[shown] = UNKNOWN if time < first_time else np.minimum(since[shown], time)
        if time < first_time:
            since[lacking & (since == UNKNOWN)] = first_time
        return replace(self, since=since)

    def dates(self, view: View, matrix: Floats, boxes: Boxes) -> Floats:
        """When most of what each box of the card now holds appeared; NaN if it holds no mark."""
        dates = np.full(len(boxes), np.nan)
        if not len(boxes):
            return dates
        contrast, _ = self._laid_on(view, matrix)
        times, rank = np.unique(self.since, return_inverse=True)
        ranks: Floats = np.full(contrast.shape, len(times), np.float32)
        ranks.ravel()[self.pixel] = rank
        ranks = cv2.erode(ranks, _NEIGHBOURS)  # photos lie over each other only to a pixel
        corners = np.clip(np.round(boxes) + _MARGIN, 0, None).astype(int).tolist()
        for row, (left, top, right, bottom) in enumerate(corners):
            patch = contrast[top:bottom, left:right].astype(float)
            # Towards the middle, since a box's corners may hold a neighbour.
            weights = patch**2 * np.outer(*(np.hanning(side + 2)[1:-1] for side in patch.shape))
            found = ranks[top:bottom, left:right].astype(int)
            if (marked := found < len(times)).any():
                share = np.cumsum(np.bincount(found[marked], weights[marked]))
                dates[row] = times[np.searchsorted(share, share[-1] / 2)]
        return dates

    def _laid_on(self, view: View, matrix: Floats) -> tuple[Image, Image]:
        """The view's contrast on the card's pixels, and the cells that it shows."""
        height, width = self.viewed.shape
        padded = np.array([[1, 0, _MARGIN], [0, 1, _MARGIN], [0, 0, 1]]) @ matrix
        contrast = cv2.warpPerspective(view.contrast, padded, (width * _CELL, height * _CELL))
        coarse = np.array([[1, 0, -_CELL / 2], [0, 1, -_CELL / 2], [0, 0, _CELL]]) @ padded
        whole = np.ones_like(view.contrast)
        return contrast, cv2.warpPerspective(whole, coarse, (width, height), flags=cv2.INTER_NEAREST)

    def _lacking(self, contrast: Image, viewed: Image, view: View) -> Mask:
        nearby = cv2.dilate(contrast, _NEIGHBOURS).ravel()[self.pixel]
        faded = nearby < np.maximum(0.6 * view.faintest_mark, self.level / (2 * _DARKER))
        lacking: Mask = self._at(viewed, self.pixel) & faded
        return lacking

    def _at(self, cells: Image, pixel: Indices) -> Mask:
        row, column = np.divmod(pixel, self.viewed.shape[1] * _CELL)
        inside: Mask = cells[row // _CELL, column // _CELL] > 0
        return inside
