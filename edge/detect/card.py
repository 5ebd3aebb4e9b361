"""Finding the sticky cards in a picture, so that the table, the soil and the tags around them do not count.

Cutting a card short would lose insects, whereas finding none only leaves the surroundings to the network.
So a card must be of a card's colour, four-sided and sharp-edged, and any doubt gives none.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Boxes, Floats, Image, Mask
from ..core.resizing import scaled_size

_THUMBNAIL_SIDE = 256
_SMALLEST_CARD = 0.04  # of the picture
_SMALLEST_DOUBTFUL_CARD = 0.08  # a green or white one; a tag is white too
_MARGIN = 2  # thumbnail pixels, for the insects that hang over the edge
_EDGE_REACH = 3  # thumbnail pixels to either side of an edge, between which its colour must change
_EDGE_LEVELS = 30

# Lowest and highest hue, saturation and value, on OpenCV's scales.
_YELLOW = (16, 130, 50), (36, 255, 255)
_BLUE = (96, 110, 50), (122, 255, 255)
_YELLOW_IN_ANY_LIGHT = (19, 45, 40), (85, 255, 255)  # a camera's white balance can turn it green


@dataclass(frozen=True)
class Cards:
    """Where the cards are. Positions are shares of the picture's width and height."""

    mask: Image

    @property
    def share(self) -> float:
        """Of the picture's area."""
        return cv2.countNonZero(self.mask) / self.mask.size

    @property
    def extent(self) -> Boxes:
        left, top, width, height = cv2.boundingRect(self.mask)
        corners: Boxes = np.array([left, top, left + width, top + height]) / (self.mask.shape[::-1] * 2)
        return corners

    def hold(self, points: Floats) -> Mask:
        size = np.array(self.mask.shape[::-1])
        x, y = np.clip((points * size).astype(int), 0, size - 1).T
        held: Mask = self.mask[y, x] > 0
        return held


def find_cards(image: Image) -> Cards | None:
    """None where the picture shows no card, or nothing else."""
    thumbnail = _thumbnail(image)
    for rank, coloured in enumerate(_candidates(thumbnail)):
        is_doubtful = rank > 0
        outlines = _outlines(coloured, _SMALLEST_DOUBTFUL_CARD if is_doubtful else _SMALLEST_CARD)
        if outlines and all(_is_a_card(outline, thumbnail, is_doubtful) for outline in outlines):
            mask = np.zeros_like(coloured)
            for outline in outlines:
                cv2.fillConvexPoly(mask, cv2.convexHull(outline), 255)
            return Cards(cv2.dilate(mask, np.ones((2 * _MARGIN + 1,) * 2, np.uint8)))
    return None


def is_sticky_coloured(image: Image) -> bool:
    """Whether a good part of the picture is a card's yellow or blue."""
    return bool(_yellow_or_blue(cv2.cvtColor(_thumbnail(image), cv2.COLOR_BGR2HSV)).mean() > 0.25 * 255)


def _thumbnail(image: Image) -> Image:
    height, width = image.shape[:2]
    small = scaled_size((width, height), _THUMBNAIL_SIDE / max(width, height))
    # Two quick passes, since averaging every pixel would cost a third of the network's time.
    return cv2.resize(cv2.resize(image, (2 * small[0], 2 * small[1])), small, interpolation=cv2.INTER_AREA)


def _yellow_or_blue(hsv: Image) -> Image:
    return cv2.bitwise_or(cv2.inRange(hsv, *_YELLOW), cv2.inRange(hsv, *_BLUE))


def _candidates(thumbnail: Image) -> Iterator[Image]:
    """The pixels that may be a card's: plainly yellow or blue, then yellowish, then white."""
    hsv = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2HSV)
    yield _yellow_or_blue(hsv)
    yellowish = cv2.inRange(hsv, *_YELLOW_IN_ANY_LIGHT)
    yield yellowish
    if (yellowish | _yellow_or_blue(hsv)).mean() < 0.25 * 255:  # or else what is white is a tag on a card
        whiteness = cv2.min(cv2.min(thumbnail[..., 0], thumbnail[..., 1]), thumbnail[..., 2])
        yield cv2.threshold(whiteness, 0, 255, cv2.THRESH_OTSU)[1]


def _outlines(coloured: Image, smallest: float) -> list[Floats]:
    joined = cv2.morphologyEx(coloured, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))  # across a grid's lines
    joined = cv2.morphologyEx(joined, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    outlines = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [outline for outline in outlines if cv2.contourArea(outline) > smallest * coloured.size]


def _is_a_card(outline: Floats, thumbnail: Image, is_doubtful: bool) -> bool:
    hull = cv2.convexHull(outline)
    (_, (width, height), _), hull_area = cv2.minAreaRect(hull), cv2.contourArea(hull)
    # A disc fills 79% of its rectangle, and a leaf less. Hands and tags cover some of a card.
    if hull_area < 0.83 * width * height or cv2.contourArea(outline) < 0.8 * hull_area:
        return False

    corners = hull.reshape(-1, 2).astype(np.float32)
    corners = np.vstack([corners, corners[:1]])
    walked = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(corners, axis=0).T))])
    stops = np.linspace(0, walked[-1], 100, endpoint=False)
    points = np.column_stack([np.interp(stops, walked, coordinate) for coordinate in corners.T])
    along = np.roll(points, -1, axis=0) - np.roll(points, 1, axis=0)
    outwards = _EDGE_REACH * along[:, ::-1] * (1, -1) / (np.hypot(*along.T)[:, None] + 1e-6)
    pairs = np.round([points - outwards, points + outwards]).astype(int)
    pairs = pairs[:, ((pairs >= 0) & (pairs < thumbnail.shape[1::-1])).all(axis=(0, 2))]
    # A leaf, and the lit part of a white board, have sharp edges too, but run off the picture.
    if pairs.shape[1] < (90 if is_doubtful else 15):
        return False
    inside, outside = thumbnail[pairs[..., 1], pairs[..., 0]].astype(int)
    return bool((np.abs(inside - outside).max(axis=1) > _EDGE_LEVELS).mean() > 0.7)
