"""Writes a trap counter's catches as events. Through any replay, an insect keeps its id, crop and verdict."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial

from ..counting import trap
from .archive import StoredArchive
from .records import Card, Event, Photo
from .rows import amend, by_id, put_if_changed, select
from .statements import judge


class CatchWriter:
    """For one transaction."""

    def __init__(self, archive: StoredArchive, counter: trap.TrapCounter, new_id: Callable[[], int]) -> None:
        self._database, self._source = archive.database, archive.source
        self._counter, self._new_id = counter, new_id
        self._model_of = cache(lambda photo: archive.observation(photo).model)
        self._is_doubtful = cache(partial(_has_doubtful_look, archive))
        self.added: list[Event] = []
        self.changed: list[Event] = []
        """As they were and as they are, new ones included."""

    def write(self, changes: trap.Changes) -> None:
        catches = {catch.key: catch for update in changes.cards for catch in update.catches}
        events = {key: catch.inherited or event_of(self._database, key) for key, catch in catches.items()}
        replayed = [update.card.key for update in changes.cards if update.whole] + self._drop_cards(changes)
        of_those = "card IN (SELECT value FROM json_each(?)) AND same_as IS NOT id ORDER BY withdrawn, id"
        matched = set(events.values())
        before = select(self._database, Event, of_those, json.dumps(replayed)) if replayed else []
        unmatched = [event for event in before if event.id not in matched]
        for event, key in self._by_place(unmatched):
            if key in events and not events[key]:
                events[key] = event.id
                self._database.execute("DELETE FROM catch_keys WHERE event = ?", (event.id,))
            else:
                twin = key and (events.get(key) or event_of(self._database, key))
                self._put(
                    event._replace(withdrawn=True, same_as=twin if twin and twin != event.id else None), event
                )
        for key, catch in catches.items():
            self._write_catch(catch, events[key])
        for key in (key for update in changes.cards for key in update.withdrawn if key not in catches):
            for event in select(self._database, Event, "id = ?", event_of(self._database, key)):
                self._put(event._replace(withdrawn=True), event)

    def renumber_photos(self, card: int) -> None:
        """After a replay, a box on a kept photo may be another catch, and an insect may have been added."""
        observed = "id IN (SELECT id FROM looks WHERE card = ?) AND id IN (SELECT photo FROM observations)"
        for photo in select(self._database, Photo, observed, card):
            boxes = [tuple(box) for _, *box in json.loads(photo.boxes)]
            keys = self._counter.catches_at(photo.id, boxes)
            by_event = {
                event_of(self._database, key): box for key, box in zip(keys, boxes, strict=True) if key
            }
            first_seen = select(
                self._database, Event, "card = ? AND photo = ? AND NOT withdrawn", card, photo.id
            )
            by_event |= {event.id: event.box for event in first_seen}
            rows = json.dumps([[event, *box] for event, box in by_event.items()])
            put_if_changed(self._database, photo._replace(boxes=rows), photo)

    def _drop_cards(self, changes: trap.Changes) -> list[int]:
        """Cards of version 1 that had been closed have no receipt, and stay."""
        counted = "source = ? AND NOT withdrawn AND id IN (SELECT id FROM receipts)"
        gone = [
            card.id
            for card in select(self._database, Card, counted, self._source)
            if card.id not in changes.standing
        ]
        for number in gone:
            amend(self._database, Card, number, withdrawn=True)
        return gone

    def _by_place(self, events: list[Event]) -> list[tuple[Event, trap.CatchKey | None]]:
        """Each with the catch that now lies where its box does."""
        by_photo = defaultdict(list)
        for event in events:
            by_photo[event.photo].append(event)
        keys: dict[int, trap.CatchKey | None] = {}
        for photo, on_it in by_photo.items():
            if photo is not None:
                found = self._counter.catches_at(photo, [event.box for event in on_it])
                keys.update(zip((event.id for event in on_it), found, strict=True))
        return [(event, keys.get(event.id)) for event in events]

    def _write_catch(self, catch: trap.Catch, number: int) -> None:
        known = by_id(self._database, Event, number)
        event = known or Event(self._new_id(), self._source, "catch", 0, "", 0, 0, 0, 0, 0, "")
        event = event._replace(card=catch.card, label=catch.label, withdrawn=False, same_as=None)
        if not (known and catch.inherited):
            x0, y0, x1, y1 = (round(float(edge), 1) for edge in catch.box)
            event = event._replace(
                time=catch.time,
                since=catch.since,
                undated=catch.undated,
                doubtful=self._is_doubtful(catch.time, False) or self._is_doubtful(catch.since, True),
                score=round(catch.score, 4),
                photo=catch.observation,
                model=self._model_of(catch.observation),
                x0=x0, y0=y0, x1=x1, y1=y1,
            )  # fmt: skip
        self._database.execute("INSERT OR REPLACE INTO catch_keys VALUES (?, ?, ?)", (*catch.key, event.id))
        self._put(event, known)
        if not known:
            self.added.append(event)

    def _put(self, event: Event, known: Event | None) -> None:
        if put_if_changed(self._database, event, known):
            self.changed += [event, known or event]
            if known and known.same_as != event.same_as:  # what was said of either holds for both
                for number in filter(None, (known.same_as, event.same_as)):
                    judge(self._database, number)


def event_of(database: sqlite3.Connection, key: trap.CatchKey) -> int:
    """0 if it has none."""
    row = database.execute('SELECT event FROM catch_keys WHERE photo = ? AND "row" = ?', key).fetchone()
    return int(row[0]) if row else 0


def _has_doubtful_look(archive: StoredArchive, time: float | None, unless_repaired: bool) -> bool:
    doubts = """SELECT min(looks.doubtful AND NOT (?3 AND coalesce(clock_error, 0)))
        FROM looks LEFT JOIN receipts USING (id) WHERE looks.source = ?1 AND looks.time = ?2 AND card"""
    return bool(archive.database.execute(doubts, (archive.source, time, unless_repaired)).fetchone()[0])
