"""An NVIDIA card's video decoder, through PyNvVideoCodec.

Its frames come to host memory, since crops, previews and the search for movers all read them there.
"""

import ctypes
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from typing import Any

import av
import numpy as np

from ..core.errors import first_line
from ..core.machine import has_nvidia_driver, is_jetson
from .decoding import Damage
from .process import NoPictureError

_LIBRARY = "PyNvVideoCodec"
_MOST_HELD = 32  # packets before the first frame; a decoder holds at most 16 frames, of two fields each
_first_start = threading.Lock()


@cache
def has_hardware_decoder() -> bool:
    return bool(find_spec(_LIBRARY)) and not is_jetson() and has_nvidia_driver()


def decoded_frames(codec: Any, packets: Iterator[bytes]) -> Generator[Any, None, None]:
    """PyAV's frames, once the first has proved equal to FFmpeg's: H.264 and H.265 are exact.

    The packets are the parameter sets, and then pictures from a key frame on.
    """
    first = next(packets) + next(packets, b"")
    with _blaming_the_decoder():
        reference: Any = av.CodecContext.create(codec.name, "r")
        model = (reference.decode(av.Packet(first)) + reference.decode(None))[0]
        decoder = _Decoder(codec.name, model)
    is_proved = False
    for number, packet in enumerate(chain([first], packets, [b""])):  # an empty one draws out the last frames
        with _blaming_the_decoder():
            frames = decoder.decode(packet)
        if frames and not is_proved:
            if not np.array_equal(frames[0].reformat(format=model.format).to_ndarray(), model.to_ndarray()):
                raise NoPictureError("NVDEC's first picture differs from FFmpeg's")
            is_proved = True
        if is_proved:
            yield from frames or [Damage()]  # so that a decoder that has fallen silent times out
        elif number == _MOST_HELD:
            raise NoPictureError("NVDEC gives no picture")


class _Decoder:
    def __init__(self, codec_name: str, model: Any) -> None:
        """`model` is FFmpeg's first frame. NVDEC does not tell a stream's colours."""
        if model.format.name not in ("yuv420p", "yuvj420p"):
            raise ValueError(f"the stream is {model.format.name}, and not 8-bit 4:2:0")
        with _first_start:
            if problem := _problem_at_start():
                raise RuntimeError(problem)
        self._library, self._model = import_module(_LIBRARY), model
        self._decoder = self._library.CreateDecoder(
            codec=getattr(self._library.cudaVideoCodec, codec_name.upper()),
            usedevicememory=False,
            latency=self._library.DisplayDecodeLatencyType.LOW,
        )

    def decode(self, content: bytes) -> list[Any]:
        packet = self._library.PacketData()
        if content:
            packet.bsl_data, packet.bsl = np.frombuffer(content, np.uint8).ctypes.data, len(content)
            packet.decode_flag = self._library.VideoPacketFlag.ENDOFPICTURE  # or it waits for the next packet
        return [self._copied(surface) for surface in self._decoder.Decode(packet)]

    def _copied(self, surface: Any) -> Any:
        """The next packet overwrites the surface."""
        planes = np.empty((self._model.height * 3 // 2, self._model.width), np.uint8)
        if (surface.framesize(), self._decoder.GetWidth()) != (planes.nbytes, self._model.width):
            raise ValueError("the picture's size has changed")
        ctypes.memmove(planes.ctypes.data, surface.GetPtrToPlane(0), planes.nbytes)
        frame = av.VideoFrame.from_numpy_buffer(planes, "nv12")
        frame.colorspace, frame.color_range = self._model.colorspace, self._model.color_range
        return frame


@cache
def _problem_at_start() -> str:
    """In a process of its own, since the library ends its process if CUDA cannot start."""
    command = [sys.executable, "-c", f"import {_LIBRARY}; {_LIBRARY}.CreateDecoder()"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    said = (line for line in (done.stdout + done.stderr).splitlines() if "error" in line.lower())
    return next((line for line in said if line[0] != " "), "it does not start") if done.returncode else ""


@contextmanager
def _blaming_the_decoder() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the library's errors share no narrower base
        raise NoPictureError(f"NVDEC fails ({first_line(error)})") from None
