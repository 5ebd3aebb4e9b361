"""A simulated nursery's traps, counted by the real station and the real model, beside the truth."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..capture.frame import Frame, Picture
from ..core.errors import PestwatchError
from ..detect.detector import Detector
from ..output.drawing import annotate
from ..reports.page import html_page
from ..reports.periods import DAY
from ..reports.refresh import refresh
from ..reports.tally import tally
from ..reports.thresholds import Threshold, add_threshold
from ..station.settings import Camera
from ..station.station import Station
from ..station.turns import Turns
from ..store import review
from ..store.learning import Learner
from ..store.records import Statement
from ..store.statements import state
from ..store.store import Store
from .settings import Settings
from .simulation import SimulatedCard

NAME = "Demo (simulated insects)"


class _Pest(NamedTuple):
    name: str
    lengths: tuple[float, float]
    """The least and the most, in pixels."""


class _Trap(NamedTuple):
    name: str
    days_between_photos: int
    rates: tuple[tuple[float, ...], ...]
    """Of each pest, the insects a day at evenly spaced times up to now."""


_PESTS = _Pest("fungus gnat", (30, 38)), _Pest("shore fly", (58, 70))
_EXAMPLES = 20
_SPRAYED = "Seedlings"
_TRAPS = (
    _Trap("Cuttings", 1, ((1, 2, 3, 9, 12), (0.5, 1))),
    _Trap(_SPRAYED, 1, ((3, 6, 8, 1, 1), (0.5, 0.5))),
    _Trap("Herbs", 2, ((0.5, 1), (1, 2))),
    _Trap("Door", 7, ((1, 1.5), (0.3, 0.3))),
)
_THRESHOLD = Threshold.model_validate({"class": _PESTS[0].name, "per_day": 5, "window": "7d"})


class Demo:
    """The days up to now. `station` is to be entered, and closed, by the caller."""

    def __init__(self, store: Path, detector: Detector, days: int, seed: int) -> None:
        self._days, self._seed, self._now = days, seed, time.time()
        self._truth: Counter[str] = Counter()
        self._last_photos: dict[str, Frame] = {}
        self._photos_taken, self._turns = 0, Turns(lambda: 1)
        self._on_progress: Callable[[float], None] = lambda share: None
        _remove_earlier_demo(store)
        cameras = tuple(
            Camera(name=trap.name, source=f"simulated {trap.name}", count="trap") for trap in _TRAPS
        )
        settings = Settings(name=NAME, store=store, cameras=cameras)
        self.station = Station(settings, detector, {trap.name: self._in_turn(trap) for trap in _TRAPS})

    def run(self, on_progress: Callable[[float], None]) -> list[tuple[str, int, int]]:
        """Each trap, with the insects that really arrived and the catches counted."""
        self._on_progress, store = on_progress, self.station.store
        self.station.run()
        self._name_the_catches()
        sprayed = self._now - self._days * DAY / 2
        state(
            store, Statement(kind="spray", source=_SPRAYED, at=sprayed, text="Bacillus thuringiensis drench")
        )
        add_threshold(store, _THRESHOLD)
        refresh(store)
        counted: Counter[str] = Counter()
        for row in tally(store).rows():
            counted[row["source"]] += row["count"]
        return [(trap.name, self._truth[trap.name], counted[trap.name]) for trap in _TRAPS]

    def save(self, report: Path, photo: Path) -> None:
        store, detector, image = (
            self.station.store,
            self.station.detector,
            self._last_photos[_TRAPS[0].name].image,
        )
        report.write_text(html_page(store, tally(store), NAME), "utf-8")
        cv2.imencode(".jpg", annotate(image, detector(image), ["simulated insects"]))[1].tofile(photo)

    def _name_the_catches(self) -> None:
        """A few of each, as a user would in Review, and the rest are learnt. The model says only "insect"."""
        store = self.station.store
        by_pest: dict[str, list[int]] = {}
        for event, _, _ in review.gallery(store, limit=-1):
            side = max(event.x1 - event.x0, event.y1 - event.y0)
            pest = min(_PESTS, key=lambda pest: abs(np.log(side / np.mean(pest.lengths))))
            by_pest.setdefault(pest.name, []).append(event.id)
        for name, catches in by_pest.items():
            review.correct(store, catches[-_EXAMPLES:], "relabelled", name)
        Learner(store).catch_up()

    def _days_ago(self, trap: _Trap) -> list[int]:
        """Of each photo. The first is of the clean card."""
        return [self._days, *range(0, self._days, trap.days_between_photos)[::-1]]

    def _in_turn(self, trap: _Trap) -> Iterator[Frame]:
        with self._turns.take():
            yield from self._photos(trap)

    def _photos(self, trap: _Trap) -> Iterator[Frame]:
        """With changing light, and a camera that is knocked half way."""
        rng = np.random.default_rng([self._seed, _TRAPS.index(trap)])
        card, days_ago = SimulatedCard((1280, 960), rng), self._days_ago(trap)
        for before, ago in zip([self._days, *days_ago], days_ago, strict=False):
            for pest, rates in zip(_PESTS, trap.rates, strict=True):
                rate = np.interp(1 - ago / self._days, np.linspace(0, 1, len(rates)), rates)
                lengths = rng.uniform(*pest.lengths, rng.poisson(rate * (before - ago)))
                self._truth[trap.name] += sum(map(card.catch, lengths.tolist()))
            image = card.photograph(rng.uniform(0.75, 1.05), (7, -5) if ago < self._days / 2 else (0, 0))
            frame = Frame(f"simulated photo {self._days - ago}", 0, self._now - ago * DAY, Picture.of(image))
            self._last_photos[trap.name] = frame
            yield frame
            self._photos_taken += 1
            self._on_progress(self._photos_taken / sum(len(self._days_ago(each)) for each in _TRAPS))


def _remove_earlier_demo(folder: Path) -> None:
    if not folder.exists():
        return
    with Store(folder) as store:
        if store.note("name") != NAME:
            raise PestwatchError(f"{folder} holds real counts; give the demo another --out")
        with store.counting():  # not from under a demo that is still open
            pass
    shutil.rmtree(folder)
