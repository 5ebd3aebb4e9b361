"""Stores what the visit and present counters make of a video, and the time that was watched."""

from __future__ import annotations

import json
import time
from abc import abstractmethod
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

from ..capture.frame import Frame, Gap
from ..core.regions import Regions
from ..counting.tracking.present import PresentCounter
from ..counting.tracking.tracker import Tracker
from ..counting.tracking.visits import LineCrossed, VisitBegan, VisitCounter, VisitEnded, VisitEvent
from ..detect.detector import Result
from ..store.photos import as_jpeg, crop_jpeg
from ..store.records import Effort, Event, Kind, Look, Photo
from ..store.regions import regions_of
from ..store.sources import last_photo_time
from ..store.times import Repair
from .recorder import Assignment, Recorder, file_name

_NEWS_SECONDS = 1.0
_BUSY_SECONDS = 10.0
_QUIET_SECONDS = 300.0
"""How long a commit may wait: with something counted, with insects in view, and with neither."""
_UNBROKEN_SECONDS = 15.0
_OUTAGE_SECONDS = 600.0  # after a longer one, an insect in the same place is taken for another
_LONGEST_EFFORT_SECONDS = 86400.0
_REGIONS_SECONDS = 2.0
_PHOTO_SECONDS = 600.0
_SAMPLE_SECONDS = 60.0
_FIRST_PASSAGES = 50  # by then a visit's class has settled


class _Visit(NamedTuple):
    id: int
    score: float
    box: Sequence[float]
    passages: Sequence[tuple[int, str]] = ()
    """The id and class of its entries and crossings, which get its final class."""


class _VideoRecorder(Recorder):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.detector = assignment.detector
        self._key = f"{assignment.source.mode}:{self.name}", "counter"
        self._saved = self.store.memory(self._key[0]).get(self._key[1])
        self.state: dict[str, Any] = json.loads(self._saved) if self._saved else {}
        self.time = self.state.get("time")
        self.offset: float = self.state.get("offset", 0.0)
        """The counter's own time runs on when the clock is put right; this is the difference."""
        self.has_news = False
        self._effort: Effort | None = None
        self._is_resuming, self._video = True, ""
        self._committed_at: float | None = None
        self._quiet_seconds = _NEWS_SECONDS
        self._regions, self._regions_read_at = Regions(), float("-inf")

    @abstractmethod
    def count(self, result: Result, regions: Regions) -> None: ...

    @abstractmethod
    def counter_state(self) -> dict[str, Any]: ...

    @property
    def is_busy(self) -> bool:
        return False

    def detect(self, items: Iterable[Frame | Gap]) -> Generator[Result | Gap, None, None]:
        return self.detector.stream(items, self.camera.skip_still)

    def take(self, result: Result) -> None:
        frame = result.frame
        if time.monotonic() - self._regions_read_at >= _REGIONS_SECONDS:
            self._regions, self._regions_read_at = regions_of(self.store, self.name), time.monotonic()
        # A recorder's next file goes on from its last; any other video starts afresh.
        step = float("inf") if self.time is None else frame.time - self.time
        is_other_video = (
            frame.position is not None
            and frame.source != self._video
            and not 0 < step <= self.camera.lost_after
        )
        self._video = frame.source
        if is_other_video or (frame.live and step > _OUTAGE_SECONDS):
            self.finish()
        self.track_numbers = []
        if not result.detections.problem:
            self._watch(frame, result.detections.truncated)
            self.count(result, self._regions)
        elif frame.is_photo:
            look = Look(self.store.new_id(), self.name, frame.time, None, result.detections.problem)
            self.batch.records.append(look._replace(doubtful=frame.time_doubtful, file=file_name(frame)))
        else:
            self._close_effort()
        self.time, self._is_resuming = frame.time, False

    def interrupt(self, gap: Gap) -> None:
        self._close_effort()

    def finish(self) -> None:
        self._close_effort()

    def is_due(self) -> bool:
        if self.time is None or self._committed_at is None:
            return True
        patience = _NEWS_SECONDS if self.has_news else _BUSY_SECONDS if self.is_busy else self._quiet_seconds
        return abs(self.time - self._committed_at) >= patience

    def remember(self) -> None:
        if self._effort:
            self.batch.records.append(self._effort)
        state = json.dumps({"time": self.time, "offset": self.offset, **self.counter_state()}).encode()
        if state != self._saved:
            self.batch.memory[self._key] = self._saved = state
        # Often at first, so that a report shows at once that the camera works.
        self._quiet_seconds = min(1.5 * self._quiet_seconds, _QUIET_SECONDS)
        self._committed_at, self.has_news = self.time, False

    def repair(self, repair: Repair) -> None:
        super().repair(repair)
        self._effort = None
        self.offset += repair.seconds

    def _watch(self, frame: Frame, truncated: bool) -> None:
        effort, camera = self._effort, self.camera
        step = frame.time - self.time if self.time is not None else -1
        within_video = bool(frame.position)
        unbroken = within_video or step <= _UNBROKEN_SECONDS + (1 / camera.max_fps if camera.max_fps else 0)
        if effort and step >= 0 and unbroken and effort.doubtful == frame.time_doubtful:
            self._effort = effort._replace(seconds=frame.time - effort.time)
            # A cap that comes and goes frame by frame is flagged by the minute.
            lapsed = effort.truncated != truncated and (truncated or self._effort.seconds >= _SAMPLE_SECONDS)
            if self._effort.seconds < _LONGEST_EFFORT_SECONDS and not lapsed:
                return
        self._close_effort()
        # A video that is taken up again was watched up to this frame.
        lead = step if within_video and self._is_resuming and 0 < step <= (frame.position or 0) else 0
        self._effort = Effort(
            self.store.new_id(), self.name, frame.time - lead, lead, frame.time_doubtful, truncated
        )

    def _close_effort(self) -> None:
        if self._effort:
            self.batch.records.append(self._effort)
        self._effort = None


