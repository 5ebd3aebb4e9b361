"""Video files and network streams, through PyAV."""

import logging
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import tzinfo
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ..core.arrays import Image, Size
from ..core.errors import PestwatchError
from ..core.machine import usable_cores
from ..core.resizing import resize
from . import gstreamer
from .address import escape_password, redact
from .frame import Frame, Picture
from .pixels import check_pixel_limit, upright
from .times import DateOrders, Taken, file_time

_ORIENTATION_OF_DEGREES = {0: 1, 90: 8, 180: 3, 270: 6}
_this_thread = threading.local()
_refused_by_hardware: set[str] = set()
_log = logging.getLogger(__name__)


def video_frames(path: Path, zone: tzinfo | None, orders: DateOrders) -> Generator[Frame, None, None]:
    """Every frame, at its true time. A file that breaks off yields what it has, and then raises."""
    try:
        if path.is_fifo():  # opening it would wait for ever
            raise PestwatchError(f"{path} is a pipe; give a file or an address")
        # The prefix keeps a colon in the name from being read as a protocol.
        with av.open(f"file:{path}", metadata_errors="replace") as container:
            start = file_time(path, container.metadata.get("creation_time", ""), zone, orders)
            if start.origin == "file":  # a file is last written when its recording ends
                start = start._replace(time=start.time - (container.duration or 0) / av.time_base)
            yield from _timed_frames(container, str(path), start)
    except (av.FFmpegError, OSError) as error:
        raise PestwatchError(f"{path} cannot be read as video ({error.strerror}); copy it again") from None


def remote_video_frames(url: str, timeout_seconds: float, now: float) -> Generator[Frame, None, None]:
    """Every frame of a recording that a web server offers."""
    try:
        with _open_url(url, timeout_seconds) as container:
            yield from _timed_frames(container, redact(url), Taken(now, "clock", True))
    except av.FFmpegError as error:
        raise PestwatchError(f"{redact(url)} broke off ({error.strerror}); download it first") from None


def is_recording(url: str, timeout_seconds: float) -> bool:
    """Whether the address holds a video with an end, and not a camera or its latest snapshot."""
    try:
        with _open_url(url, timeout_seconds) as container:
            is_snapshot = container.format.name == "image2" or container.format.name.endswith("_pipe")
            return bool(container.duration) and not is_snapshot
    except av.FFmpegError:
        return False


def stream_pictures(url: str, timeout_seconds: float) -> Generator[Picture, None, None]:
    """One connection to a network camera."""
    try:
        with (
            _open_url(url, timeout_seconds) as container,
            closing(_live_frames(container, redact(url), timeout_seconds)) as frames,
        ):
            yield from (_picture(decoded) for decoded in frames if not decoded.is_corrupt)
    except av.ExitError:
        raise PestwatchError(f"no picture for {timeout_seconds:g} s") from None
    except av.FFmpegError as error:
        raise PestwatchError(error.strerror) from None  # its full text holds the address


def csi_pictures(pipeline: str, size: Size, timeout_seconds: float) -> Generator[Picture, None, None]:
    """One connection to a Jetson's camera."""
    with closing(gstreamer.camera_frames(pipeline, size, timeout_seconds)) as frames:
        yield from map(_picture, frames)


def _live_frames(container: Any, name: str, timeout_seconds: float) -> Generator[Any, None, None]:
    stream = _video_stream(container, name)
    codec = stream.codec_context
    suits_hardware = (
        container.format.name == "rtsp"
        and codec.name in gstreamer.PARSERS
        and gstreamer.is_unpadded((codec.width, codec.height))
    )
    if suits_hardware and name not in _refused_by_hardware and gstreamer.has_hardware_decoder():
        frames = gstreamer.decoded_frames(codec, _packets(container, stream), timeout_seconds)
        with closing(frames):
            try:
                yield from islice(frames, 1)
            except gstreamer.NoPictureError as error:
                _refused_by_hardware.add(name)
                _log.warning("%s is decoded on the CPU, since %s", name, error)
            else:
                yield from frames
                return
    yield from container.decode(stream)


