"""From what a user types to a stream of frames."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from functools import partial
from pathlib import Path

from ..core.errors import PestwatchError
from .address import source_name
from .camera import camera_pictures
from .frame import Frame, Gap
from .listing import is_video, list_files
from .live import TIMEOUT_SECONDS, LiveSource
from .photo import photo_frame
from .times import DateOrders

_STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https", "csi")


class FileSource:
    """Photos and videos in order. An unreadable one is a Gap, and the rest go on."""

    live = False

    def __init__(
        self,
        name: str,
        files: Sequence[Path | str],
        zone: tzinfo | None = None,
        orders: DateOrders | None = None,
    ) -> None:
        """A string among the files is the address of a recording. Give `orders` for a part of a listing."""
        self.name = name
        self.files = files
        self._zone = zone
        self._orders = orders or DateOrders(file for file in files if isinstance(file, Path))
        self._closed = False

    def __iter__(self) -> Iterator[Frame | Gap]:
        for file in self.files:
            try:
                for frame in self._frames(file):
                    if self._closed:
                        return
                    yield frame
            except PestwatchError as error:
                yield Gap(source_name(str(file)), str(error))

    def close(self) -> None:
        """Ends the iteration; any thread may call it."""
        self._closed = True

    def _frames(self, file: Path | str) -> Iterator[Frame | Gap]:
        if isinstance(file, Path) and not is_video(file):
            return iter([photo_frame(file, self._zone, self._orders)])
        from . import network, video  # PyAV loads only for video

        if isinstance(file, str):
            return network.recording_frames(file, TIMEOUT_SECONDS, time.time())
        return video.video_frames(file, self._zone, self._orders)


FrameSource = FileSource | LiveSource


def open_source(
    text: str,
    zone: tzinfo | None = None,
    timeout_seconds: float = TIMEOUT_SECONDS,
    clock: Callable[[], float] = time.time,
    full_resolution: bool = False,
) -> FrameSource:
    """A photo, folder, glob, video, camera number or device, or a stream's address.

    Times that files record with no offset are in `zone`, or else local. `clock` stamps live frames.
    With `full_resolution`, a USB or CSI camera gives its largest picture, and not its nearest to 1080p.
    """
    scheme, is_address, _ = text.partition("://")
    if is_address:
        name, scheme = source_name(text), scheme.lower()
        if scheme not in _STREAM_SCHEMES:
            raise PestwatchError(f"{name}: unknown kind of address; use rtsp://, http:// or csi://")
        from . import csi, network

        if scheme == "csi":
            connect = partial(csi.CsiCamera.at(text, full_resolution).pictures, timeout_seconds)
        elif scheme.startswith("http") and network.is_recording(text, timeout_seconds):
            return FileSource(name, [text])
        else:
            connect = partial(network.stream_pictures, text, timeout_seconds)
        return LiveSource(name, connect, timeout_seconds, clock)
    is_number = text.isdecimal() and len(text) < 3 and not os.path.exists(text)
    if is_number or text.startswith(("/dev/video", "/dev/v4l/")):
        connect = partial(camera_pictures, int(text) if is_number else text, full_resolution)
        return LiveSource(text, connect, timeout_seconds, clock)
    return FileSource(text, list_files(text), zone)
