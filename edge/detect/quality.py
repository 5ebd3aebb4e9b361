"""Whether a picture shows anything. One that does not is a gap, never a count of zero."""

import cv2
import numpy as np

from ..capture.frame import Picture
from ..core.arrays import Image
from ..core.resizing import scaled_size

DARK_CARD = 50
"""The median brightness that a sticky card needs. Raising it loses photos at dusk."""

_BLACK = 32  # a sensor's noise in the dark stays below it; raising it loses dim scenes
_WHITE = 252
_FAINTEST_MARK = 20
_SHARPNESS_SIDE = 1280
_PROBE_PIXELS = 2.0
_EDGE_ONE_IN = 500
_BLURRED = 0.72  # an edge about 2 pixels wide; raising it accepts photos that lose their smallest insects
_SAMPLES_A_SIDE = 24
_CAPTION = 0.03  # the share of a picture that a camera's clock or logo may cover


def picture_problem(image: Image, has_boxes: bool, dimmest_median: int = 0) -> str:
    """Empty if it is usable. Most are known to be from a few hundred pixels."""
    height, width = image.shape[:2]
    samples = image[:: max(height // _SAMPLES_A_SIDE, 1), :: max(width // _SAMPLES_A_SIDE, 1)]
    blue, green, red = cv2.split(samples)
    light, few = cv2.max(cv2.max(blue, green), red), _CAPTION * blue.size
    if dimmest_median and np.median(light) < dimmest_median:
        return "too dark"
    if np.count_nonzero(light >= _BLACK) <= few:
        # Pale insects on black are a scene. In noise, a model may see anything.
        return "" if has_boxes and _smoothed(image).max() >= _BLACK + _FAINTEST_MARK else "too dark"
    if np.count_nonzero(cv2.min(cv2.min(blue, green), red) <= _WHITE) <= few:
        return "" if _smoothed(image).min() <= 255 - _FAINTEST_MARK else "overexposed"
    return ""


def is_blurred(picture: Picture) -> bool:
    """Whether its strongest edges are so wide, in some direction, that a further blur hardly weakens them."""
    size = scaled_size(picture.size, min(_SHARPNESS_SIDE / max(picture.size), 1))
    grey = cv2.resize(
        cv2.cvtColor(picture.render(size), cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA
    )
    slopes = [cv2.spatialGradient(grey), cv2.spatialGradient(cv2.GaussianBlur(grey, (0, 0), _PROBE_PIXELS))]
    for across, down in ((1, 0), (0, 1), (0.7, 0.7), (0.7, -0.7)):
        before, after = (np.abs(across * x[::2, ::2] + down * y[::2, ::2]).ravel() for x, y in slopes)
        count = len(before) // _EDGE_ONE_IN + 1
        strongest = np.argpartition(before, -count)[-count:]
        has_edges = before[strongest].mean() > _FAINTEST_MARK
        if has_edges and after[strongest].mean() > _BLURRED * before[strongest].mean():
            return True
    return False


def _smoothed(image: Image) -> Image:
    return cv2.blur(image, (3, 3))