class VisitRecorder(_VideoRecorder):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.detector = self.detector.without_names()
        video_detector, camera = self.detector.for_video(), self.camera
        self._classes, self._model = video_detector.classes, video_detector.model.sha256
        state = self.state.get("counter") if self.state.get("classes") == list(self._classes) else None
        tracker = Tracker(len(self._classes), camera.lost_after, camera.min_visit, state and state["tracker"])
        self._counter = VisitCounter(tracker, None, state)
        self._open = {row[0]: _Visit(*row[1:]) for row in self.state["open"]} if state else {}
        self._photo_time = last_photo_time(self.store, self.name)
        self._doubtful: bool = self.state.get("doubtful", False)

    @property
    def is_busy(self) -> bool:
        return bool(self._open)

    def detect(self, items: Iterable[Frame | Gap]) -> Generator[Result | Gap, None, None]:
        return self.detector.stream(items, self.camera.skip_still, moving_only=self.detector.is_bundled)

    def count(self, result: Result, regions: Regions) -> None:
        frame = result.frame
        self._counter.regions, self._doubtful = regions, frame.time_doubtful
        events = self._counter.update(result.detections, frame.time - self.offset, frame.size)
        for event in events:
            self._note(event)
        self.track_numbers = [number or None for number in self._counter.visits_in_view]
        began = {self._open[each.visit].id: each.xyxy for each in events if isinstance(each, VisitBegan)}
        self.batch.crops |= {number: crop_jpeg(frame, box) for number, box in began.items()}
        if began and abs(frame.time - self._photo_time) >= _PHOTO_SECONDS:
            self._keep_photo(result)

    def finish(self) -> None:
        super().finish()
        for event in self._counter.finish():
            self._note(event)

    def counter_state(self) -> dict[str, Any]:
        visits = [[number, *visit] for number, visit in self._open.items()]
        state = self._counter.state()
        return {"classes": self._classes, "counter": state, "open": visits, "doubtful": self._doubtful}

    def _keep_photo(self, result: Result) -> None:
        frame, number = result.frame, self.store.new_id()
        events = (
            self._open[visit].id if visit in self._open else 0 for visit in self._counter.visits_in_view
        )
        boxes = result.detections.xyxy.astype(float).round(1).tolist()
        rows = [[event, *box] for event, box in zip(events, boxes, strict=True)]
        self.batch.records.append(Photo(number, self.name, frame.time, *frame.size, json.dumps(rows)))
        self.batch.photos[number], self._photo_time = as_jpeg(frame.image), frame.time

    def _add_event(
        self, number: int, kind: Kind, time: float, label: str, visit: _Visit, /, **more: Any
    ) -> None:
        x0, y0, x1, y1 = (round(float(edge), 1) for edge in visit.box)
        event = Event(
            number, self.name, kind, time, label, round(visit.score, 4), x0, y0, x1, y1, self._model
        )
        self.batch.records.append(event._replace(doubtful=self._doubtful, **more))

    def _note(self, event: VisitEvent) -> None:
        label, time, self.has_news = self._classes[event.class_id], event.time + self.offset, True
        if isinstance(event, VisitBegan):
            visit = self._open[event.visit] = _Visit(self.store.new_id(), event.score, event.xyxy)
            self._add_event(visit.id, "visit", time, label, visit)
        elif isinstance(event, VisitEnded):
            visit = self._open.pop(event.visit)
            final = {
                "label": label,
                "score": round(event.score, 4),
                "dwell_seconds": round(event.dwell_seconds, 3),
            }
            self.batch.amendments.append((Event, visit.id, final))
            self.batch.amendments += [
                (Event, n, {"label": label}) for n, was in visit.passages if was != label
            ]
        else:
            visit, number = self._open[event.visit], self.store.new_id()
            self._open[event.visit] = visit._replace(
                passages=(*visit.passages, (number, label))[:_FIRST_PASSAGES]
            )
            kind: Kind = "crossing" if isinstance(event, LineCrossed) else "entry"
            place, way = (event.line, event.direction) if isinstance(event, LineCrossed) else (event.zone, "")
            self._add_event(number, kind, time, label, visit, visit=visit.id, place=place, direction=way)


