"""Photos and videos in the order in which they were taken, each once, whatever it is renamed to."""

from __future__ import annotations

import hashlib
import itertools
import logging
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

from ..capture.address import redact
from ..capture.frame import Frame, Gap
from ..capture.listing import is_video, list_files
from ..capture.photo import photo_frame
from ..capture.sources import FileSource
from ..capture.times import file_time
from ..core.errors import PestwatchError
from ..store.records import File
from ..store.recount import prepare_recount
from .feed import Feed, Run, thinned
from .recorder import Post

_QUIET_SECONDS = {False: 2.0, True: 10.0}  # that a photo, or a video, must be unchanged to count as written
_EARLIEST_PHOTO = 946_684_800 + 31 * 86400  # cameras with no clock start in 1970, or in January 2000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pending:
    path: Path
    stamp: str
    time: float
    photo: Frame | Gap | None = None


class FileFeed(Feed):
    def __init__(self, post: Post, period: float, zone: tzinfo, stopping: threading.Event) -> None:
        super().__init__((), period)
        self.endless = post.camera.watch
        self._pattern, self._source, self._store, self._owner = (
            post.camera.source,
            post.source,
            post.store,
            post.owner,
        )
        self._zone, self._stopping = zone, stopping
        self._handled: set[str] = set()
        self._first_seen: dict[str, float] = {}
        self._known: dict[str, list[File]] = {}
        self._repeats = 0

    def runs(self) -> Iterator[Run]:
        self._known, self._first_seen = {}, {}
        for file in self._store.records(File, "owner = ?", self._owner):
            self._known.setdefault(file.digest, []).append(file)
        self._handled = {file.stamp for files in self._known.values() for file in files if file.finished}
        if "://" in self._pattern:
            yield from self._recording()
            return
        while not self._stopping.is_set():
            started, self._repeats = time.monotonic(), 0
            pending = sorted(self._written(), key=lambda file: file.time)
            pause = max(1.0, 20 * (time.monotonic() - started)) if not pending else 1.0
            if readable := [file for file in pending if not isinstance(file.photo, Gap)]:
                # A video's own time is not read yet, and may lie well before its file's.
                start = readable[0].time if all(file.photo for file in readable) else float("-inf")
                prepare_recount(self._store, self._source.source, start)
            for are_videos, group in itertools.groupby(pending, lambda file: file.photo is None):
                if are_videos:
                    for video in group:
                        yield from self._video(video)
                else:
                    files: dict[str, File] = {}
                    yield Run(self._photos(list(group), files), files)
            if not self.endless:
                if self._repeats:
                    _log.info("%s: files that were counted before: %d", self._pattern, self._repeats)
                return
            self._stopping.wait(pause)

    def _written(self) -> Iterator[_Pending]:
        """The files that are not yet dealt with, and that nothing is still writing."""
        now, waiting, self._first_seen = time.monotonic(), self._first_seen, {}
        for path in self._listing():
            try:
                status = path.stat()
            except OSError:
                if not self.endless:
                    yield self._pending(path, "")
                continue
            # ASCII, since a file's name may hold bytes that are no text.
            stamp = f"{status.st_size} {status.st_mtime_ns} {os.path.abspath(path)!a}"
            if stamp in self._handled:
                self._repeats += 1
            elif self.endless and now - waiting.get(stamp, now) < _QUIET_SECONDS[is_video(path)]:
                self._first_seen[stamp] = waiting.get(stamp, now)
            else:
                self._handled.add(stamp)
                yield self._pending(path, stamp)

    def _listing(self) -> list[Path]:
        try:
            paths = list_files(self._pattern)
        except PestwatchError:
            if not self.endless:
                raise
            return []
        # A clip beside a trap's photos is no photo of the card, and a thumbnail beside videos is no video.
        wanted = [
            path
            for path in paths
            if self._source.mode == "present" or is_video(path) == (self._source.mode == "visits")
        ]
        if 0 < len(wanted) < len(paths) and not self.endless:
            kind = "photos" if self._source.mode == "visits" else "videos"
            _log.warning(
                "%s: %s left out of the %s count: %d",
                self._pattern,
                kind,
                self._source.mode,
                len(paths) - len(wanted),
            )
        return wanted or paths

    def _pending(self, path: Path, stamp: str) -> _Pending:
        try:
            if is_video(path):
                return _Pending(path, stamp, file_time(path, "", self._zone)[0])
            frame = photo_frame(path, self._zone)
            if frame.time < _EARLIEST_PHOTO:
                frame = replace(frame, time=path.stat().st_mtime, time_doubtful=True)
            return _Pending(path, stamp, frame.time, frame)
        except (PestwatchError, OSError) as error:
            return _Pending(path, stamp, 0, Gap(str(path), str(error)))

    def _photos(self, photos: list[_Pending], files: dict[str, File]) -> Iterator[Frame | Gap]:
        for pending in photos:
            path, frame = pending.path, pending.photo
            assert frame
            if isinstance(frame, Gap):
                yield frame
                continue
            try:
                content = path.read_bytes()
            except OSError as error:
                yield Gap(str(path), f"{path} cannot be read ({error.strerror}); copy it again")
                continue
            if _is_unfilled(content):
                yield Gap(str(path), f"{path} is only partly written; copy it again")
                continue
            taken = None if frame.time_doubtful else frame.time
            file = File(
                self._owner,
                hashlib.sha256(content).hexdigest(),
                pending.stamp,
                ascii(path.name),
                taken,
                0,
                True,
            )
            twins = self._known.setdefault(file.digest, [])
            # The same picture at another stated time is another look at the card.
            if any(
                taken in (None, twin.time) or twin.time is None or twin.name == file.name for twin in twins
            ):
                self._repeats += 1
                continue
            twins.append(file)
            files[frame.source] = file
            yield replace(frame)  # a copy, since a frame keeps its pixels, and the list outlives it

    def _video(self, pending: _Pending) -> Iterator[Run]:
        path, place = pending.path, pending.stamp.split(" ", 2)[2]
        try:
            digest = _digest(path)
            earlier = list(self._known.get(digest, ()))
            if any(file.finished for file in earlier):
                self._repeats += 1
                return
            # A recording that has grown since goes on where it ended.
            for file in itertools.chain.from_iterable(self._known.values()):
                size, _, its_place = file.stamp.split(" ", 2)
                if its_place == place and file.digest != digest and _digest(path, int(size)) == file.digest:
                    earlier.append(file)
        except OSError as error:
            yield Run([Gap(str(path), f"{path} cannot be read ({error.strerror}); copy it again")])
            return
        yield from self._resumed(
            path, File(self._owner, digest, pending.stamp, ascii(path.name), None, 0, False), earlier
        )

    def _recording(self) -> Iterator[Run]:
        digest = hashlib.sha256(redact(self._pattern).encode()).hexdigest()
        earlier = self._known.get(digest, [])
        if not any(file.finished for file in earlier):
            yield from self._resumed(
                self._pattern, File(self._owner, digest, "0 0 web", "", None, 0, False), earlier
            )

    def _resumed(self, video: Path | str, file: File, earlier: list[File]) -> Iterator[Run]:
        done = max((other.frames for other in earlier), default=0)
        frames = thinned(FileSource(str(video), [video], self._zone), self._period)
        name = str(video) if isinstance(video, Path) else redact(video)
        files = {name: file._replace(frames=done)}
        yield Run((item for item in frames if isinstance(item, Gap) or item.index >= done), files)
        self._known.setdefault(file.digest, []).append(files[name])


def _digest(path: Path, size: int | None = None) -> str:
    digest, left = hashlib.sha256(), path.stat().st_size if size is None else size
    with path.open("rb") as file:
        while block := file.read(min(left, 1 << 20)):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest()


def _is_unfilled(content: bytes) -> bool:
    """A copy over a network share takes its full size at once. Such a JPEG decodes, to nonsense."""
    is_padded_jpeg = content.startswith(b"\xff\xd8") and content.endswith(bytes(256))
    return is_padded_jpeg and not content.rstrip(b"\0").endswith(b"\xff\xd9")
