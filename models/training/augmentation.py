"""Changes to a photo and its boxes that leave the labels true."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...edge.core.arrays import Boxes, Image, Indices, Mask
from ...edge.core.boxes import sides
from ...edge.model.layout import PADDING_GREY
from .recipe import Augmentation

MIN_VISIBLE = 0.1  # of a box's area
MIN_SIDE = 2  # pixels


class Sample(NamedTuple):
    image: Image
    xyxy: Boxes
    class_id: Indices
    ignored: Boxes = np.zeros((0, 4), np.float32)  # regions that may hold insects with no box
    unboxed: Mask = np.zeros((0, 1), bool)  # (regions, classes): which insects those may be


def crop(sample: Sample, left: int, top: int, right: int, bottom: int) -> Sample:
    """A view of the part of a window that lies on the image."""
    left, top = max(left, 0), max(top, 0)
    corner = np.array([left, top, left, top], np.float32)
    return _moved(sample, sample.image[top:bottom, left:right], lambda xyxy: xyxy - corner)


def flip(sample: Sample, upside_down: bool) -> Sample:
    """Mirrored, from top to bottom or from left to right."""
    axis = int(upside_down)

    def mirror(xyxy: Boxes) -> Boxes:
        mirrored = xyxy.copy()
        mirrored[:, [axis, axis + 2]] = sample.image.shape[1 - axis] - xyxy[:, [axis + 2, axis]]
        return mirrored

    return _moved(sample, np.ascontiguousarray(np.flip(sample.image, 1 - axis)), mirror)


def _moved(sample: Sample, image: Image, move: Callable[[Boxes], Boxes]) -> Sample:
    """The new image, with the boxes and regions that still show on it."""
    limits = np.array(image.shape[1::-1] * 2, np.float32)
    xyxy, regions = move(sample.xyxy), move(sample.ignored).clip(0, limits)
    clipped = xyxy.clip(0, limits)
    whole, seen = sides(xyxy), sides(clipped)
    kept = (seen.prod(1) > MIN_VISIBLE * whole.prod(1)) & (seen.min(1) > MIN_SIDE)
    shown = sides(regions).min(1) > 0
    return Sample(image, clipped[kept], sample.class_id[kept], regions[shown], sample.unboxed[shown])


def joined_labels(samples: Sequence[Sample]) -> tuple[Boxes, Indices, Boxes, Mask]:
    """The fields of a `Sample` that follow its image, for several at once."""
    _, boxes, ids, regions, unboxed = zip(*samples, strict=True)
    classes = max(mask.shape[1] for mask in unboxed)
    unboxed = tuple(np.broadcast_to(mask, (len(mask), classes)) for mask in unboxed)
    return np.concatenate(boxes), np.concatenate(ids), np.concatenate(regions), np.concatenate(unboxed)


def mosaic(samples: list[Sample], size: int, rng: np.random.Generator) -> Sample:
    """Four photos that meet at a random point, on a canvas of twice `size`."""
    canvas = np.full((2 * size, 2 * size, 3), PADDING_GREY, np.uint8)
    x, y = rng.integers(size // 2, 3 * size // 2, 2).tolist()
    parts = []
    for quarter, sample in enumerate(samples):
        height, width = sample.image.shape[:2]
        left, top = (x if quarter % 2 else x - width), (y if quarter // 2 else y - height)
        part = crop(sample, -left, -top, 2 * size - left, 2 * size - top)
        left, top = max(left, 0), max(top, 0)
        canvas[top : top + part.image.shape[0], left : left + part.image.shape[1]] = part.image
        corner = np.array([left, top, left, top], np.float32)
        parts.append(part._replace(xyxy=part.xyxy + corner, ignored=part.ignored + corner))
    return Sample(canvas, *joined_labels(parts))


def warp(sample: Sample, size: int, settings: Augmentation, rng: np.random.Generator) -> Sample:
    """Scale, turn, flip and shift about the centre, in one pass onto a square of `size`."""
    zoom, angle = rng.uniform(*settings.scale), np.radians(rng.uniform(-1, 1) * settings.degrees)
    flips = np.where(rng.random(2) < (settings.flip_horizontal, settings.flip_vertical), -1, 1)
    linear = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * flips
    centre = np.array(sample.image.shape[1::-1]) / 2
    shift = size * (0.5 + rng.uniform(-1, 1, 2) * settings.translate) - linear @ centre

    # Boxes measure from a pixel's corner, and OpenCV from its centre.
    matrix = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])
    image = cv2.warpAffine(sample.image, matrix, (size, size), borderValue=(PADDING_GREY,) * 3)

    def hulls(xyxy: Boxes) -> Boxes:
        low, high = xyxy[:, :2], xyxy[:, 2:]
        middle, reach = (low + high) / 2 @ linear.T + shift, (high - low) / 2 @ np.abs(linear).T
        return np.hstack([middle - reach, middle + reach]).astype(np.float32)

    return _moved(sample, image, hulls)


def recolour(sample: Sample, hsv: tuple[float, float, float], rng: np.random.Generator) -> Sample:
    """Turn the hue by up to `hsv[0]` of the circle; scale saturation and value by up to 1 +- the others."""
    if not any(hsv):
        return sample
    hue, saturation, value = rng.uniform(-1, 1, 3) * hsv
    levels = np.arange(256)
    table = np.stack([np.rint(levels + 180 * hue) % 180, levels * (1 + saturation), levels * (1 + value)], 1)
    changed = cv2.LUT(
        cv2.cvtColor(sample.image, cv2.COLOR_BGR2HSV), table.clip(0, 255).astype(np.uint8)[None]
    )
    return sample._replace(image=cv2.cvtColor(changed, cv2.COLOR_HSV2BGR))