def _packets(container: Any, stream: Any) -> Iterator[bytes]:
    """From the first key frame on, after the parameter sets, which a camera may send only when asked."""
    yield stream.codec_context.extradata or b""
    yield from map(bytes, dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream)))


def _open_url(url: str, timeout_seconds: float) -> Any:
    # Over TCP, since a lost UDP packet smears the picture. Probing is short, since frames wait meanwhile.
    options = {"rtsp_transport": "tcp", "analyzeduration": "500000", "fpsprobesize": "0"}
    return av.open(escape_password(url), options=options, timeout=timeout_seconds, metadata_errors="replace")


def _video_stream(container: Any, name: str) -> Any:
    if not container.streams.video:
        raise PestwatchError(f"{name} holds no video; give a photo, a video or a camera")
    stream = container.streams.best("video")
    check_pixel_limit(name, stream.width, stream.height)
    return stream


def _timed_frames(container: Any, name: str, start: Taken) -> Generator[Frame, None, None]:
    stream = _video_stream(container, name)
    stream.thread_type, stream.thread_count = "AUTO", min(usable_cores(), 8)
    interval = 1 / float(stream.guessed_rate or 25)
    promised = _promised_seconds(stream)
    first_time, position, index = None, -interval, -1
    for index, decoded in enumerate(container.decode(stream)):
        if first_time is None:
            first_time = decoded.time
        # A raw stream has no timestamps, and a joined one starts them again.
        stamped = -1.0 if decoded.time is None else decoded.time - first_time
        position = stamped if stamped > position else position + interval
        progress = min(position / promised, 1) if promised else 0
        yield Frame(
            name,
            index,
            start.time + position,
            _picture(decoded),
            start.doubtful,
            position,
            progress=progress,
            time_origin=start.origin,
        )
    # The last frame of a variable-rate video may stay on screen for long, so a full count of frames wins.
    if index < 0 or (index + 1 != stream.frames and position + 3 * interval < 0.95 * promised):
        raise PestwatchError(f"{name} breaks off after {index + 1} frames; copy it again")


def _promised_seconds(stream: Any) -> float:
    """How long the file's header says that the video runs; 0 where it does not say."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    # Matroska gives the time of the track's end, in a tag.
    hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "0:0:0").split(":"))
    return 3600 * hours + 60 * minutes + seconds - float((stream.start_time or 0) * stream.time_base)


def _picture(decoded: Any) -> Picture:
    orientation = _ORIENTATION_OF_DEGREES.get(decoded.rotation % 360, 1)
    size = (decoded.height, decoded.width) if orientation > 4 else (decoded.width, decoded.height)
    return Picture(size, partial(_render, decoded, orientation))


def _render(decoded: Any, orientation: int, at_least: Size) -> Image:
    width, height = (side + side % 2 for side in (at_least[::-1] if orientation > 4 else at_least))
    if width < decoded.width and height < decoded.height and decoded.format.name in ("yuv420p", "yuvj420p"):
        decoded = _shrunk(decoded, width, height)
    # A converter keeps its tables between frames of one size, and is not safe to share between threads.
    if not hasattr(_this_thread, "converter"):
        _this_thread.converter = VideoReformatter()
    return upright(
        _this_thread.converter.reformat(decoded, format="bgr24", threads=1).to_ndarray(), orientation
    )


def _shrunk(decoded: Any, width: int, height: int) -> Any:
    """Resized plane by plane, before colour conversion: a quarter of the time of FFmpeg's own scaler."""

    def pixels(plane: Any) -> Image:
        return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]

    small = av.VideoFrame(width, height, decoded.format.name)
    small.colorspace, small.color_range = decoded.colorspace, decoded.color_range
    for source, target in zip(decoded.planes, small.planes, strict=True):
        resize(pixels(source), (target.width, target.height), pixels(target))
    return small
