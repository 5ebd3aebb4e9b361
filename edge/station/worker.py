"""One camera's thread: from its feed, through the detector and its counter, into the store."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from time import monotonic

from ..capture.frame import Frame, Gap
from ..core.errors import PestwatchError
from ..core.faults import Faults
from ..detect.detector import Result
from ..output.camera_status import CameraStatus
from ..store.database import DiskFullError
from .clock import Repair, Timeline
from .feed import Feed, Run
from .live_feed import Rest
from .recorder import Post, Recorder
from .trap_recorder import TrapRecorder
from .video_recorders import PresentRecorder, VisitRecorder

_RECORDERS: dict[str, Callable[[Post], Recorder]] = {
    "trap": TrapRecorder,
    "visits": VisitRecorder,
    "present": PresentRecorder,
}


class Worker:
    def __init__(
        self, post: Post, feed: Feed, faults: Faults, clock: Callable[[], float], stopping: threading.Event
    ) -> None:
        self.feed = feed
        self.status = CameraStatus(post.source.source, post.source.mode)
        self.unreadable: set[str] = set()
        """Files that could not be counted."""
        self.progress: object = None
        """The last frame that was counted. A video that fails again and again gets no further."""
        self.busy_since: float | None = None
        """When the frame that is being counted was taken up, on the monotonic clock."""
        self._post, self._faults, self._clock, self._stopping = post, faults, clock, stopping
        self._subject = f"camera {self.status.name}"
        ((last,),) = post.store.query(
            "SELECT max(time) FROM (SELECT max(time) AS time FROM looks WHERE source = ?1 "
            "UNION SELECT max(time + seconds) FROM efforts WHERE source = ?1)",
            (self.status.name,),
        )
        self._timeline = Timeline(last)
        self._repair: Repair | None = None

    def count(self) -> None:
        """Until the feed ends or the station stops. After an error it can be called again."""
        recorder = _RECORDERS[self._post.source.mode](self._post)
        with closing(self.feed.runs()) as runs:  # type: ignore[type-var]
            for run in runs:
                self._count_run(recorder, run)
                if self._stopping.is_set():
                    break
                self.status.state = "waiting"
        if not self._stopping.is_set():
            recorder.finish()
        recorder.commit()
        self.status.state = "finished"

    def _count_run(self, recorder: Recorder, run: Run) -> None:
        is_whole = True
        with closing(recorder.detect(self._timed(run.items))) as outcomes:
            while outcome := self._next(outcomes, recorder):
                if isinstance(outcome, Gap):
                    self._note_gap(recorder, outcome)
                    is_whole = False
                else:
                    self._take(recorder, outcome, run)
        for name, file in run.files.items():
            if not file.finished and is_whole and not self._stopping.is_set():
                run.files[name] = recorder.files[name] = file._replace(finished=True)
        self._commit(recorder)

    def _next(self, outcomes: Iterator[Result | Gap], recorder: Recorder) -> Result | Gap | None:
        self.busy_since = monotonic()
        try:
            return next(outcomes, None)
        except Exception:  # of the engine or the feed, so what has been counted is sound
            with suppress(PestwatchError):
                recorder.commit()
            raise
        finally:
            self.busy_since = None

    def _take(self, recorder: Recorder, result: Result, run: Run) -> None:
        frame = result.frame
        if self._repair:
            recorder.commit()
            recorder.repair_times(self._repair)
            self._repair = None
        problem = recorder.take(result)
        if file := run.files.get(frame.source):
            run.files[frame.source] = recorder.files[frame.source] = file._replace(frames=frame.index + 1)
        if recorder.is_due():
            self._commit(recorder)
        self.status.counted(
            result, self._clock() + self._timeline.offset - frame.time if frame.live else None
        )
        self.progress = frame.source, frame.index, frame.time
        self.status.dropped = self.feed.dropped
        self.status.gaps += bool(problem)
        self.unreadable.discard(frame.source)
        if problem:
            self._faults.set(self._subject, f"{self.status.name}: the picture is {problem}, which is a gap")
        else:
            self._faults.clear(self._subject)

    def _note_gap(self, recorder: Recorder, gap: Gap) -> None:
        recorder.interrupt(gap)
        self._commit(recorder)
        if isinstance(gap, Rest):
            self.status.state = "resting"
            self._faults.clear(self._subject)
            return
        self.status.gaps += 1
        self._faults.set(self._subject, gap.reason)
        if gap.live:
            self.status.state = "away"
        else:
            self.unreadable.add(gap.source)

    def _commit(self, recorder: Recorder) -> None:
        try:
            recorder.commit()
        except DiskFullError as error:  # counting goes on in memory, and is stored when there is room
            self._faults.set("store", str(error))
        else:
            self._faults.clear("store")

    def _timed(self, items: Iterable[Frame | Gap]) -> Iterator[Frame | Gap]:
        """Live frames get times that are in order. It ends when the station stops."""
        self.busy_since = None  # waiting for the feed is no hang
        for item in items:
            if isinstance(item, Frame) and item.live:
                time, repair = self._timeline.place(item.time, self.feed.steady)
                self._repair = self._repair or repair
                if self._timeline.doubtful:
                    self._faults.set(
                        "clock", "the clock is behind; times are flagged as doubtful until it is set"
                    )
                else:
                    self._faults.clear("clock")
                item = replace(item, time=time, time_doubtful=self._timeline.doubtful)
            self.busy_since = monotonic()
            yield item
            self.busy_since = None
            if self._stopping.is_set():
                break
        self.busy_since = monotonic()
