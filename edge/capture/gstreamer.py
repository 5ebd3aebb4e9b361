"""A Jetson's CSI cameras and hardware decoder, through GStreamer.

GStreamer runs as a process of its own: PyPI's OpenCV lacks it, and a crash in a driver then ends only
one connection. It never sees a camera's address, so no password shows in a list of processes.
"""

import os
import platform
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

import av
import numpy as np

from ..core.arrays import Size
from ..core.errors import PestwatchError

PARSERS = {"h264": "h264parse", "hevc": "h265parse"}
"""By FFmpeg's name for the codec."""

_CSI_ADDRESS = re.compile(r"(\d{1,2})/?(?:\?(\d{2,5})x(\d{2,5})(?:@(\d{1,3}))?)?")
_STOP_SECONDS = 3.0


@dataclass(frozen=True)
class Elements:
    camera: str = "nvarguscamerasrc sensor-id={number} ! video/x-raw(memory:NVMM),format=NV12"
    decoder: str = "nvv4l2decoder"
    converter: str = "nvvidconv"


ELEMENTS = Elements()


class NoPictureError(PestwatchError):
    """The pipeline ended, or fell silent."""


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


def csi_pipeline(address: str) -> tuple[str, Size]:
    """For what follows `csi://`: `0`, `0?3280x2464` or `0?3280x2464@21`."""
    found = _CSI_ADDRESS.fullmatch(address)
    if not found or not is_unpadded(size := (int(found[2] or 1920), int(found[3] or 1080))):
        raise PestwatchError(
            f"csi://{address} is no CSI camera; give csi://0, or with a sensor's mode csi://0?3280x2464@21"
        )
    fps = found[4] or (10 if found[2] else 30)  # a sensor's largest modes are slow
    camera = ELEMENTS.camera.format(number=int(found[1]))
    return f"{camera},width={size[0]},height={size[1]},framerate={fps}/1", size


def camera_frames(pipeline: str, size: Size, timeout_seconds: float) -> Generator[Any, None, None]:
    """PyAV's frames, from one connection to a camera."""
    with _launched(pipeline, size, timeout_seconds) as (_, frames):
        yield from frames


def decoded_frames(
    codec: Any, packets: Iterable[bytes], timeout_seconds: float
) -> Generator[Any, None, None]:
    """PyAV's frames, from the hardware decoder. An error in getting the packets is raised here."""
    pipeline = f"fdsrc blocksize=65536 ! {PARSERS[codec.name]} ! {ELEMENTS.decoder}"
    with ThreadPoolExecutor(1, "feed decoder") as pool:
        try:
            # The packets' own time-out comes first, and names the cause better.
            with _launched(pipeline, (codec.width, codec.height), 1.2 * timeout_seconds) as (intake, frames):
                feeding = pool.submit(_feed, packets, intake)
                for frame in frames:
                    frame.colorspace, frame.color_range = codec.colorspace, codec.color_range
                    yield frame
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


@contextmanager
def _launched(pipeline: str, size: Size, timeout_seconds: float) -> Iterator[tuple[IO[bytes], Iterator[Any]]]:
    """The pipeline's standard input, and its frames."""
    if not (launch := shutil.which("gst-launch-1.0")):
        raise PestwatchError("GStreamer is missing; run: apt install gstreamer1.0-tools")
    ours, theirs = socket.socketpair()  # unlike a pipe, it can time out
    ours.settimeout(timeout_seconds)
    # Not to standard output, where NVIDIA's elements print.
    planes = "video/x-raw,format=I420,width={},height={}".format(*size)
    ending = f"{ELEMENTS.converter} ! {planes} ! fdsink sync=false fd={theirs.fileno()}"
    with ours, tempfile.TemporaryFile() as log:
        with theirs:
            process = subprocess.Popen(
                [launch, "--quiet", *f"{pipeline} ! {ending}".split()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that Ctrl-C is no outage
            )
        assert process.stdin
        try:
            yield process.stdin, _frames(ours, size, lambda: os.pread(log.fileno(), 4096, 0))
        finally:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            process.send_signal(signal.SIGINT)  # killed outright, it would leave the camera's daemon stuck
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()


def _frames(link: socket.socket, size: Size, read_log: Callable[[], bytes]) -> Iterator[Any]:
    shape = size[1] * 3 // 2, size[0]
    with suppress(TimeoutError), link.makefile("rb") as stream:
        while stream.readinto((planes := np.empty(shape, np.uint8)).data) == planes.nbytes:
            yield av.VideoFrame.from_ndarray(planes, "yuv420p")
    said = read_log().decode(errors="replace").strip().partition("\n")[0]
    raise NoPictureError(f"GStreamer gives no picture ({said or 'it is silent'})")
