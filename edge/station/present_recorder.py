"""Stores how many insects are in view."""

from __future__ import annotations

import json
from typing import Any

from ..core.interpreter import SMALL_CALLS
from ..core.regions import Regions
from ..counting.tracking.present import PresentCounter
from ..counting.tracking.tracker import Tracker
from ..detect.detector import Result
from ..store.records import Look
from ..store.times import Repair
from .recorder import Assignment, file_name
from .video_recorder import SAMPLE_SECONDS, VideoRecorder


class PresentRecorder(VideoRecorder):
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
            with SMALL_CALLS:
                counts = self._counter.update(found, frame.time - self.offset, frame.size)
        if (
            frame.is_photo
            or not self._look
            or frame.time // SAMPLE_SECONDS != self._look.time // SAMPLE_SECONDS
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
