"""What a source yields: a picture with its time, or the news that there is none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..core.arrays import Image, Size
from .planes import Planes

TimeOrigin = Literal["exif", "name", "file", "clock"]
"""From inside the file (EXIF, or a video's header), its name, the file system, or this machine's clock."""


@dataclass(frozen=True)
class Picture:
    """Upright pixels that are decoded on demand, and only as finely as needed."""

    size: Size
    render: Callable[[Size], Image]
    """BGR bytes of at least the size asked for, or the full size. A damaged file raises PestwatchError."""
    planes: Planes | None = None
    """The same pixels, where a video decoder has them ready."""

    @classmethod
    def of(cls, image: Image) -> Picture:
        return cls((image.shape[1], image.shape[0]), lambda _: image)


@dataclass(frozen=True, eq=False)
class Frame:
    source: str
    """A file's path, or a camera's address with only its safe parts."""
    index: int
    """The frame's number in its video or stream; 0 for a photo."""
    time: float
    """When it was taken, in Unix seconds."""
    picture: Picture
    time_doubtful: bool = False
    """The time is a guess: the file's, which copying changes, or a name's that reads two ways."""
    position: float | None = None
    """Seconds into a video file."""
    live: bool = False
    progress: float = 1.0
    """The share of its file that has been read."""
    time_origin: TimeOrigin = "clock"

    @property
    def size(self) -> Size:
        return self.picture.size

    @property
    def is_photo(self) -> bool:
        return self.position is None and not self.live

    @cached_property
    def image(self) -> Image:
        """The whole picture at full size."""
        return self.picture.render(self.size)


@dataclass(frozen=True)
class Gap:
    """No picture: an unreadable file, or a camera that is away. It is never a count of zero."""

    source: str
    reason: str
    """One line that names the source and the cause."""
    live: bool = False
    goes_on: bool = False
    """Only some frames of a video are damaged: it is read on, and reading it again would give no more."""
