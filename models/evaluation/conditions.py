"""Photos made worse, in the ways that a field does. The same photo always changes in the same way."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from ...edge.capture.frame import Frame, Picture
from ...edge.core.arrays import Image
from ...edge.core.boxes import area, centres
from ..data.photos import LabelledPhoto
from .predictions import as_taken

BLUR = 1 / 20  # the Gaussian's deviation, in insect sides, so that it is as strong at any resolution
GLARE_OPACITY, GLARE_SPREAD = 0.85, 1 / 4  # at its centre; its deviation, in the photo's long sides
LOW_LIGHT_GAIN, LOW_LIGHT_NOISE = 0.35, 5
HIDDEN_SHARE = 0.3
_LEAF_GREEN = (50, 120, 70)
_INSECTS_ACROSS = 20  # stands in where a photo has no box to go by


def _blur(image: Image, photo: LabelledPhoto, _rng: np.random.Generator) -> Image:
    side = np.median(np.sqrt(area(photo.xyxy))) if photo.labels else max(image.shape) / _INSECTS_ACROSS
    return cv2.GaussianBlur(image, (0, 0), BLUR * float(side))


def _glare(image: Image, photo: LabelledPhoto, rng: np.random.Generator) -> Image:
    size = photo.width, photo.height
    centre = rng.choice(centres(photo.xyxy)) if photo.labels else rng.random(2) * size
    across, down = (
        np.exp(-0.5 * ((np.arange(length) - middle) / (GLARE_SPREAD * max(size))) ** 2).astype(np.float32)
        for length, middle in zip(size, centre, strict=True)
    )
    opacity = np.outer(GLARE_OPACITY * down, across)
    return cv2.blendLinear(np.full_like(image, 255), image, opacity, 1 - opacity)


def _low_light(image: Image, _photo: LabelledPhoto, rng: np.random.Generator) -> Image:
    noise = rng.standard_normal(image.shape, np.float32)
    return cv2.addWeighted(image, LOW_LIGHT_GAIN, noise, LOW_LIGHT_NOISE, 0, dtype=cv2.CV_8U)


def _occlusion(image: Image, photo: LabelledPhoto, rng: np.random.Generator) -> Image:
    covered = image.copy()
    for box in photo.xyxy:
        edge, strip = rng.integers(4), box.copy()  # the strip's other three edges are the box's
        strip[edge] += (1 - HIDDEN_SHARE) * (box[edge - 2] - box[edge])
        left, top, right, bottom = strip.round().astype(int)
        covered[top:bottom, left:right] = _LEAF_GREEN
    return covered


CONDITIONS: dict[str, Callable[[Image, LabelledPhoto, np.random.Generator], Image]] = {
    "blur": _blur,
    "glare": _glare,
    "low light": _low_light,
    "occlusion": _occlusion,
}


def under(condition: str, photo: LabelledPhoto) -> Frame:
    frame, rng = as_taken(photo), np.random.default_rng(zlib.crc32(ascii(photo.path.name).encode()))
    return replace(frame, picture=Picture.of(CONDITIONS[condition](frame.image, photo, rng)))
