"""Boxes and counts drawn on a picture."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from ..core.arrays import Image
from ..core.detections import Detections

_LEGEND_ROWS = 12
_HUES_FROM = 0.3  # green


def class_colour(class_id: int) -> tuple[int, int, int]:
    """BGR. The first is magenta, which stands out on yellow cards, blue cards and leaves. None is yellow."""
    hue = _HUES_FROM + (1 - _HUES_FROM) * ((0.83 + 0.618 * class_id) % 1)
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.9, 0.9)
    return round(255 * blue), round(255 * green), round(255 * red)


def annotate(
    image: Image, detections: Detections, classes: Sequence[str], track_numbers: Sequence[int | None] = ()
) -> Image:
    """A copy with boxes and a legend of counts. A box has no text but its track's number, if it has one."""
    canvas = image.copy()
    long_side = max(canvas.shape[:2])
    thickness = max(round(long_side / 900), 1)
    corners = np.round(detections.xyxy).astype(int).tolist()
    for (left, top, right, bottom), class_id in zip(corners, detections.class_id.tolist(), strict=True):
        cv2.rectangle(canvas, (left, top), (right, bottom), class_colour(class_id), thickness)
    text_size = max(long_side // 60, 11)
    for row, number in enumerate(track_numbers):
        if number is not None:
            label = _label(str(number), class_colour(int(detections.class_id[row])), text_size)
            left, top, _, bottom = corners[row]
            _paste(label, canvas, left, top - len(label) if top >= len(label) else bottom)

    counts = np.bincount(detections.class_id)
    at_least = "at least " if detections.truncated else ""
    commonest = [int(index) for index in np.argsort(-counts, kind="stable")[:_LEGEND_ROWS] if counts[index]]
    rows = [(f"{classes[index]}: {at_least}{counts[index]}", class_colour(index)) for index in commonest]
    top = 0
    for text, colour in rows or [(detections.problem or "none found", (60, 60, 60))]:
        label = _label(text, colour, text_size)
        _paste(label, canvas, 0, top)
        top += len(label)
    return canvas


def _paste(label: Image, canvas: Image, left: int, top: int) -> None:
    left = max(min(left, canvas.shape[1] - label.shape[1]), 0)
    target = canvas[top : top + label.shape[0], left : left + label.shape[1]]
    target[:] = label[: target.shape[0], : target.shape[1]]


@lru_cache(maxsize=256)
def _label(text: str, colour: tuple[int, int, int], size: int) -> Image:
    font = ImageFont.load_default(size)
    line = " ".join(text.split())
    label = Pillow.new("RGB", (round(font.getlength(line)) + size, round(1.5 * size)), colour)
    ImageDraw.Draw(label).text((size / 2, 0.75 * size), line, "white", font, anchor="lm")
    return np.asarray(label)
