"""A Jetson's CSI cameras and hardware decoder, through GStreamer.

GStreamer runs as a process of its own, since PyPI's OpenCV lacks it. It never sees a camera's address, so
no password shows in a list of processes.
"""

import platform
import re
import shutil
import subprocess
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

import av
import numpy as np

from ..core.arrays import Size
from ..core.errors import PestwatchError
from .decoding import picture_of
from .frame import Picture
from .process import NoPictureError, Running, launched, output_of

PARSERS = {"h264": "h264parse", "hevc": "h265parse"}
"""By FFmpeg's name for the codec."""


@dataclass(frozen=True)
class Elements:
    camera: str = "nvarguscamerasrc sensor-id={number} ! video/x-raw(memory:NVMM),format=NV12"
    decoder: str = "nvv4l2decoder"
    converter: str = "nvvidconv"


ELEMENTS = Elements()


def has_element(name: str) -> bool:
    inspect = shutil.which("gst-inspect-1.0")
    return bool(inspect and not subprocess.run([inspect, "--exists", name], capture_output=True).returncode)


@cache
def has_hardware_decoder() -> bool:
    needed = (ELEMENTS.decoder, ELEMENTS.converter, *PARSERS.values())
    return platform.machine() == "aarch64" and all(map(has_element, needed))


def is_unpadded(size: Size) -> bool:
    """Whether GStreamer's planes for this size are plain rows, which need no description."""
    return min(size) > 0 and size[0] % 8 == 0 and size[1] % 2 == 0


def largest_mode(number: int, timeout_seconds: float) -> tuple[Size, int]:
    """Its size and its frames a second. The camera lists its modes as it starts."""
    source, link, caps = ELEMENTS.camera.format(number=number).partition("!")
    pipeline = f"{source} num-buffers=1 {link}{caps} ! fakesink"
    listing = output_of([_launcher(), *pipeline.split()], timeout_seconds)
    if not (modes := [tuple(map(int, mode)) for mode in re.findall(r"(\d+) x (\d+) FR = (\d+)", listing)]):
        raise NoPictureError(f"GStreamer finds no camera {number}")
    width, height, fps = max(modes, key=lambda mode: mode[0] * mode[1])
    return (width - width % 8, height - height % 2), max(fps, 1)


def camera_pictures(
    number: int, size: Size, fps: int, timeout_seconds: float
) -> Generator[Picture, None, None]:
    """One connection to a camera."""
    pipeline = f"{ELEMENTS.camera.format(number=number)},width={size[0]},height={size[1]},framerate={fps}/1"
    with _launched(pipeline, size, timeout_seconds) as running:
        yield from map(picture_of, _frames(running, size))


def decoded_frames(
    codec: Any, packets: Iterable[bytes], timeout_seconds: float
) -> Generator[Any, None, None]:
    """PyAV's frames, from the hardware decoder. An error in getting the packets is raised here."""
    pipeline = f"fdsrc blocksize=65536 ! {PARSERS[codec.name]} ! {ELEMENTS.decoder}"
    size = codec.width, codec.height
    with ThreadPoolExecutor(1, "feed decoder") as pool:
        try:
            # The packets' own time-out comes first, and names the cause better.
            with _launched(pipeline, size, 1.2 * timeout_seconds) as running:
                feeding = pool.submit(_feed, packets, running.intake)
                yield from _frames(running, size)
        except NoPictureError:
            if feeding.result():
                raise


def _feed(packets: Iterable[bytes], intake: IO[bytes]) -> bool:
    """Whether the decoder stopped before the packets did."""
    try:
        with closing(intake):
            for packet in packets:
                intake.write(packet)
                intake.flush()
    except BrokenPipeError:
        return True
    return False


def _launcher() -> str:
    if not (launch := shutil.which("gst-launch-1.0")):
        raise PestwatchError("GStreamer is missing; run: apt install gstreamer1.0-tools")
    return launch


def _launched(pipeline: str, size: Size, timeout_seconds: float) -> AbstractContextManager[Running]:
    planes = "video/x-raw,format=I420,width={},height={}".format(*size)
    # Not to standard output, where NVIDIA's elements print.
    words = f"{pipeline} ! {ELEMENTS.converter} ! {planes} ! fdsink sync=false".split()
    return launched(lambda target: [_launcher(), "--quiet", *words, f"fd={target}"], timeout_seconds)


def _frames(running: Running, size: Size) -> Iterator[Any]:
    shape = size[1] * 3 // 2, size[0]
    with suppress(TimeoutError), running.pictures.makefile("rb") as stream:
        while stream.readinto((planes := np.empty(shape, np.uint8)).data) == planes.nbytes:
            # nvvidconv gives BT.601 in limited range whatever the stream's colours, as an untagged frame is.
            yield av.VideoFrame.from_ndarray(planes, "yuv420p")
    said = running.complaints() or ["it is silent"]
    raise NoPictureError(f"GStreamer gives no picture ({said[0]})")
