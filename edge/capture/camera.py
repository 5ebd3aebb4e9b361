"""USB and built-in cameras, through OpenCV."""

from collections.abc import Generator

import cv2

from ..core.errors import PestwatchError
from .frame import Picture
from .pixels import as_bgr

# Drivers start at 640 x 480, too coarse for insects, and take the mode nearest to what they are asked for.
_VIDEO_SIZE = (1920, 1080)
_BEYOND_ANY_SENSOR = (16_000, 12_000)


def camera_pictures(device: int | str, full_resolution: bool = False) -> Generator[Picture, None, None]:
    """One connection to a camera, by number or device path."""
    # Silent, or each backend would print its failure. OpenCV 4.8 has the call at its top level.
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)
    capture = cv2.VideoCapture(device)
    try:
        if not capture.isOpened():
            raise PestwatchError("it cannot be opened: unplugged, in use, or not permitted")
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # raw 1080p overruns USB 2
        width, height = _BEYOND_ANY_SENSOR if full_resolution else _VIDEO_SIZE
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        while (read := capture.read())[0]:
            yield Picture.of(as_bgr(read[1]))
        raise PestwatchError("it gives no picture")
    finally:
        capture.release()
