"""What reports read of one source. Most is found by leaps through an index, whatever the store's size."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from .records import COUNTS, LABEL, Card, Kind, Source
from .rows import select

LONGEST_EFFORT_SECONDS = 2 * 86400
"""A recorder closes an effort after a day."""

_EVENTS = f"events INDEXED BY events_to_count WHERE {COUNTS} AND kind = ?1 AND source = ?2"
_OF_SUBJECT = f"{_EVENTS} AND {LABEL} = ?3 AND place = ?4 AND direction = ?5"
_USABLE = "problem = '' AND NOT EXISTS (SELECT 1 FROM cards WHERE id = card AND withdrawn)"
_SURE_ON_CARD = "looks INDEXED BY looks_by_card WHERE card = {} AND problem = '' AND NOT doubtful"
_IN_PERIOD = "time >= CAST(period.key AS INTEGER) AND time < period.value"
# A catch has no dwell, and all else has a date.
_OF_CATCHES = "sum(undated), sum(doubtful), sum(doubtful > undated), 0, 0"
_OF_VISITS = "0, sum(doubtful), sum(doubtful), round(1e6 * sum(dwell_seconds)), count(dwell_seconds)"
_CONTEXT_LOOKS = 200


class Subject(NamedTuple):
    """What is counted."""

    label: str
    place: str = ""
    direction: str = ""


class CardSpan(NamedTuple):
    """The time over which a card's catches are dated."""

    card: int
    start: float
    """When it was hung, or else `first_look`."""
    first_look: float
    last_look: float
    """Usable looks with sure times."""


