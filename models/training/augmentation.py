"""Changes to a photo and its boxes that leave the labels true."""

from typing import NamedTuple

import cv2
import numpy as np

from ...edge.core.arrays import Boxes, Image, Indices
from ...edge.model.layout import PADDING_GREY
from .recipe import Augmentation

MIN_VISIBLE = 0.1  # of a box's area
MIN_SIDE = 2  # pixels


class Sample(NamedTuple):
    image: Image
    xyxy: Boxes
    class_id: Indices


def crop(sample: Sample, left: int, top: int, right: int, bottom: int) -> Sample:
    """A view of the part of a window that lies on the image."""
    left, top = max(left, 0), max(top, 0)
    shifted = sample.xyxy - np.array([left, top, left, top], np.float32)
    return _with_visible_boxes(sample.image[top:bottom, left:right], shifted, sample.class_id)


def _with_visible_boxes(image: Image, xyxy: Boxes, ids: Indices) -> Sample:
    height, width = image.shape[:2]
    clipped = xyxy.clip(0, np.array([width, height, width, height], np.float32))
    whole, seen = xyxy[:, 2:] - xyxy[:, :2], clipped[:, 2:] - clipped[:, :2]
    kept = (seen.prod(1) > MIN_VISIBLE * whole.prod(1)) & (seen.min(1) > MIN_SIDE)
    return Sample(image, clipped[kept], ids[kept])


def mosaic(samples: list[Sample], size: int, rng: np.random.Generator) -> Sample:
    """Four photos that meet at a random point, on a canvas of twice `size`."""
    canvas = np.full((2 * size, 2 * size, 3), PADDING_GREY, np.uint8)
    x, y = rng.integers(size // 2, 3 * size // 2, 2).tolist()
    boxes, ids = [], []
    for quarter, sample in enumerate(samples):
        height, width = sample.image.shape[:2]
        left, top = (x if quarter % 2 else x - width), (y if quarter // 2 else y - height)
        part = crop(sample, -left, -top, 2 * size - left, 2 * size - top)
        left, top = max(left, 0), max(top, 0)
        canvas[top : top + part.image.shape[0], left : left + part.image.shape[1]] = part.image
        boxes.append(part.xyxy + np.array([left, top, left, top], np.float32))
        ids.append(part.class_id)
    return Sample(canvas, np.concatenate(boxes), np.concatenate(ids))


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
    low, high = sample.xyxy[:, :2], sample.xyxy[:, 2:]
    middle, reach = (low + high) / 2 @ linear.T + shift, (high - low) / 2 @ np.abs(linear).T
    xyxy = np.hstack([middle - reach, middle + reach]).astype(np.float32)
    return _with_visible_boxes(image, xyxy, sample.class_id)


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
