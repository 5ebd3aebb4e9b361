"""What an insect looks like, as one row of bytes: the network's features, its colour and its size."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Boxes, Floats, Image, Size
from ..core.machine import usable_cores
from ..core.resizing import scaled_size
from ..engines.base import cpu_lanes
from .network import HEAD_WIDTH, TEXTURE_WIDTH, VIEW_SIDE, open_network

Features = NDArray[Any]
"""N x WIDTH bytes. Names files and stores keep them, so a change of their meaning needs a new version."""

_COLOUR_WIDTH = 24
HEAD = slice(0, HEAD_WIDTH)
TEXTURE = slice(HEAD.stop, HEAD.stop + TEXTURE_WIDTH)
COLOUR = slice(TEXTURE.stop, TEXTURE.stop + _COLOUR_WIDTH)
SIZE = slice(COLOUR.stop, COLOUR.stop + 2)
WIDTH = SIZE.stop

_MARGIN = VIEW_SIDE // 16
_CLOSE_SHARES = (0.65, 0.8)
_MID_GREY, _USUAL_CONTRAST, _NOISE = 115, 50, 5  # in levels
_THUMBNAIL_SIDE, _THUMBNAIL_RIM = 32, 5
_QUANTILES = (0.01, 0.05, 0.25, 0.75, 0.95, 0.99)
_LEVELS_A_ROOT, _LEVELS_A_COLOUR_ROOT, _LEVELS_AN_OCTAVE = 16, 10, 16


def cut(image: Image, xyxy: Boxes) -> list[Image]:
    """Each box's pixels: at least one, wherever it lies."""
    size = np.array(image.shape[1::-1])
    first = np.clip(np.round(xyxy[:, :2]), 0, size - 1)
    edges = np.hstack([first, np.clip(np.round(xyxy[:, 2:]), first + 1, size)]).astype(int).tolist()
    return [image[top:bottom, left:right] for left, top, right, bottom in edges]


def middle(crop: Image, share: float) -> Image:
    """That share of each side."""
    down, across = (int(side * (1 - share) / 2 + 0.5) * (side > 2) for side in crop.shape[:2])
    return crop[down : crop.shape[0] - down, across : crop.shape[1] - across]


def embed(crops: Sequence[Image], sides: Floats | None = None, threads: int | None = None) -> Features:
    """`sides` gives each insect's width and height in its photo, where the crops have been shrunk."""
    if not len(crops):
        return np.zeros((0, WIDTH), np.uint8)
    lanes = cpu_lanes(min(threads or usable_cores(), usable_cores()))
    network = open_network(lanes)

    def study(crop: Image) -> tuple[Floats, Image]:
        whole = _resized(crop)
        return network(_views(crop, whole)), _resized(whole, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))

    with ThreadPoolExecutor(lanes, "naming") as pool:
        outputs, thumbnails = zip(*pool.map(study, crops), strict=True)
    octaves = np.log2(np.maximum([crop.shape[:2] for crop in crops] if sides is None else sides, 1))
    size = np.stack([octaves.mean(axis=1), np.ptp(octaves, axis=1)], axis=1)
    colour = _colour(np.stack(thumbnails))
    # Roots, so that no one strong response outweighs the rest.
    levels = [
        _LEVELS_A_ROOT * np.sqrt(np.stack(outputs)),
        128 + _LEVELS_A_COLOUR_ROOT * np.sign(colour) * np.sqrt(np.abs(colour)),
        _LEVELS_AN_OCTAVE * size,
    ]
    features: Features = np.hstack(levels).round().clip(0, 255).astype(np.uint8)
    return features


def _views(crop: Image, whole: Image) -> Image:
    """Boxes are tight or loose, insects lie any way round, and some are faint: each view differs in those."""
    fitted = _resized(crop, scaled_size(crop.shape[1::-1], (VIEW_SIDE - 2 * _MARGIN) / max(crop.shape[:2])))
    down, across = (VIEW_SIDE - side for side in fitted.shape[:2])
    margins = down // 2, down - down // 2, across // 2, across - across // 2
    far = cv2.copyMakeBorder(fitted, *margins, cv2.BORDER_REPLICATE)
    mean, deviation = cv2.meanStdDev(whole)
    gain = _USUAL_CONTRAST / (np.sqrt(np.square(deviation).mean()) + _NOISE)
    vivid = cv2.transform(whole, np.hstack([gain * np.eye(3), _MID_GREY - gain * mean]))
    closest, close = (_resized(middle(crop, share)) for share in _CLOSE_SHARES)
    return np.stack(
        [far, cv2.rotate(vivid, cv2.ROTATE_90_CLOCKWISE), cv2.flip(closest, 1), cv2.flip(close, -1)]
    )


def _resized(crop: Image, size: Size = (VIEW_SIDE, VIEW_SIDE)) -> Image:
    if (zoom := max(size) / max(crop.shape[:2])) < 1:
        return cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    # Enlarged, a sensor's noise and JPEG's blocks would pass for texture.
    return cv2.resize(
        cv2.GaussianBlur(crop, (3, 3), min(0.25 * zoom, 0.6)), size, interpolation=cv2.INTER_CUBIC
    )


def _colour(thumbnails: Image) -> Floats:
    """How the middle of each differs from its border, in Lab, so that the light matters little."""
    count, rim = len(thumbnails), _THUMBNAIL_RIM
    lab = cv2.cvtColor(thumbnails.reshape(-1, _THUMBNAIL_SIDE, 3), cv2.COLOR_BGR2Lab).astype(np.float32)
    planes = lab.reshape(thumbnails.shape).transpose(0, 3, 1, 2)
    planes[:, 0] *= 100 / 255
    border = np.concatenate([planes[:, :, 0], planes[:, :, -1], planes[..., 0], planes[..., -1]], axis=2)
    contrast = planes[..., rim:-rim, rim:-rim].reshape(count, 3, -1) - np.median(border, axis=2)[..., None]
    weights = np.square(contrast).sum(axis=1, keepdims=True) + 1e-6  # the insect is what stands out
    weights /= weights.sum(axis=2, keepdims=True)
    mean = (weights * contrast).sum(axis=2, keepdims=True)
    spread = np.sqrt((weights * np.square(contrast - mean)).sum(axis=2, keepdims=True))
    ranked = np.sort(contrast)[..., [round(share * (contrast.shape[2] - 1)) for share in _QUANTILES]]
    return np.concatenate([ranked, mean, spread], axis=2).reshape(count, _COLOUR_WIDTH)