class Sums(NamedTuple):
    """Whole numbers, by subject, period and field."""

    subjects: list[Subject]
    starts: Floats
    ends: Floats
    table: Indices

    def within(self, starts: Floats, ends: Floats) -> tuple[Indices, Mask]:
        """The table for longer periods, and which of those it covers."""
        first, last = self.starts.searchsorted(starts), self.ends.searchsorted(ends, "right")
        running = np.pad(self.table.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        seconds = np.append(0, (self.ends - self.starts).cumsum())
        return running[:, last] - running[:, first], seconds[last] - seconds[first] == ends - starts


KnownSums = dict[tuple[str, Kind], Sums]
"""The first that were taken of each source, so that a report's weeks need not scan its days again."""


def sources_in(database: sqlite3.Connection, name: str | None = None) -> list[Source]:
    """Each as it was last counted, in order of name."""
    found = select(database, Source, "?1 IS NULL OR source = ?1 ORDER BY source, id", name)
    return list({source.source: source for source in found}.values())


def active_weeks(database: sqlite3.Connection, source: str) -> Iterator[float]:
    """Times such that every record of the source lies within a week after one of them."""
    sql = """SELECT min(time) FROM (
        SELECT min(time) AS time FROM looks WHERE source = ?1 AND time >= ?2 UNION ALL
        SELECT min(time) FROM efforts WHERE source = ?1 AND time >= ?2)"""
    time = -np.inf
    while (time := database.execute(sql, (source, time)).fetchone()[0]) is not None:
        yield time
        time += 7 * 86400


def weeks_with_insects(database: sqlite3.Connection) -> Iterator[float]:
    """Likewise, for the catches and visits of all sources."""
    sql, time = "SELECT min(time) FROM events WHERE visit IS NULL AND time >= ?", -np.inf
    while (time := database.execute(sql, (time,)).fetchone()[0]) is not None:
        yield time
        time += 7 * 86400


class SourceFigures:
    """Periods are given as arrays of starts and ends, in whole seconds. It lasts for one transaction."""

    def __init__(self, database: sqlite3.Connection, source: Source, known: KnownSums | None = None) -> None:
        self._known = known
        self.source, self._database, self._name = source, database, source.source
        self._subjects: dict[Kind, list[Subject]] = {}
        self._card_spans: tuple[float, list[CardSpan]] = np.inf, []

    def subjects(self, kind: Kind) -> list[Subject]:
        """Every class, place and direction that has ever been counted."""
        if kind not in self._subjects:
            self._subjects[kind] = list(self._leap_through_subjects(kind))
        return self._subjects[kind]

    def sums(self, kind: Kind, starts: Floats, ends: Floats) -> dict[Subject, Floats]:
        """Rows, with a column for each period: the events; those undated; those doubtful; those dated by a
        doubtful time; the seconds of dwell; and the events that have a dwell.

        It takes one short scan of the index for each period: nothing is sorted, and no event reaches Python.
        The sums come as whole numbers, dwell in microseconds, which SQLite prints faster than fractions.
        """
        sql = f"""
            SELECT group_concat((
                SELECT printf('%d,%d,%d,%d,%d,%d', count(*), {_OF_CATCHES if kind == "catch" else _OF_VISITS})
                FROM {_OF_SUBJECT} AND {_IN_PERIOD}
            )) FROM json_each(?6) AS period"""
        if not (subjects := self.subjects(kind)):
            return {}
        table, is_known = np.zeros((len(subjects), len(starts), 6), np.int64), np.zeros(len(starts), bool)
        if self._known and (known := self._known.get((self._name, kind))) and known.subjects == subjects:
            table, is_known = known.within(starts, ends)
        if not is_known.all():
            periods = _as_json(starts[~is_known], ends[~is_known])
            text = ",".join(
                self._rows(sql, kind, self._name, *subject, periods)[0][0] for subject in subjects
            )
            table[:, ~is_known] = np.fromstring(text, np.int64, sep=",").reshape(len(subjects), -1, 6)
        if self._known is not None:
            self._known.setdefault((self._name, kind), Sums(subjects, starts, ends, table))
        return dict(zip(subjects, (table / (1, 1, 1, 1, 1e6, 1)).transpose(0, 2, 1), strict=True))

    def catch_intervals(self, label: str, after: float, until: float = np.inf) -> Floats:
        """A row for each that ends in a span: its start and end, its sure catches, and the doubtful."""
        sql = f"""
            SELECT coalesce(since, time), time, count(*) - total(doubtful), total(doubtful) FROM {_OF_SUBJECT}
            AND time > ?6 AND time <= ?7 AND NOT undated GROUP BY time, since"""
        return self._array(sql, "catch", self._name, label, "", "", after, until)

    def card_spans(self, start: float) -> list[CardSpan]:
        """Of the cards that were seen from that time on."""
        if start < self._card_spans[0]:
            looks = _SURE_ON_CARD.format("cards.id")
            sql = f"""
                SELECT id, hung, (SELECT min(time) FROM {looks}), (SELECT max(time) FROM {looks}) FROM cards
                WHERE id IN (SELECT card FROM cards_seen WHERE source = ?1 AND until >= ?2)
                AND +source = ?1 AND NOT withdrawn AND EXISTS (SELECT 1 FROM {looks} AND time >= ?2)"""
            self._card_spans = (
                start,
                [
                    CardSpan(card, first if hung is None else min(hung, first), first, last)
                    for card, hung, first, last in self._rows(sql, self._name, start)
                ],
            )
        return [span for span in self._card_spans[1] if span.last_look >= start]

    def dated_until(self, span: CardSpan, times: set[float]) -> dict[float, float]:
        """How far the card's catches were known just before each time."""
        known = {time: span.start if time <= span.first_look else span.last_look for time in times}
        if within := [time for time in times if span.first_look < time <= span.last_look]:
            before = f"SELECT max(time) FROM {_SURE_ON_CARD.format('?1')} AND time < value"
            known.update(self._rows(f"SELECT value, ({before}) FROM json_each(?2)", span.card, str(within)))
        return known

    def sight(self, starts: Floats, ends: Floats) -> tuple[Mask, Mask]:
        """Which periods have a usable look, and which a truncated one."""
        if not self._rows("SELECT 1 FROM looks WHERE source = ? LIMIT 1", self._name):
            return np.zeros(len(starts), bool), np.zeros(len(starts), bool)
        sql = f"""SELECT
            EXISTS (SELECT 1 FROM looks WHERE source = ?1 AND {_IN_PERIOD} AND {_USABLE}),
            EXISTS (SELECT 1 FROM looks INDEXED BY looks_truncated
                    WHERE source = ?1 AND {_IN_PERIOD} AND truncated AND {_USABLE})
            FROM json_each(?2) AS period"""
        looked, truncated = self._array(sql, self._name, _as_json(starts, ends)).T > 0
        return looked, truncated

    def efforts(self, start: float, end: float) -> Floats:
        """A row for each that touches the span: its start and end, and if it is doubtful, and truncated."""
        sql = """
            SELECT time, time + min(max(seconds, 0), ?4) AS stop, doubtful, truncated FROM efforts
            WHERE source = ?1 AND time >= ?2 - ?4 AND time < ?3 AND stop >= ?2"""
        return self._array(sql, self._name, start, end, LONGEST_EFFORT_SECONDS)

    def looks(self, start: float, end: float) -> Floats:
        """Time, card and usability of the surely dated looks in a span, and of some on either side."""
        beyond = (
            f"coalesce((SELECT time FROM looks WHERE source = ?1 AND time {{}} AND {_USABLE} "
            f"ORDER BY time {{}} LIMIT 1 OFFSET {_CONTEXT_LOOKS}), {{}})"
        )
        first, last = beyond.format("< ?2", "DESC", "-1e18"), beyond.format(">= ?3", "", "1e18")
        sql = f"""
            SELECT time, coalesce(card, 0), {_USABLE} FROM looks
            WHERE source = ?1 AND time BETWEEN {first} AND {last} AND NOT doubtful ORDER BY time"""
        return self._array(sql, self._name, start, end)

    def hanging_times(self) -> Floats:
        """A row for each card that is known to have been hung: when, and its id."""
        sql = "SELECT hung, id FROM cards WHERE source = ? AND hung IS NOT NULL AND NOT withdrawn"
        return self._array(sql, self._name)

    def samples(self, start: float, end: float) -> list[tuple[float, str]]:
        """The time and `Look.counts` of each sample of what was present."""
        sql = "SELECT time, counts FROM looks WHERE source = ? AND time >= ? AND time < ? AND counts NOTNULL"
        return self._rows(sql, self._name, start, end)

    def last_seen(self, until: float, surely: bool = False) -> float | None:
        """The latest usable observation up to that time. `surely` passes over doubtful looks."""
        sql = f"""SELECT
            (SELECT time FROM looks WHERE source = ?1 AND time <= ?2 AND {_USABLE} AND NOT (doubtful AND ?3)
             ORDER BY time DESC LIMIT 1),
            (SELECT min(time + max(seconds, 0), ?2) FROM efforts WHERE source = ?1 AND time <= ?2
             ORDER BY time DESC LIMIT 1)"""
        (times,) = self._rows(sql, self._name, until, surely)
        return max((time for time in times if time is not None), default=None)

    def latest_looks(self, until: float, limit: int, apart_seconds: float) -> list[float]:
        """Their times, newest first, usable or not. Each is more than so long before the one before it."""
        before = "SELECT max(time) FROM looks WHERE source = ?1 AND time < {} AND NOT doubtful"
        sql = f"""
            WITH RECURSIVE found(at) AS (
                SELECT ({before.format("?2")}) UNION ALL
                SELECT ({before.format("at - ?4")}) FROM found WHERE at IS NOT NULL LIMIT ?3
            ) SELECT at FROM found WHERE at IS NOT NULL"""
        return [time for (time,) in self._rows(sql, self._name, until, limit, apart_seconds)]

    def doubtful_looks(self, after: float, future: float) -> int:
        """How many are doubtful since one time, or dated after another."""
        sql = """SELECT
            (SELECT count(*) FROM looks INDEXED BY looks_doubtful
             WHERE source = ?1 AND time > ?2 AND time <= ?3 AND doubtful) +
            (SELECT count(*) FROM looks WHERE source = ?1 AND time > ?3)"""
        return int(self._rows(sql, self._name, after, future)[0][0])

    def card_at(self, time: float) -> Card | None:
        """The last that had been seen by then."""
        latest = f"""id = (
            SELECT card FROM looks WHERE source = ? AND time <= ? AND card AND {_USABLE}
            ORDER BY time DESC LIMIT 1)"""
        return next(iter(select(self._database, Card, latest, self._name, time)), None)

    def card_changed_after(self, time: float) -> bool:
        """Whether the user has said so."""
        sql = "SELECT 1 FROM statements WHERE source = ? AND kind = 'card changed' AND at > ? AND NOT undone"
        return bool(self._rows(sql, self._name, time))

    def catches_on(self, card: Card, until: float) -> list[tuple[str, int, int]]:
        """Each class, with its total by that time, and how many of those are undated."""
        sql = f"""
            SELECT {LABEL}, count(*), sum(undated) FROM events INDEXED BY events_by_card
            WHERE card = ? AND time <= ? AND {COUNTS} GROUP BY 1"""
        return self._rows(sql, card.id, until)

    def _leap_through_subjects(self, kind: Kind) -> Iterator[Subject]:
        first = f"SELECT {LABEL}, place, direction FROM {_EVENTS} {{}} ORDER BY 1, 2, 3 LIMIT 1"
        # SQLite cannot leap on a row value that holds an expression, so the class has a step of its own.
        next_place = first.format(f"AND {LABEL} = ?3 AND (place, direction) >= (?4, ?5 || char(1))")
        next_label = first.format(f"AND {LABEL} > ?3")
        found = self._rows(first.format(""), kind, self._name)
        while found:
            yield (subject := Subject(*found[0]))
            found = self._rows(next_place, kind, self._name, *subject) if subject.place else []
            found = found or self._rows(next_label, kind, self._name, subject.label)

    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        return self._database.execute(sql, parameters).fetchall()

    def _array(self, sql: str, *parameters: object) -> Floats:
        rows = self._database.execute(sql, parameters)
        return np.array(rows.fetchall(), float).reshape(-1, len(rows.description))


def _as_json(starts: Floats, ends: Floats) -> str:
    return json.dumps(dict(zip(starts.astype(int).tolist(), ends.astype(int).tolist(), strict=True)))
