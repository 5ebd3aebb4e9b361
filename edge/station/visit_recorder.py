"""Stores visits, with their entries to zones and crossings of lines."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

from ..capture.frame import Frame, Gap
from ..core.interpreter import SMALL_CALLS
from ..core.regions import Regions
from ..counting.tracking.tracker import Tracker
from ..counting.tracking.visits import LineCrossed, VisitBegan, VisitCounter, VisitEnded, VisitEvent
from ..detect.detector import Result
from ..naming.clarity import SECONDS_APART
from ..store.crops import crop_jpeg
from ..store.photos import as_jpeg
from ..store.records import Event, Kind, Photo
from ..store.sources import last_photo_time
from .recorder import Assignment
from .video_recorder import VideoRecorder

_PHOTO_SECONDS = 600.0
_FIRST_PASSAGES = 50  # by then a visit's class has settled


class _Visit(NamedTuple):
    id: int
    score: float
    box: Sequence[float]
    passages: Sequence[tuple[int, str]] = ()
    """The id and class of its entries and crossings, which get its final class."""


class VisitRecorder(VideoRecorder):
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
        self._weighed_at = 0.0
        self._doubtful: bool = self.state.get("doubtful", False)

    @property
    def is_busy(self) -> bool:
        return bool(self._open)

    def detect(self, items: Iterable[Frame | Gap]) -> Generator[Result | Gap, None, None]:
        return self.detector.stream(items, self.camera.skip_still, moving_only=self.detector.is_bundled)

    def count(self, result: Result, regions: Regions) -> None:
        frame = result.frame
        self._counter.regions, self._doubtful = regions, frame.time_doubtful
        with SMALL_CALLS:
            events = self._counter.update(result.detections, frame.time - self.offset, frame.size)
        for event in events:
            self._note(event)
        self.track_numbers = [number or None for number in self._counter.visits_in_view]
        self.events_in_view = [
            self._open[n].id if n in self._open else 0 for n in self._counter.visits_in_view
        ]
        began = {self._open[each.visit].id: each.xyxy for each in events if isinstance(each, VisitBegan)}
        self.batch.crops |= {number: crop_jpeg(frame, box) for number, box in began.items()}
        if began or abs(frame.time - self._weighed_at) >= SECONDS_APART:
            self.weigh_sightings(result)
            self._weighed_at = frame.time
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
        boxes = result.detections.xyxy.astype(float).round(1).tolist()
        rows = [[event, *box] for event, box in zip(self.events_in_view, boxes, strict=True)]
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
