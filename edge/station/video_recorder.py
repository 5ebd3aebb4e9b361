"""What the recorders of visits and of numbers present share: the time watched, and when to commit."""

from __future__ import annotations

import json
import time
from abc import abstractmethod
from collections.abc import Generator, Iterable
from typing import Any

from ..capture.frame import Frame, Gap
from ..core.regions import Regions
from ..detect.detector import Result
from ..store.records import Effort, Look
from ..store.regions import regions_of
from ..store.sources import owner_of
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
SAMPLE_SECONDS = 60.0


class VideoRecorder(Recorder):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.detector = assignment.detector
        self._key = owner_of(assignment.source), "counter"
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
        self.track_numbers, self.events_in_view = [], []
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
            lapsed = effort.truncated != truncated and (truncated or self._effort.seconds >= SAMPLE_SECONDS)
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
