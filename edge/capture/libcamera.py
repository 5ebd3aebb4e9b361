"""A Raspberry Pi's camera modules, through libcamera's own program, which Raspberry Pi OS comes with.

OpenCV cannot read them: their /dev/video devices give only raw sensor data.
"""

import re
import shutil
from collections.abc import Generator
from contextlib import suppress

from ..core.arrays import Size
from .frame import Picture
from .photo import frame_from_bytes
from .process import NoPictureError, launched, output_of

_JPEG_END = b"\xff\xd9"


def program() -> str | None:
    return shutil.which("rpicam-vid") or shutil.which("libcamera-vid")


def largest_size(number: int, timeout_seconds: float) -> Size:
    listing = output_of([program() or "", "--list-cameras"], timeout_seconds)
    if not (found := re.search(rf"^{number} : \S+ \[(\d+)x(\d+)", listing, re.M)):
        raise NoPictureError(f"libcamera finds no camera {number}")
    return int(found[1]), int(found[2])


def camera_pictures(
    number: int, size: Size, fps: int, timeout_seconds: float
) -> Generator[Picture, None, None]:
    """One connection. As JPEGs, since the rows of raw pictures are padded differently on each board."""
    options = (
        f"--camera {number} --width {size[0]} --height {size[1]} --framerate {fps} --timeout 0 --nopreview "
        # With its usual six buffers, a 12-megapixel mode does not fit in the camera memory of a Pi 4.
        "--buffer-count 3 --codec mjpeg --quality 93 --verbose 0 --flush --output -"
    )
    with launched(lambda _: [program() or "", *options.split()], timeout_seconds, True) as running:
        pending = bytearray()
        with suppress(TimeoutError):
            while block := running.pictures.recv(1 << 20):
                searched = max(len(pending) - 1, 0)
                pending += block
                while end := pending.find(_JPEG_END, searched) + 1:
                    yield frame_from_bytes(bytes(pending[: end + 1])).picture
                    del pending[: end + 1]
                    searched = 0
        said = running.complaints() or ["it is silent"]
        raise NoPictureError(f"libcamera gives no picture ({said[-1]})")
