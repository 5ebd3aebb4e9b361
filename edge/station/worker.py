"""One camera's thread: from its feed, through the detector and its counter, into the store."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from ..capture.frame import Frame, Gap, Picture
from ..capture.live import camera_remedy
from ..capture.photo import frame_from_bytes
from ..core.errors import PestwatchError
from ..core.faults import Faults
from ..core.heap import give_back_freed_memory
from ..core.resizing import resize, scaled_size
from ..detect.detector import Result
from ..output.camera_status import CameraStatus
from ..store.database import WriteFailedError
from ..store.photos import as_jpeg
from ..store.summaries import summarise_if_full
from ..store.times import Repair, future_of, last_time
from .clock import Timeline
from .feed import Feed, Stretch
from .live_feed import Rest
from .present_recorder import PresentRecorder
from .recorder import Assignment, Recorder
from .trap_recorder import TrapRecorder
from .visit_recorder import VisitRecorder

_PREVIEW_SIDE, _TRAP_PREVIEW_SIDE = 1280, 640  # a trap's is shown only until a photo of it is kept
_RECORDERS: dict[str, Callable[[Assignment], Recorder]] = {
    "trap": TrapRecorder,
    "visits": VisitRecorder,
    "present": PresentRecorder,
}


class Worker:
    def __init__(
        self,
        assignment: Assignment,
        feed: Feed,
        status: CameraStatus,
        faults: Faults,
        stopping: threading.Event,
    ) -> None:
        store, name = assignment.store, assignment.source.source
        self.feed, self.status = feed, status
        self.unreadable: set[str] = set()
        """Files that could not be counted."""
        self.progress: object = None
        """The last frame that was counted. A video that fails again and again gets no further."""
        self.on_result: Callable[[Result, Recorder], None] = lambda result, recorder: None
        self._assignment, self._faults, self._stopping = assignment, faults, stopping
        self._subject = f"camera {name}"
        self._timeline = Timeline(last_time(store, name), partial(future_of, store, name))
        self._repair: Repair | None = None

    def count(self) -> None:
        """Until the feed ends or the station stops. After an error it can be called again."""
        recorder = _RECORDERS[self._assignment.source.mode](self._assignment)
        with closing(self.feed.stretches()) as stretches:  # type: ignore[type-var]
            for stretch in stretches:
                frames = self.status.frames
                self._count_stretch(recorder, stretch)
                if self.status.latest and self.status.frames > frames:
                    self._let_go_of(self.status.latest)
                if self._stopping.is_set():
                    break
                if not self.feed.live:
                    self.status.state = "waiting"
        if not self._stopping.is_set():
            recorder.finish()
        recorder.commit()
        self.status.state = "finished"

    def _let_go_of(self, last: Result) -> None:
        """An idle camera keeps what the dashboard needs, in a hundredth of a photo's memory."""
        frame, side = last.frame, _TRAP_PREVIEW_SIDE if self.status.mode == "trap" else _PREVIEW_SIDE
        size = scaled_size(frame.size, min(side / max(frame.size), 1))
        jpeg = as_jpeg(resize(frame.picture.render(size), size))
        picture = Picture(frame.size, lambda at_least: frame_from_bytes(jpeg).picture.render(at_least))
        self.status.latest = Result(replace(frame, picture=picture), last.detections)
        if frame.position is None:  # the next video would take the same again
            give_back_freed_memory()

    def _count_stretch(self, recorder: Recorder, stretch: Stretch) -> None:
        is_whole = True
        with closing(recorder.detect(self._timed(stretch.items))) as outcomes:
            while outcome := self._next(outcomes, recorder):
                if isinstance(outcome, Gap):
                    self._note_gap(recorder, outcome)
                    is_whole &= outcome.goes_on
                else:
                    self._take(recorder, outcome, stretch)
        for name, file in stretch.files.items():
            if not file.finished and is_whole and not self._stopping.is_set():
                stretch.files[name] = recorder.files[name] = file._replace(finished=True)
        self._commit(recorder)

    def _next(self, outcomes: Iterator[Result | Gap], recorder: Recorder) -> Result | Gap | None:
        try:
            return next(outcomes, None)
        except Exception:  # of the engine or the feed, so what has been counted is sound
            with suppress(PestwatchError):
                recorder.commit()
            raise

    def _take(self, recorder: Recorder, result: Result, stretch: Stretch) -> None:
        frame, repair = result.frame, self._repair
        if repair:
            recorder.repair(repair)
            self._repair = None
        if file := stretch.files.get(frame.source):
            stretch.files[frame.source] = recorder.files[frame.source] = file._replace(frames=frame.index + 1)
        recorder.take(result)
        if repair or recorder.is_due():
            self._commit(recorder)
        self.on_result(result, recorder)
        delay = self._assignment.clock() + self._timeline.offset - frame.time if frame.live else None
        self.status.counted(result, delay)
        self.progress = frame.source, frame.index, frame.time
        self.status.dropped = self.feed.dropped
        problem = result.detections.problem or recorder.problem
        self.status.gaps += bool(problem)
        if problem:
            self._faults.set(
                self._subject,
                f"{self.status.name}: the picture is {problem}, which is a gap; check the lens and the light",
            )
        else:
            self._faults.clear(self._subject)
        if frame.is_photo:
            self.unreadable.discard(frame.source)

    def _note_gap(self, recorder: Recorder, gap: Gap) -> None:
        recorder.interrupt(gap)
        self._commit(recorder)
        if isinstance(gap, Rest):
            self.status.state = "resting"
            self._faults.clear(self._subject)
            return
        self.status.gaps += 1
        if gap.live:
            self.status.state = "away"
            cause, remedy = gap.reason.removeprefix(f"camera {gap.source}: "), camera_remedy(gap.source)
            self._faults.set(self._subject, f"{self.status.name} gives no picture ({cause}); {remedy}")
        else:
            self._faults.set(self._subject, gap.reason)
            self.unreadable |= set() if gap.goes_on else {gap.source}

    def _commit(self, recorder: Recorder) -> None:
        try:
            recorder.commit()
        except WriteFailedError as error:  # counting goes on in memory, and is stored when there is room
            self._faults.set("store", str(error))
        else:
            self._faults.clear("store")
            if self._assignment.source.mode == "trap":
                summarise_if_full(self._assignment.store, self._assignment.zone)

    def _timed(self, items: Iterable[Frame | Gap]) -> Iterator[Frame | Gap]:
        """Live frames get times that are in order. It ends when the station stops."""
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
            yield item
            if self._stopping.is_set():
                break
