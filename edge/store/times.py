"""A source's place in time, and moving it when the clock is put right."""

import sqlite3
from typing import Any, NamedTuple

from .records import Alert, Card, Effort, Event, Look
from .rows import amend, select
from .statements import ask_for_replay
from .store import Store

_TIMES: dict[Any, tuple[str, ...]] = {
    Card: ("hung",),
    Look: (),
    Effort: (),
    Event: ("since",),
    Alert: ("ended",),
}
# By the camera's own clock: a trap's look has the time at which the counter placed it.
_OBSERVED = """SELECT {} FROM (
    SELECT time + clock_error AS time, 0 AS seconds, doubtful
        FROM receipts WHERE source = ?1 AND origin = 'clock'
    UNION ALL SELECT time, 0, doubtful FROM looks WHERE source = ?1 AND id NOT IN (SELECT id FROM receipts)
    UNION ALL SELECT time, seconds, doubtful FROM efforts WHERE source = ?1) WHERE {}"""


class Repair(NamedTuple):
    """Every time from `start` on was wrong by `seconds`."""

    start: float
    seconds: float


class Future(NamedTuple):
    """A source's records that lie after some moment."""

    start: float
    floor: float | None
    """The last time before them."""
    is_doubtful: bool
    """Some of them are."""


def last_time(store: Store, source: str) -> float | None:
    time: float | None = store.query(_OBSERVED.format("max(time + seconds)", "1"), (source,))[0][0]
    return time


def future_of(store: Store, source: str, now: float) -> Future | None:
    ((start, doubtful),) = store.query(
        _OBSERVED.format("min(time), max(doubtful)", "time > ?2"), (source, now)
    )
    ((floor,),) = store.query(_OBSERVED.format("max(time + seconds)", "time <= ?2"), (source, now))
    return None if start is None else Future(start, floor, bool(doubtful))


def repair_times(database: sqlite3.Connection, source: str, repair: Repair) -> None:
    later = "source = ?1 AND time >= ?2"
    for kind, others in _TIMES.items():
        for record in select(database, kind, later, source, repair.start):
            times = {name: getattr(record, name) for name in ("time", *others)}
            moved = {name: at + repair.seconds for name, at in times.items() if at and at >= repair.start}
            amend(database, kind, record[0], doubtful=True, **moved)
    for update in (
        f"UPDATE photos SET time = time + ?3 WHERE {later}",
        "UPDATE receipts SET clock_error = clock_error + ?3, doubtful = 1 "
        "WHERE source = ?1 AND time + clock_error >= ?2",
    ):
        database.execute(update, (source, *repair))
    ask_for_replay(database, source, repair.start + min(repair.seconds, 0))
