"""Stores each photo of a trap as evidence, and has its keeper draw the conclusions."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Generator, Iterable
from dataclasses import replace

from ..capture.frame import Frame, Gap
from ..counting.trap import Observed, observe
from ..detect.detector import Result
from ..detect.scaling import SteadyScale
from ..store.records import Look, Receipt, StoredObservation
from ..store.rows import set_note
from ..store.traps import NewPhoto, Outcome, TrapKeeper
from .provenance import detector_key
from .recorder import Assignment, Recorder, file_name

TRAP_INTERVAL_SECONDS = 600.0

_PHOTOS_A_REPLAY = 200  # raising it loses more work to a kill
_log = logging.getLogger(__name__)


class TrapRecorder(Recorder):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self._detector, self._clock = assignment.detector, assignment.clock
        self._keeper = TrapKeeper(self.store, self.name, assignment.zone)
        self._key = detector_key(self._detector)
        self._kept_scale = self.store.note("scale", {}, self.name).get(self._key)
        self._scale = SteadyScale(self._kept_scale)
        self._photos: dict[int, NewPhoto] = {}
        self._last: Result | None = None
        """The last frame's, if it is among those."""
        self._is_late = self._is_live = False
        self._outage = ""
        self._outcome = Outcome(None, [], [])

    def detect(self, items: Iterable[Frame | Gap]) -> Generator[Result | Gap, None, None]:
        return observe(self._detector, items, self._scale)

    def take(self, result: Result) -> None:
        assert isinstance(result, Observed)
        frame, found, records = result.frame, result.detections, self.batch.records
        interval = self.camera.interval or TRAP_INTERVAL_SECONDS
        if self._outage and self.time is not None and frame.time - self.time > 1.5 * interval:
            records.append(Look(self.store.new_id(), self.name, self.time + interval, None, self._outage))
        self._outage, self._is_live, self.time = "", frame.live, frame.time
        self.events_in_view = []

        number = self.store.new_id()
        # A live frame's time is the clock's own, even where the timeline has had to move it.
        received = max(self._clock(), frame.time) if frame.live else self._clock()
        receipt = Receipt(number, self.name, frame.time, frame.time_origin, frame.time_doubtful, received)
        if frame.is_photo and (file := self.files.get(frame.source)):
            receipt = receipt._replace(digest=file.digest, path=bytes(file.path) if file.path.name else b"")
        look = Look(number, self.name, frame.time, None, found.problem, None, frame.time_doubtful)
        records += [receipt, look._replace(truncated=found.truncated, file=file_name(frame))]
        if result.observation:
            observation = replace(result.observation, id=number, received=received)
            records.append(StoredObservation(number, self._key, observation.to_bytes()))
            self._is_late = bool(receipt.path) and self._keeper.is_late(observation)
            # Of photos that wait, only the last keeps its pixels.
            self._photos = {key: photo._replace(frame=None) for key, photo in self._photos.items()}
            self._photos[number] = NewPhoto(observation, frame)
        self._last = result if result.observation else None

    def interrupt(self, gap: Gap) -> None:
        if gap.live:
            self._outage = gap.reason

    def is_due(self) -> bool:
        return not self._is_late or len(self._photos) >= _PHOTOS_A_REPLAY

    def remember(self) -> None:
        """The keeper does, in `conclude`."""

    def conclude(self, database: sqlite3.Connection) -> float | None:
        if self._scale.step != self._kept_scale:
            set_note(database, "scale", {self._key: self._scale.step}, self.name)
        self._outcome = self._keeper.update(database, self._photos)
        if last := self._last:
            self.events_in_view = self._keeper.events_at(database, max(self._photos), last.detections.xyxy)
            self.weigh_sightings(last)
        return self._outcome.revised_from

    def commit(self) -> None:
        self._outcome = Outcome(None, [], [])
        super().commit()
        self._photos, self._kept_scale, self.problem = {}, self._scale.step, self._outcome.problem
        self._last = None
        for card in self._outcome.new_cards:
            _log.info("%s: a new card%s", self.name, card.label and f" in {card.label}")
        if self._is_live and self._outcome.new_catches:
            _log.info("%s: %d new", self.name, len(self._outcome.new_catches))
