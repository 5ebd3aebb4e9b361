"""Between a counter and the store: events, effort and the counter's memory, committed together."""

from __future__ import annotations

import json
import logging
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..capture.frame import Frame, Gap
from ..core.arrays import Image
from ..core.errors import PestwatchError
from ..core.resizing import scaled_size
from ..detect.detector import Detector, Result
from ..reports.alerts import Threshold, update_alerts
from ..store.records import Alert, Batch, Card, Effort, Event, File, Kind, Look, Photo, Source, table_of
from ..store.store import Store, amend
from .clock import Repair
from .settings import Camera

_CROP_SIDE = 256
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Post:
    """What a recorder works with."""

    camera: Camera
    source: Source
    owner: str
    store: Store
    detector: Detector
    thresholds: Sequence[Threshold]


class Recorder(ABC):
    """It starts from what the store holds, so after a failure a new one takes its place."""

    def __init__(self, post: Post) -> None:
        self.post, self.name, self.store = post, post.source.source, post.store
        self.batch = Batch()
        self.files: dict[str, File] = {}
        """How far each file has been counted, for the next commit."""
        self.time: float | None = None
        """Of the last frame."""

    def detect(self, items: Iterable[Frame | Gap]) -> Generator[Result | Gap, None, None]:
        return self.post.detector.stream(items, self.post.camera.skip_still)

    @abstractmethod
    def take(self, result: Result) -> str:
        """Counts a frame. Returns why it showed nothing, if it did not."""

    @abstractmethod
    def interrupt(self, gap: Gap) -> None: ...

    @abstractmethod
    def is_due(self) -> bool:
        """Whether to commit now."""

    @abstractmethod
    def remember(self) -> None:
        """Adds to the batch whatever is still open."""

    def finish(self) -> None:  # noqa: B027 - most counters have nothing open
        """The source has ended."""

    def commit(self) -> None:
        """If this fails, the batch is kept for the next time."""
        self.remember()
        batch, post, raised = self.batch, self.post, list[Alert]()
        batch.records += self.files.values()
        self.files = {}

        def check_thresholds(database: sqlite3.Connection) -> None:
            if self.time is not None:
                raised[:] = update_alerts(
                    database, post.thresholds, post.source, self.time, self.store.new_id
                )

        if batch.records or batch.amendments or batch.memory:
            try:
                self.store.commit(batch, check_thresholds)
            finally:
                batch.crops.clear()
                batch.photos.clear()
        self.batch = Batch()
        for alert in raised:
            _log.warning("ALERT %s", alert.message)

    def repair_times(self, repair: Repair) -> None:
        """Moves what is stored and what is remembered, in one transaction. Call it after a commit."""

        def shift(database: sqlite3.Connection) -> None:
            for kind in (Card, Look, Effort, Event, Alert):
                later = f"SELECT id, time FROM {table_of(kind)} WHERE source = ? AND time >= ?"
                for number, time in database.execute(later, (self.name, repair.start)).fetchall():
                    amend(database, kind, number, time=time + repair.seconds, doubtful=True)
            for table, column in (("alerts", "ended"), ("photos", "time")):
                later = f"source = ?1 AND {column} >= ?2"
                database.execute(
                    f"UPDATE {table} SET {column} = {column} + ?3 WHERE {later}", (self.name, *repair)
                )

        self.time = None if self.time is None else self.time + repair.seconds
        self.shift_memory(repair)
        self.remember()
        self.store.commit(self.batch, shift)
        self.batch = Batch()

    @abstractmethod
    def shift_memory(self, repair: Repair) -> None: ...

    def add_event(
        self,
        number: int,
        kind: Kind,
        time: float,
        label: str,
        score: float,
        box: Sequence[float],
        doubtful: bool,
        **more: Any,
    ) -> None:
        x0, y0, x1, y1 = (round(float(value), 1) for value in box)
        model = self.post.detector.model.sha256
        event = Event(number, self.name, kind, time, label, round(score, 4), x0, y0, x1, y1, model)
        self.batch.records.append(event._replace(doubtful=doubtful, **more))

    def add_crop(self, number: int, frame: Frame, box: Sequence[float]) -> None:
        """The insect with some of its surroundings."""
        left, top, right, bottom = box
        reach = max(0.8 * max(right - left, bottom - top), 24)
        x, y = (left + right) / 2, (top + bottom) / 2
        try:
            image = frame.image
        except PestwatchError:  # its file has just gone; the count stands
            return
        crop = image[max(round(y - reach), 0) : round(y + reach), max(round(x - reach), 0) : round(x + reach)]
        if max(crop.shape) > _CROP_SIDE:
            size = scaled_size((crop.shape[1], crop.shape[0]), _CROP_SIDE / max(crop.shape))
            crop = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
        self.batch.crops[number] = _jpeg(crop)

    def add_photo(self, frame: Frame, boxes: dict[int, Any]) -> None:
        """Keeps a whole picture for training, with each event's box on it."""
        if "image" not in vars(frame):  # only one that is decoded already, for a crop
            return
        number = self.store.new_id()
        rows = [[event, *np.round(np.asarray(box, float), 1).tolist()] for event, box in boxes.items()]
        self.batch.records.append(Photo(number, self.name, frame.time, *frame.size, json.dumps(rows)))
        self.batch.photos[number] = _jpeg(frame.image)

    def last_photo_time(self) -> float:
        sql = "SELECT time FROM photos WHERE source = ? ORDER BY id DESC LIMIT 1"
        return next((time for (time,) in self.store.query(sql, (self.name,))), float("-inf"))


def _jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
