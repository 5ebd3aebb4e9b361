"""How long a source really looked, period by period."""

import sqlite3
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Mask
from .periods import DAY, HOUR

_SPREAD_UP_TO = 36 * HOUR  # a longer wait between photos goes whole to the period of the photo that ends it
_USUAL_TIMES = 2.5  # a wait this many times the usual is an outage
_NEIGHBOURS = 4  # waits on either side that say what is usual
_LONGEST_WAIT = 31 * DAY


@dataclass(frozen=True)
class Observation:
    """Arrays with a value for each period."""

    looked: Mask
    """False is a gap."""
    seconds: Floats
    """Observed."""
    exposure_seconds: Floats
    """Behind the period's count. A card goes on catching while its camera is blind."""


def observation(database: sqlite3.Connection, source: str, starts: Floats, ends: Floats) -> Observation:
    efforts = _array(
        database,
        "SELECT time, time + seconds FROM efforts WHERE source = ? AND time < ? AND time + seconds >= ? "
        "AND time >= ?",
        (source, ends[-1], starts[0], starts[0] - 2 * DAY),  # an effort is closed after a day
    )
    watched = _time_within(efforts, starts, ends)
    looks = _looks(database, source, starts[0], ends[-1])
    time, card, usable = looks[:, 0], looks[:, 1], looks[:, 2] > 0
    waits, seen = _waits(time[usable], card[usable], time[~usable])
    length = waits[:, 1] - waits[:, 0]
    spread = seen & (length <= _SPREAD_UP_TO)
    seconds = watched + _time_within(_without_overlap(waits[spread]), starts, ends)
    seconds += sum_within(waits[:, 1], length * (seen & ~spread), starts, ends)
    looked = (seconds > 0) | (sum_within(time, usable * 1.0, starts, ends) > 0)
    return Observation(looked, seconds, watched + sum_within(waits[:, 1], length, starts, ends))


def sum_within(times: Floats, amounts: Floats, starts: Floats, ends: Floats) -> Floats:
    """The sum of the amounts whose times fall in each period."""
    period = np.searchsorted(starts, times, "right") - 1
    inside = (period >= 0) & (times < ends[period])
    return np.bincount(period[inside], amounts[inside], len(starts)).astype(float)


def _looks(database: sqlite3.Connection, source: str, start: float, end: float) -> Floats:
    """Time, card and usability of the looks in a span, and of enough around it to judge its ends."""
    usable = "problem = '' AND coalesce(card, 0) NOT IN (SELECT id FROM cards WHERE withdrawn)"
    beyond = (
        f"coalesce((SELECT time FROM looks WHERE source = ?1 AND time {{}} AND {usable} "
        f"ORDER BY time {{}} LIMIT 1 OFFSET 200), {{}})"
    )
    first, last = beyond.format("< ?2", "DESC", "-1e18"), beyond.format(">= ?3", "", "1e18")
    sql = (
        f"SELECT time, coalesce(card, 0), {usable} FROM looks "
        f"WHERE source = ?1 AND time BETWEEN {first} AND {last} ORDER BY time"
    )
    return _array(database, sql, (source, start, end))


def _waits(time: Floats, card: Floats, blind_times: Floats) -> tuple[Floats, Mask]:
    """The spans between successive photos of each card, and which of them were observed throughout."""
    order = np.lexsort((time, card))
    time, card = time[order], card[order]
    same = (card[1:] == card[:-1]) & (card[1:] > 0) & (time[1:] > time[:-1])
    waits = np.column_stack([time[:-1], time[1:]])[same]
    if not len(waits):
        return waits, np.zeros(0, bool)
    length = waits[:, 1] - waits[:, 0]
    # The longer of what is usual before and after, so that a change of interval is no outage.
    padded = np.pad(length, _NEIGHBOURS, constant_values=np.nan)
    around = np.sort(np.lib.stride_tricks.sliding_window_view(padded, _NEIGHBOURS), axis=1)
    known = np.count_nonzero(~np.isnan(around), axis=1)
    median = around[np.arange(len(around)), np.maximum(known - 1, 0) // 2]
    usual = np.fmax(median[: len(length)], median[_NEIGHBOURS + 1 :])
    unbroken = np.searchsorted(blind_times, waits[:, 0], "right") >= np.searchsorted(blind_times, waits[:, 1])
    return waits, unbroken & (length <= np.fmin(_USUAL_TIMES * usual, _LONGEST_WAIT))


def _time_within(spans: Floats, starts: Floats, ends: Floats) -> Floats:
    """How much of the spans lies in each period."""

    def since(times: Floats, moments: Floats) -> Floats:
        """For each moment, the sum of how long ago each earlier time was."""
        times, moments = np.sort(times) - starts[0], moments - starts[0]
        earlier = np.searchsorted(times, moments)
        total: Floats = earlier * moments - np.append(0, np.cumsum(times))[earlier]
        return total

    by_start, by_end = (since(spans[:, 0], edges) - since(spans[:, 1], edges) for edges in (starts, ends))
    within: Floats = np.round(by_end - by_start, 2)
    return within


def _without_overlap(spans: Floats) -> Floats:
    """Several cards in one folder do not make a day longer."""
    spans = spans[np.argsort(spans[:, 0])]
    reached = np.maximum.accumulate(spans[:, 1])
    return np.column_stack([np.maximum(spans[:, 0], np.append(-np.inf, reached)[:-1]), reached])


def _array(database: sqlite3.Connection, sql: str, parameters: tuple[object, ...]) -> Floats:
    rows = database.execute(sql, parameters)
    return np.array(rows.fetchall(), float).reshape(-1, len(rows.description))