class PresentRecorder(_VideoRecorder):
    """A photo is one sample; so is the mean of each minute of video."""

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self._classes, state = self.detector.classes, self.state.get("counter")
        self._counter = PresentCounter(
            Tracker(len(self._classes), state=state and state["tracker"]), None, state
        )
        look, frames, sums = self.state.get("sample") or (None, 0, [])
        self._frames: int = frames
        self._look = look and Look(*look)
        self._sums: dict[tuple[str, str], int] = {(zone, label): total for zone, label, total in sums}

    @property
    def is_busy(self) -> bool:
        return bool(self._sums)

    def count(self, result: Result, regions: Regions) -> None:
        frame, found = result.frame, result.detections
        self._counter.regions = regions
        if frame.is_photo:
            counts, self.has_news = self._counter.count_photo(found, frame.size), True
        else:
            counts = self._counter.update(found, frame.time - self.offset, frame.size)
        if (
            frame.is_photo
            or not self._look
            or frame.time // _SAMPLE_SECONDS != self._look.time // _SAMPLE_SECONDS
        ):
            self._close_sample()
            self._look = Look(
                self.store.new_id(),
                self.name,
                frame.time,
                doubtful=frame.time_doubtful,
                file=file_name(frame) * frame.is_photo,
            )
        if found.truncated:
            self._look = self._look._replace(truncated=True)
        self._frames += 1
        for zone, numbers in counts.items():
            for label, number in zip(self._classes, numbers, strict=True):
                if number:
                    self._sums[zone or "", label] = self._sums.get((zone or "", label), 0) + number

    def finish(self) -> None:
        super().finish()
        self._close_sample()
        self._counter = PresentCounter(Tracker(len(self._classes)))

    def remember(self) -> None:
        self._put_sample()
        super().remember()

    def repair(self, repair: Repair) -> None:
        super().repair(repair)
        self._look, self._frames, self._sums = None, 0, {}

    def counter_state(self) -> dict[str, Any]:
        sums = [[*key, total] for key, total in self._sums.items()]
        return {"counter": self._counter.state(), "sample": [self._look, self._frames, sums]}

    def _put_sample(self) -> None:
        if self._look:
            means = [[*key, round(total / self._frames, 3)] for key, total in self._sums.items()]
            self.batch.records.append(self._look._replace(counts=json.dumps(means)))

    def _close_sample(self) -> None:
        self._put_sample()
        self._look, self._frames, self._sums = None, 0, {}
