"""Keeps a trap's cards, looks and catches equal to what its counter concludes from the evidence."""

import json
import math
import os
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import tzinfo
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..capture.frame import Frame
from ..core.arrays import Boxes
from ..core.errors import PestwatchError
from ..counting import trap
from .archive import StoredArchive
from .catches import CatchWriter, event_of
from .crops import crop_jpeg
from .photos import as_jpeg, stored_frame
from .records import SATURATED_AT, Card, Event, Look, Photo, Receipt
from .rows import amend, by_id, note, put_if_changed, remember, select
from .store import Store

_COPY_SECONDS = 6 * 3600.0  # between the copies that are kept of photos that have files of their own
_COUNTERS = 6  # in memory, at 10 MB or more each; any other trap's is read from the store for its next photo
_WRITER = "writer"
_SUMMARISED = "source = ? AND card = ? AND id NOT IN (SELECT photo FROM observations)"


class NewPhoto(NamedTuple):
    observation: trap.Observation
    frame: Frame | None
    """None if its pixels have been let go of."""


class Outcome(NamedTuple):
    """What one update did."""

    revised_from: float | None
    """The earliest time at which older conclusions changed."""
    new_cards: list[Card]
    new_catches: list[Event]
    problem: str = ""
    """Why the last of the new photos shows no card."""


class _AtHand(NamedTuple):
    counter: trap.TrapCounter
    statements: list[trap.Statement]
    zone: tzinfo
    signature: bytes
    """Of its last write."""


_at_hand: WeakKeyDictionary[Store, dict[str, _AtHand]] = WeakKeyDictionary()
"""By trap, the latest last. It changes only inside a transaction."""


