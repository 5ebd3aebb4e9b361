"""A video frame as its decoder left it, which a GPU engine converts and resizes for itself."""

from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Image, Size

BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
"""Red's and blue's shares of luma."""

_SHARES = {1: BT709, 2: BT601, 5: BT601, 6: BT601, 9: BT2020}  # by H.273's numbers; 2 is untagged
_FULL_RANGE = 2  # FFmpeg's number


class Planes(NamedTuple):
    """8-bit YUV 4:2:0. A plane is rows of bytes, which may be padded at their ends."""

    size: Size
    luma: Image
    chroma: tuple[Image, ...]
    """U and V, as in I420, or one plane in which they alternate, as in NV12."""
    shares: tuple[float, float] = BT601
    full_range: bool = False


def planes_of(decoded: Any) -> Planes | None:
    """Of one of PyAV's frames, with no copy. None for any other kind of pixels."""
    kind, shares = decoded.format.name, _SHARES.get(decoded.colorspace)
    if kind not in ("yuv420p", "yuvj420p", "nv12") or shares is None:
        return None
    luma, *chroma = (np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size) for plane in decoded.planes)
    full_range = kind == "yuvj420p" or decoded.color_range == _FULL_RANGE
    return Planes((decoded.width, decoded.height), luma, tuple(chroma), shares, full_range)
