"""Stores what the trap counter makes of each photo."""

from __future__ import annotations

import logging
import re
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ..capture.frame import Frame, Gap
from ..core.detections import Detections
from ..core.errors import PestwatchError
from ..counting.trap.card import Facts, Shot
from ..counting.trap.counter import Outcome, TrapCounter
from ..counting.trap.view import View
from ..detect.detector import Result
from ..store.records import Card, Event, Look
from .clock import Repair
from .recorder import Post, Recorder

TRAP_INTERVAL_SECONDS = 600.0

_PHOTO_SECONDS = 6 * 3600.0  # between the whole photos that are kept
_DATE_ONWARDS = re.compile(r"(?:19|20)\d\d[-_.]?[01]\d.*|\d{3,}$")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Seen(Result):
    view: View


class TrapRecorder(Recorder):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        detector, memory = post.detector, self.store.memory(post.owner)
        self._counter = TrapCounter(
            detector.classes, detector.selection.thresholds, self.store.new_id, memory
        )
        self._cards = {card.id: card for card in self.store.records(Card)}
        self._photo_time = self.last_photo_time()
        self._outage = ""

    def detect(self, items: Iterable[Frame | Gap]) -> Generator[Result | Gap, None, None]:
        """Files are read one ahead. A black photo is not given to the model, which may see anything in it."""
        ahead: deque[Future[Result | Gap]] = deque()
        with ThreadPoolExecutor(2, "photo") as pool:
            for item in items:
                ahead.append(pool.submit(self._look, item))
                while len(ahead) > (0 if item.live else 1):
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def take(self, result: Result) -> str:
        assert isinstance(result, _Seen)
        frame, path = result.frame, Path(result.frame.source)
        interval = self.post.camera.interval or TRAP_INTERVAL_SECONDS
        if self._outage and self.time is not None and frame.time - self.time > 1.5 * interval:
            self.batch.records.append(
                Look(self.store.new_id(), self.name, self.time + interval, None, self._outage)
            )
        self._outage, self.time = "", frame.time
        series = "" if frame.live else ascii(path.parent / _DATE_ONWARDS.sub("", path.stem))
        # A live camera's times may be wrong, but they are in order.
        is_unordered = frame.time_doubtful and frame.is_photo
        shot = Shot(result.view, result.detections, frame.time, self.name, series, is_unordered)
        changes = self.store.query("SELECT source, time FROM card_changes")
        outcome = self._counter.update(shot, changes)
        card = outcome.card
        source, number = (card.source, card.id) if card else (self.name, None)
        look = Look(
            self.store.new_id(), source, frame.time, number, outcome.problem, None, frame.time_doubtful
        )
        self.batch.records.append(look)
        if card:
            self._note_card(card, frame)
            self._note_catches(card, outcome, result)
        return outcome.problem

    def interrupt(self, gap: Gap) -> None:
        if gap.live:
            self._outage = gap.reason

    def is_due(self) -> bool:
        return True

    def remember(self) -> None:
        changed = self._counter.changed_memory()
        self.batch.memory.update({(self.post.owner, key): value for key, value in changed.items()})

    def shift_memory(self, repair: Repair) -> None:
        self._counter.shift_times(*repair)

    def _look(self, item: Frame | Gap) -> Result | Gap:
        if isinstance(item, Gap):
            return item
        try:
            view = View.of(item.picture)
        except PestwatchError as error:
            return Gap(item.source, str(error), item.live)
        return _Seen(item, Detections.empty() if view.problem else self.post.detector.detect(item), view)

    def _note_card(self, facts: Facts, frame: Frame) -> None:
        coverage, known = round(facts.coverage, 2), self._cards.get(facts.id)
        saturated = coverage >= self.post.camera.saturated_at or bool(known and known.saturated)
        if known is None:
            name = "" if frame.live else Path(frame.source).name.encode(errors="replace").decode()
            known = Card(facts.id, facts.source, facts.first_time, name, doubtful=frame.time_doubtful)
            self.batch.records.append(known)
            _log.info("%s: a new card%s", facts.source, name and f" in {name}")
        card = self._cards[facts.id] = known._replace(
            time=facts.first_time, coverage=coverage, saturated=saturated
        )
        if card != known:
            self.batch.amendments.append(
                (Card, card.id, {"time": card.time, "coverage": coverage, "saturated": saturated})
            )

    def _note_catches(self, card: Facts, outcome: Outcome, result: Result) -> None:
        frame, found, batch = result.frame, result.detections, self.batch
        batch.amendments += [(Card, number, {"withdrawn": True}) for number in outcome.withdrawn_cards]
        for catch in outcome.catches:
            if catch.detection is None:
                now = {"time": catch.time, "undated": catch.undated, "label": catch.label}
                batch.amendments.append((Event, catch.id, now | {"withdrawn": not catch.counts}))
                continue
            box, score = found.xyxy[catch.detection].tolist(), float(found.score[catch.detection])
            more = {"source": card.source, "card": card.id, "undated": catch.undated}
            self.add_event(
                catch.id, "catch", catch.time, catch.label, score, box, frame.time_doubtful, **more
            )
            self.add_crop(catch.id, frame, box)
        arrivals = sum(catch.detection is not None and catch.time == frame.time for catch in outcome.catches)
        if arrivals and (outcome.is_new_card or abs(frame.time - self._photo_time) >= _PHOTO_SECONDS):
            self.add_photo(frame, {event: found.xyxy[row] for event, row in outcome.in_view.items()})
            self._photo_time = frame.time
        if arrivals and frame.live:
            _log.info("%s: %d new", card.source, arrivals)
