"""A simulated trap, counted by the real station and the real model, beside the truth."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from pathlib import Path

import cv2

from ..capture.frame import Frame, Picture
from ..detect.detector import Detector
from ..output.drawing import annotate
from ..reports.alerts import Threshold
from ..reports.page import html_page
from ..reports.periods import midnight, time_zone
from ..reports.tally import tally
from ..station.settings import Camera
from ..station.station import Station
from .settings import Settings
from .simulation import simulated_trap

TRAP = "simulated trap"
_PHOTOS_A_DAY = 6


class Demo:
    """The days before today. `station` is to be entered, and closed, by the caller."""

    def __init__(self, store: Path, detector: Detector, days: int, seed: int) -> None:
        self._days, self._seed, self._zone = days, seed, time_zone(None)
        self._truth: Counter[date] = Counter()
        self._last_photo: Frame | None = None
        self._on_progress: Callable[[float], None] = lambda share: None
        settings = Settings(
            name="Demo (simulated insects)",
            store=store,
            cameras=(Camera(name=TRAP, source="simulated", count="trap"),),
            thresholds=(Threshold(count=15),),
        )
        self.station = Station(settings, detector, {TRAP: self._photos()}, self._simulated_now)

    def run(self, on_progress: Callable[[float], None]) -> list[tuple[date, int, int]]:
        """Each day, with the insects that really arrived and the new catches counted."""
        self._on_progress = on_progress
        self.station.run()
        counted: Counter[date] = Counter()
        for row in tally(self.station.store).rows():
            counted[datetime.fromisoformat(row["start"]).date()] += row["count"]
        return [(day, self._truth[day], counted[day]) for day in sorted(self._truth)]

    def save(self, report: Path, photo: Path) -> None:
        assert self._last_photo is not None
        store, detector, image = self.station.store, self.station.detector, self._last_photo.image
        report.write_text(html_page(store, tally(store)), "utf-8")
        cv2.imencode(".jpg", annotate(image, detector(image), ["simulated insects"]))[1].tofile(photo)

    def _simulated_now(self) -> float:
        """So that the dashboard's today is the last simulated day."""
        return self._last_photo.time if self._last_photo else time.time()

    def _photos(self) -> Iterator[Frame]:
        start = midnight(datetime.now(self._zone).date() - timedelta(self._days), self._zone)
        for number, photo in enumerate(simulated_trap(start, self._days, _PHOTOS_A_DAY, self._seed), 1):
            self._truth[datetime.fromtimestamp(photo.time, self._zone).date()] += photo.arrivals
            self._last_photo = Frame(f"simulated photo {number}", 0, photo.time, Picture.of(photo.image))
            yield self._last_photo
            self._on_progress(number / (self._days * _PHOTOS_A_DAY))
