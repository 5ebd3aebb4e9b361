"""Photos and videos in the order in which they were taken, each once, whatever it is renamed to."""

from __future__ import annotations

import hashlib
import itertools
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..capture.address import name_in_version_1, source_name
from ..capture.frame import Frame, Gap
from ..capture.listing import is_video
from ..capture.photo import photo_frame
from ..capture.sources import FileSource
from ..capture.times import DateOrders, file_time
from ..core.errors import PestwatchError
from ..core.faults import Faults
from ..store.records import File
from ..store.sources import files_of, note_copies, owner_of, twins_of
from ..store.voiding import void_salvaged
from .feed import Feed, Stretch, thinned
from .fingerprints import file_digest, has_opening, opening_of
from .plan import Plan
from .recorder import Assignment
from .turns import Shares

_QUIET_SECONDS = {False: 2.0, True: 10.0}  # that a photo, or a video, must be unchanged to count as written
_PHOTOS_A_TURN = 200
_LISTING_SHARE = 0.05  # of a core
_LONGEST_PAUSE_SECONDS = 60.0  # between listings
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pending:
    path: Path
    stamp: str
    time: float
    is_video: bool = False
    problem: str = ""


class FileFeed(Feed):
    def __init__(
        self, assignment: Assignment, plan: Plan, faults: Faults, stopping: threading.Event, shares: Shares
    ) -> None:
        super().__init__((), plan.period)
        self.endless = plan.camera.watch
        self._plan, self._faults, self._stopping, self._shares = plan, faults, stopping, shares
        self._source, self._store, self._zone = assignment.source, assignment.store, assignment.zone
        self._owner = owner_of(self._source)
        self._orders = DateOrders([])
        self._handled: set[str] = set()
        self._first_seen: dict[str, float] = {}
        self._repeats = 0

    def stretches(self) -> Iterator[Stretch]:
        self._first_seen = {}
        self._handled = {file.stamp for file in files_of(self._store, self._source) if file.finished}
        yield Stretch(())  # so that a folder with nothing new is seen to be waiting
        if "://" in self._plan.camera.source:
            yield from self._recording(self._plan.camera.source)
            return
        while not self._stopping.is_set():
            started, self._repeats = time.thread_time(), 0
            pending = sorted(self._written(), key=lambda file: file.time)
            pause = 1.0 if pending else self._pause_after(time.thread_time() - started)
            if readable := [file for file in pending if not file.problem]:
                # A video's own time is not read yet, and may lie well before its file's.
                start = float("-inf") if any(file.is_video for file in readable) else readable[0].time
                void_salvaged(self._store, self._source.source, start)
            for are_videos, group in itertools.groupby(pending, lambda file: file.is_video):
                if are_videos:
                    for video in group:
                        with self._shares.videos.take():
                            yield from () if self._stopping.is_set() else self._video(video)
                else:
                    yield from self._in_turns(list(group))
            if not self.endless:
                if self._repeats:
                    _log.info("%s: files that were counted before: %d", self._source.source, self._repeats)
                return
            self._orders = DateOrders([])  # it holds the whole listing
            self._stopping.wait(pause)

    def _pause_after(self, listing_seconds: float) -> float:
        """So that all the watched folders together cost little, unless a photo is about to be read."""
        is_awaited = self._first_seen and self._source.mode == "trap"
        longest = _QUIET_SECONDS[False] if is_awaited else _LONGEST_PAUSE_SECONDS
        return min(max(listing_seconds * self._shares.watched_folders / _LISTING_SHARE, 1.0), longest)

    def _written(self) -> Iterator[_Pending]:
        """The files that are not yet dealt with, and that nothing is still writing."""
        now, waiting, self._first_seen = time.monotonic(), self._first_seen, {}
        paths = self._listing()
        self._orders = DateOrders(paths)
        for path in paths:
            try:
                stamp = File.stamp_of(path)
            except OSError as error:
                if not self.endless:
                    yield _Pending(path, "", 0, problem=_unreadable(path, error))
                continue
            if stamp in self._handled:
                self._repeats += 1
            elif self.endless and now - waiting.get(stamp, now) < _QUIET_SECONDS[is_video(path)]:
                self._first_seen[stamp] = waiting.get(stamp, now)
            else:
                self._handled.add(stamp)
                yield self._pending(path, stamp)

    def _listing(self) -> list[Path]:
        name, mode, paths = self._source.source, self._source.mode, self._plan.listing()
        if self._plan.folder.exists():
            self._faults.clear(f"folder {name}")
        else:
            remedy = "check that it is mounted, and has not been renamed"
            self._faults.set(f"folder {name}", f"{name}: its folder {self._plan.folder} is gone; {remedy}")
        # A clip beside a trap's photos is no photo of the card, and a thumbnail beside videos is no video.
        wanted = [path for path in paths if mode == "present" or is_video(path) == (mode == "visits")]
        if 0 < len(wanted) < len(paths) and not self.endless:
            kind = "photos" if mode == "visits" else "videos"
            _log.warning("%s: %s left out of the %s count: %d", name, kind, mode, len(paths) - len(wanted))
        return wanted or paths

    def _pending(self, path: Path, stamp: str) -> _Pending:
        try:
            if is_video(path):
                return _Pending(path, stamp, file_time(path, "", self._zone, self._orders).time, True)
            return _Pending(path, stamp, photo_frame(path, self._zone, self._orders).time)
        except (PestwatchError, OSError) as error:
            return _Pending(path, stamp, 0, problem=_unreadable(path, error))

    def _in_turns(self, photos: list[_Pending]) -> Iterator[Stretch]:
        in_hand: dict[str, list[File]] = {}
        for start in range(0, len(photos), _PHOTOS_A_TURN):
            files: dict[str, File] = {}
            with self._shares.photos.take():
                if not self._stopping.is_set():
                    yield Stretch(self._photos(photos[start : start + _PHOTOS_A_TURN], files, in_hand), files)

    def _photos(
        self, photos: list[_Pending], files: dict[str, File], in_hand: dict[str, list[File]]
    ) -> Iterator[Frame | Gap]:
        """`files` gets those that are counted, by their frames' source, and `in_hand` by their digest."""
        copies = []
        for pending in photos:
            path = pending.path
            try:
                if pending.problem:
                    raise PestwatchError(pending.problem)
                frame = photo_frame(path, self._zone, self._orders, content := path.read_bytes())
            except (PestwatchError, OSError) as error:
                yield Gap(str(path), _unreadable(path, error))
                continue
            digest, taken = hashlib.sha256(content).hexdigest(), None if frame.time_doubtful else frame.time
            file = File(self._owner, digest, pending.stamp, ascii(path.name), taken, 0, True)
            # The same picture at another stated time is another look at the card.
            stored, waiting = (
                any(
                    None in (taken, twin.time) or taken == twin.time or twin.name == file.name
                    for twin in twins
                )
                for twins in (self._twins(digest), in_hand.setdefault(digest, []))
            )
            self._repeats += stored or waiting
            if stored:
                copies.append(file)
            elif not waiting:
                in_hand[digest].append(file)
                files[frame.source] = file
                yield frame
        note_copies(self._store, copies)

    def _twins(self, digest: str) -> list[File]:
        """A camera that the user has named counts for itself. Others count nothing twice between them."""
        twins = twins_of(self._store, digest, self._source.mode)
        return [twin for twin in twins if twin.owner == self._owner or not self._plan.camera.name]

    def _video(self, pending: _Pending) -> Iterator[Stretch]:
        path = pending.path
        try:
            file = File(self._owner, file_digest(path), pending.stamp, ascii(path.name), None, 0, False)
        except OSError as error:
            yield Stretch([Gap(str(path), _unreadable(path, error))])
            return
        earlier = self._twins(file.digest)
        if any(twin.finished for twin in earlier):
            self._repeats += 1
            note_copies(self._store, [file._replace(finished=True)])
            return
        # A recording that has grown, or been given its final header, goes on where it ended.
        earlier += [
            other
            for other in files_of(self._store, self._source, file.path)
            if (
                has_opening(path, other.opening)
                if other.opening
                else file_digest(path, other.size) == other.digest
            )
        ]
        yield self._resumed(path, file._replace(opening=opening_of(path)), earlier)

    def _recording(self, address: str) -> Iterator[Stretch]:
        digests = [
            hashlib.sha256(name(address).encode()).hexdigest() for name in (source_name, name_in_version_1)
        ]
        earlier = [twin for digest in digests for twin in self._twins(digest)]
        if not any(file.finished for file in earlier):
            yield self._resumed(
                address, File(self._owner, digests[0], "0 0 web", "", None, 0, False), earlier
            )

    def _resumed(self, video: Path | str, file: File, earlier: list[File]) -> Stretch:
        done = max((other.frames for other in earlier), default=0)
        frames = thinned(FileSource(str(video), [video], self._zone, self._orders), self._period)
        name = str(video) if isinstance(video, Path) else source_name(video)
        unread = (item for item in frames if isinstance(item, Gap) or item.index >= done)
        return Stretch(unread, {name: file._replace(frames=done)})


def _unreadable(path: Path, error: PestwatchError | OSError) -> str:
    return (
        f"{path} cannot be read ({error.strerror}); copy it again"
        if isinstance(error, OSError)
        else str(error)
    )