class TrapKeeper:
    """Several may serve one trap, in any processes: each notices when another has written."""

    def __init__(self, store: Store, source: str, zone: tzinfo) -> None:
        self._store, self._source, self._zone = store, source, zone
        self._at_hand = _at_hand.setdefault(store, {})
        self._copied_at = -math.inf

    def is_late(self, observation: trap.Observation) -> bool:
        """Whether it needs a replay, which is then best shared with the photos after it."""
        kept = self._at_hand.get(self._source)
        return bool(kept and kept.counter.is_late(observation))

    def recognises(self, observation: trap.Observation) -> bool:
        with self._store.reading() as database:
            archive = StoredArchive(database, self._source)
            counter = trap.TrapCounter(archive, archive.statements(), zone=self._zone)
            counter.add()
            return counter.recognises(observation)

    def update(self, database: sqlite3.Connection, photos: Mapping[int, NewPhoto] = {}) -> Outcome:
        """Takes in new statements and `photos`, whose receipts, observations and looks are stored already."""
        archive = StoredArchive(database, self._source)
        counter, changes = self._count(archive, [photo.observation for photo in photos.values()])
        revised = self._retime_unusable(archive) + self._write_looks(archive, changes.placements, photos)
        new_cards = [card for update in changes.cards if (card := self._write_card(database, update))]
        catches = CatchWriter(archive, counter, self._store.new_id)
        catches.write(changes)
        for update in changes.cards:
            is_new = any(card.id == update.card.key for card in new_cards)
            self._keep_photos(archive, catches, update, photos, is_new)
        self._cut_crops(catches.added, photos)
        revised += [event.time for event in catches.changed if event.photo not in photos]
        last = max(photos, default=0)
        problems = [each.problem for each in changes.placements if each.observation == last]
        return Outcome(min(revised, default=None), new_cards, catches.added, "".join(problems))

    def events_at(self, database: sqlite3.Connection, photo: int, xyxy: Boxes) -> list[int]:
        """After an update, the catch at each of these boxes, or 0."""
        counter = self._at_hand[self._source].counter
        return [event_of(database, key) if key else 0 for key in counter.catches_at(photo, xyxy)]

    def start_afresh(self, database: sqlite3.Connection) -> None:
        """After observations have been changed."""
        self._at_hand.pop(self._source, None)
        self.update(database)

    def _count(
        self, archive: StoredArchive, observations: list[trap.Observation]
    ) -> tuple[trap.TrapCounter, trap.Changes]:
        statements, kept = archive.statements(), self._at_hand.pop(self._source, None)
        if kept and kept[1:] == (statements, self._zone, archive.cached(_WRITER)):
            counter, changes = kept.counter, kept.counter.add(*observations)
        else:
            counter = trap.TrapCounter(archive, statements, zone=self._zone)
            changes = counter.add()
        # If this transaction fails, the stored signature will differ, and the counter start afresh.
        self._at_hand[self._source] = kept = _AtHand(counter, statements, self._zone, os.urandom(8))
        for oldest in list(self._at_hand)[:-_COUNTERS]:
            del self._at_hand[oldest]
        cache = {**changes.cache, _WRITER: kept.signature}
        remember(archive.database, {(archive.owner, key): value for key, value in cache.items()})
        return counter, changes

    def _write_looks(
        self, archive: StoredArchive, placements: list[trap.Placement], photos: Mapping[int, NewPhoto]
    ) -> list[float]:
        """Returns the times that changed for older photos."""
        database, stated, revised = archive.database, archive.stated_times(), []
        for number, card, time, overruled, problem in placements:
            (receipt,) = select(database, Receipt, "id = ?", number)
            doubtful = overruled or (receipt.doubtful and number not in stated)
            for look in select(database, Look, "id = ?", number):
                placed = look._replace(card=card, time=time, doubtful=doubtful, problem=problem)
                if put_if_changed(database, placed, look) and number not in photos:
                    revised += [time, look.time]
                    database.execute("UPDATE photos SET time = ? WHERE id = ?", (time, number))
                # A photo that comes late may now be the first of a summary's card, and give it its key.
                if card and look.card not in (None, card) and archive.observation(number).past:
                    for summarised in select(database, Look, _SUMMARISED, self._source, look.card):
                        amend(database, Look, summarised.id, card=card)
        return revised

    def _retime_unusable(self, archive: StoredArchive) -> list[float]:
        """The counter never sees a dark photo, whose time can be corrected all the same."""
        database, corrected, revised = archive.database, archive.corrected_times(), []
        condition = """id IN (SELECT photo FROM statements WHERE source = ? AND kind = 'photo time')
            AND id NOT IN (SELECT photo FROM observations)"""
        for receipt in select(database, Receipt, condition, self._source):
            (look,) = select(database, Look, "id = ?", receipt.id)
            time = corrected.get(receipt.id, receipt.time)
            if put_if_changed(database, look._replace(time=time), look):
                revised += [time, look.time]
        return revised

    def _write_card(self, database: sqlite3.Connection, update: trap.CardUpdate) -> Card | None:
        """Returns it if it is new."""
        found = update.card
        known = by_id(database, Card, found.key)
        card = known or Card(found.key, self._source, found.first_seen)
        for first in select(database, Look, "id = ?", found.key):
            card = card._replace(label=first.file, doubtful=first.doubtful)
        coverage = round(found.coverage, 2)
        is_full = coverage >= note(database, "camera", {}, self._source).get("saturated_at", SATURATED_AT)
        card = card._replace(
            time=found.first_seen,
            hung=found.hung,
            coverage=coverage,
            saturated=is_full or (card.saturated and not update.whole),
            withdrawn=False,
        )
        put_if_changed(database, card, known)
        return None if known else card

    def _keep_photos(
        self,
        archive: StoredArchive,
        catches: CatchWriter,
        update: trap.CardUpdate,
        photos: Mapping[int, NewPhoto],
        is_new_card: bool,
    ) -> None:
        """A photo can be reviewed if it shows a new card or a new catch."""
        database, card = archive.database, update.card
        if update.whole:
            catches.renumber_photos(card.key)
        is_news = is_new_card or any(event.card == card.key for event in catches.added)
        if not (is_news or select(database, Photo, "id = ?", card.newest)):
            return
        (receipt,) = select(database, Receipt, "id = ?", card.newest)
        new = photos.get(card.newest)
        size = (new.observation if new else archive.observation(card.newest)).size
        boxes = [
            [event_of(database, key), *(round(edge, 1) for edge in box)]
            for key, box in update.in_view.items()
        ]
        photo = Photo(card.newest, self._source, card.last_seen, *size, json.dumps(boxes))
        put_if_changed(database, photo, by_id(database, Photo, card.newest))
        is_due = is_new_card or not receipt.path or abs(card.last_seen - self._copied_at) >= _COPY_SECONDS
        if new and new.frame and is_due:
            self._store.pictures.add("photos", {card.newest: as_jpeg(new.frame.image)})
            self._copied_at = card.last_seen

    def _cut_crops(self, events: list[Event], photos: Mapping[int, NewPhoto]) -> None:
        """Before the commit, so that a kill leaves no count without its crop."""
        by_photo = defaultdict(list)
        for event in events:
            by_photo[event.photo or 0].append(event)
        for number, on_it in by_photo.items():
            frame = photos[number].frame if number in photos else None
            if frame := frame or stored_frame(self._store, number):
                with suppress(PestwatchError):
                    self._store.pictures.add("crops", {each.id: crop_jpeg(frame, each.box) for each in on_it})
