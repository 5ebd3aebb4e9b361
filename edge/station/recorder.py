"""Between a counter and the store: events, effort and the counter's memory, committed together."""

from __future__ import annotations

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from ..capture.frame import Frame, Gap
from ..detect.detector import Detector, Result
from ..reports.alerts import update_alerts
from ..reports.refresh import log_alerts
from ..store.crops import ClearerCrops
from ..store.embedding import replace_crops
from ..store.learning import NamingAtOnce
from ..store.records import Alert, Batch, File, Source
from ..store.rows import write_batch
from ..store.store import Store
from ..store.times import Repair, repair_times
from .settings import Camera

UPLOAD = "the photo"
"""The source of a frame that was handed in, as an error names it."""


@dataclass(frozen=True)
class Assignment:
    """One camera, and all that it is counted with."""

    camera: Camera
    source: Source
    store: Store
    detector: Detector
    zone: tzinfo
    clock: Callable[[], float]


class Recorder(ABC):
    """It starts from what the store holds, so after a failure a new one takes its place."""

    def __init__(self, assignment: Assignment) -> None:
        self.camera, self.name, self.store = assignment.camera, assignment.source.source, assignment.store
        self.batch = Batch()
        self.files: dict[str, File] = {}
        """How far each file has been counted, for the next commit."""
        self.time: float | None = None
        """Of the last frame."""
        self.track_numbers: list[int | None] = []
        """Of the last frame's boxes, where insects are followed."""
        self.events_in_view: list[int] = []
        """For each of the last frame's boxes, its catch or visit, or 0."""
        self.problem = ""
        """Why the counter could make nothing of the last frame."""
        self._repairs: list[tuple[Batch, Repair]] = []
        """Each with what was counted before it."""
        self._sightings, self._clearer = ClearerCrops(self.store), dict[int, bytes]()

    @abstractmethod
    def detect(self, items: Iterable[Frame | Gap]) -> Generator[Result | Gap, None, None]: ...

    @abstractmethod
    def take(self, result: Result) -> None: ...

    @abstractmethod
    def interrupt(self, gap: Gap) -> None: ...

    @abstractmethod
    def is_due(self) -> bool:
        """Whether to commit now."""

    @abstractmethod
    def remember(self) -> None:
        """Adds to the batch whatever is still open."""

    def conclude(self, database: sqlite3.Connection) -> float | None:
        """The last step of a commit. Returns the earliest time at which it changed older counts."""
        return None

    def finish(self) -> None:  # noqa: B027 - most counters have nothing open
        """The source has ended."""

    def weigh_sightings(self, result: Result) -> None:
        """Of the `events_in_view`. At the next commit, a clearer one replaces its insect's crop."""
        self._clearer |= self._sightings.on(result.frame, self.events_in_view, result.detections.xyxy)

    def commit(self) -> None:
        """If this fails, all is kept for the next time."""
        self.remember()
        batch = self.batch
        batch.records += self.files.values()
        self.files = {}

        def work(database: sqlite3.Connection) -> list[Alert]:
            naming = NamingAtOnce(self.store, database)
            for earlier, repair in self._repairs:
                write_batch(database, earlier)
                repair_times(database, self.name, repair)
            write_batch(database, batch)
            revised_from = self.conclude(database)
            naming.name_revised(replace_crops(self.store, database, self._clearer))
            if self.time is None:
                return []
            return update_alerts(database, self.name, self.store.new_id, revised_from, self.time)

        if batch.records or batch.amendments or batch.memory or self._repairs:
            self.store.keep_pictures(batch)
            log_alerts(self.store.write(work))
        self.batch, self._repairs, self._clearer = Batch(), [], {}

    def repair(self, repair: Repair) -> None:
        """The next commit moves all that has been counted so far."""
        self.remember()
        self.store.keep_pictures(self.batch)
        self._repairs.append((self.batch, repair))
        self.batch, self.time = Batch(), None if self.time is None else self.time + repair.seconds


def file_name(frame: Frame) -> str:
    return (
        ""
        if frame.live or frame.source == UPLOAD
        else Path(frame.source).name.encode(errors="replace").decode()
    )
