"""Any image array as BGR bytes."""

import cv2
import numpy as np

from ..core.arrays import Image
from ..core.errors import PestwatchError

MAX_PIXELS = 210_000_000  # just above the largest phone sensors, 16384 x 12288


def check_pixel_limit(name: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PestwatchError(
            f"{name}: {width} x {height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels; "
            "reduce it or cut it up"
        )


def as_bgr(array: Image) -> Image:
    """Grey is repeated, alpha is dropped, and 16-bit values are scaled by the depth that they really use."""
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] > 4 or not array.size:
        raise PestwatchError(f"an array of shape {array.shape} is no image; give height x width x channels")
    if array.dtype.kind != "u" or array.dtype.itemsize > 2:
        raise PestwatchError(f"pixels of type {array.dtype} have no known range; give 8-bit or 16-bit ones")
    check_pixel_limit("the image", array.shape[1], array.shape[0])
    array = array[..., :3] if array.shape[2] >= 3 else array[..., :1]
    if array.dtype.itemsize == 2:
        # Sensors put 10, 12 or 14 bits in 16-bit files; the top byte of those would be nearly black.
        used_bits = int(array.max()).bit_length()
        depth = next(bits for bits in (8, 10, 12, 14, 16) if used_bits <= bits)
        array = (array >> (depth - 8)).astype(np.uint8)
    array = np.ascontiguousarray(array)
    return cv2.cvtColor(array, cv2.COLOR_GRAY2BGR) if array.shape[2] == 1 else array


def upright(image: Image, orientation: int) -> Image:
    """Undo an EXIF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        image = cv2.transpose(image)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return image if flip is None else cv2.flip(image, flip)
