"""How a frame becomes network inputs: a letterbox, or tiles."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Boxes, Image, Size
from ..core.resizing import resize, scaled_size

PADDING_GREY = 114
LARGEST_AUTO_TILE = 1344  # bounds an engine's memory, and the quadratic cost of attention
_LARGEST_OVERLAP = 128


@dataclass(frozen=True)
class Layout:
    """The frame is resized to `scaled` (bilinear), and an input of size `shape` is cut at each origin.

    Whatever lies outside the scaled frame is grey, so a letterbox is one tile with a negative origin.
    """

    scaled: Size
    shape: Size
    origins: tuple[tuple[int, int], ...]

    @property
    def windows(self) -> Boxes:
        """Each input's box in the scaled frame."""
        corners = np.array(self.origins, np.float32)
        return np.concatenate([corners, corners + np.array(self.shape, np.float32)], axis=1)


def letterbox(frame: Size, limit: Size, stride: int | None = None) -> Layout:
    """Fit the whole frame inside `limit`, centred. With a stride, pad only to its next multiple."""
    width, height = scaled_size(frame, min(limit[0] / frame[0], limit[1] / frame[1]))
    shape = (round_up(width, stride), round_up(height, stride)) if stride else limit
    return Layout((width, height), shape, ((-((shape[0] - width) // 2), -((shape[1] - height) // 2)),))


def tiles(scaled: Size, shape: Size, stride: int) -> Layout:
    """Cover the scaled frame with tiles of one shape, which overlap by about a fifth."""
    overlap = min(max(min(shape) // 5 // stride, 1) * stride, _LARGEST_OVERLAP, min(shape) // 2)
    return _grid(scaled, shape, stride, overlap)


def cheapest_tiles(scaled: Size, stride: int) -> Layout:
    """Cover the scaled frame with as few, and then as small, tiles as the size cap allows."""

    def side(length: int) -> int:
        count = max(math.ceil((length - _LARGEST_OVERLAP) / (LARGEST_AUTO_TILE - _LARGEST_OVERLAP)), 1)
        return round_up((length + (count - 1) * _LARGEST_OVERLAP) / count, stride)

    return _grid(scaled, (side(scaled[0]), side(scaled[1])), stride, _LARGEST_OVERLAP)


def cut(scaled_image: Image, origin: tuple[int, int], shape: Size) -> Image:
    """One input, as a contiguous array."""
    (x, y), (width, height) = origin, shape
    part = scaled_image[max(y, 0) : y + height, max(x, 0) : x + width]
    left, top = max(-x, 0), max(-y, 0)
    right, bottom = width - left - part.shape[1], height - top - part.shape[0]
    return cv2.copyMakeBorder(part, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(PADDING_GREY,) * 3)


def inputs(image: Image, layout: Layout) -> list[Image]:
    """Every input of the layout, as an engine sees it."""
    scaled_image = resize(image, layout.scaled)
    return [cut(scaled_image, origin, layout.shape) for origin in layout.origins]


def round_up(length: float, stride: int) -> int:
    return math.ceil(length / stride) * stride


def _grid(scaled: Size, shape: Size, stride: int, overlap: int) -> Layout:
    def starts(length: int, side: int) -> list[int]:
        # On the stride, so that a tile's cells fall where the whole frame's would.
        last = max(round_up(length - side, stride), 0)
        return [*range(0, last, side - overlap), last] if last else [0]

    columns, rows = starts(scaled[0], shape[0]), starts(scaled[1], shape[1])
    return Layout(scaled, shape, tuple((x, y) for y in rows for x in columns))
