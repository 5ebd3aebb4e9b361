"""The one way of resizing an image, which the GPU's kernel follows."""

import cv2

from .arrays import Image, Size


def scaled_size(frame: Size, scale: float) -> Size:
    return max(round(frame[0] * scale), 1), max(round(frame[1] * scale), 1)


def resize(image: Image, size: Size, into: Image | None = None) -> Image:
    """Bilinear."""
    if image.shape[1::-1] == size and into is None:
        return image
    way = cv2.INTER_NEAREST_EXACT if only_picks_pixels(image, size) else cv2.INTER_LINEAR
    return cv2.resize(image, size, into, interpolation=way)


def only_picks_pixels(image: Image, size: Size) -> bool:
    """At exactly a third, as from 1080p to 640, each bilinear sample falls on a pixel."""
    return image.shape[1::-1] == (3 * size[0], 3 * size[1])
