"""From a video's packets to upright pictures with square pixels, past whatever is damaged."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ..core.arrays import Image, Size
from ..core.errors import PestwatchError
from ..core.resizing import resize
from .frame import Picture
from .pixels import check_pixel_limit, upright
from .planes import planes_of
from .wholeness import is_whole_jpeg

_ORIENTATION_OF_DEGREES = {0: 1, 90: 8, 180: 3, 270: 6}
_WIDEST_PIXEL = 4  # a ratio beyond it is a writer's mistake
_MOST_READ_ERRORS = 100_000  # in a row; each may get only a few bytes further
_MOST_AWAITED = 64
_this_thread = threading.local()


@dataclass(frozen=True)
class Damage:
    """In the place of what could not be decoded."""

    time: float | None = None


def video_stream(container: Any, name: str) -> Any:
    if not container.streams.video:
        raise PestwatchError(f"{name} holds no video; give a photo, a video or a camera")
    stream = container.streams.best("video")
    if stream.codec_context is None:
        raise PestwatchError(f"{name} has a codec that is not known; convert it to H.264")
    check_pixel_limit(name, stream.width, stream.height)
    return stream


def decoded_frames(container: Any, stream: Any) -> Iterator[Any]:
    """PyAV's frames, and a Damage for each that is lost."""
    is_jpeg, is_interlaced = stream.codec_context.name == "mjpeg", False
    # Threads hold a few packets, so a result or an error is the oldest one's, and not the latest's.
    awaited: deque[int] = deque(maxlen=_MOST_AWAITED)

    def damage() -> Damage:
        return Damage(float(awaited.popleft() * stream.time_base) if awaited else None)

    for packet in _packets(container, stream):
        if packet is None:
            yield Damage()
            continue
        if packet.pts is not None and packet.size and not packet.is_discard:
            awaited.append(packet.pts)
        try:
            if is_jpeg and packet.size:
                _check_jpeg(bytes(packet))
            frames = packet.decode()
        except av.FFmpegError:
            yield damage()
            continue
        for frame in frames:
            while frame.pts in awaited:
                awaited.popleft()
            is_interlaced = frame.interlaced_frame
            yield Damage(frame.time) if frame.is_corrupt else frame
    # Damage in the last few packets loses the rest with no error. A frame's second field is no loss.
    while len(awaited) > is_interlaced:
        yield damage()


def picture_of(decoded: Any, stream: Any = None) -> Picture:
    """Pixels that are not square are stretched along their long side, so that no detail is lost."""
    aspect = float((stream and stream.sample_aspect_ratio) or 1)
    aspect = aspect if 1 / _WIDEST_PIXEL <= aspect <= _WIDEST_PIXEL else 1
    size = round(decoded.width * max(aspect, 1)), round(decoded.height / min(aspect, 1))
    orientation = _ORIENTATION_OF_DEGREES.get(decoded.rotation % 360, 1)
    planes = planes_of(decoded) if (aspect, orientation) == (1, 1) else None
    render = partial(_render, decoded, size, orientation)
    return Picture(size[::-1] if orientation > 4 else size, render, planes)


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """With one None for each stretch in which the reader lost its way."""
    errors = 0
    while True:
        try:
            for packet in container.demux(stream):
                errors = 0
                yield packet
            return
        except av.InvalidDataError:
            if (errors := errors + 1) > _MOST_READ_ERRORS:
                raise
            if errors == 1:
                yield None


def _check_jpeg(content: bytes) -> None:
    """FFmpeg fills in a picture that is cut short. Some cameras only leave out the mark of its end."""
    if not is_whole_jpeg(content):
        strict = av.CodecContext.create("mjpeg", "r")
        strict.options = {"err_detect": "explode"}
        strict.decode(av.Packet(content.partition(bytes(512))[0] or b"\0"))


def _render(decoded: Any, size: Size, orientation: int, at_least: Size) -> Image:
    width, height = (side + side % 2 for side in (at_least[::-1] if orientation > 4 else at_least))
    if width < size[0] and height < size[1] and decoded.format.name in ("yuv420p", "yuvj420p", "nv12"):
        decoded, size = _shrunk(decoded, width, height), (width, height)
    # A converter keeps its tables between frames of one size, and is not safe to share between threads.
    if not hasattr(_this_thread, "converter"):
        _this_thread.converter = VideoReformatter()
    image = _this_thread.converter.reformat(decoded, format="bgr24", threads=1).to_ndarray()
    return upright(resize(image, size), orientation)


def _shrunk(decoded: Any, width: int, height: int) -> Any:
    """Resized plane by plane, before colour conversion: a quarter of the time of FFmpeg's own scaler."""

    def pixels(plane: Any, channels: int) -> Image:
        rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
        return rows[: plane.height, : channels * plane.width].reshape(plane.height, -1, channels)

    small = av.VideoFrame(width, height, decoded.format.name)
    small.colorspace, small.color_range = decoded.colorspace, decoded.color_range
    for source, target in zip(decoded.planes, small.planes, strict=True):
        channels = 2 if decoded.format.name == "nv12" and source.width < decoded.width else 1
        resize(pixels(source, channels), (target.width, target.height), pixels(target, channels))
    return small
