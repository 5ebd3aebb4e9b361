"""Counts by period, with the user's corrections applied and gaps left as gaps."""

from __future__ import annotations

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, Literal

import numpy as np

from ..core.arrays import Floats
from ..store.records import Mode, Source
from ..store.review import COUNTS, LABEL
from ..store.store import Store, select
from .effort import Observation, observation, sum_within
from .periods import DAY, HOUR, By, periods, time_zone

What = Literal["insects", "zones", "lines"]
"""Catches, visits and numbers present; entries to zones and numbers present in them; crossings of lines."""

PLACE_COLUMNS = {"insects": (), "zones": ("zone",), "lines": ("line", "direction")}

_KINDS = {"insects": ("catch", "visit"), "zones": ("entry",), "lines": ("crossing",)}
_LONGEST_GRID = 400 * DAY
_Key = tuple[str, str, str]  # class, place, direction
_SUMS = "count(*), total(undated), total(doubtful), total(dwell_seconds), count(dwell_seconds)"
_TALLIED = "events INDEXED BY events_to_tally WHERE NOT withdrawn AND kind = ?1 AND source = ?2"


@dataclass(frozen=True)
class Series:
    """One class at one source. Each array has a value for each period."""

    source: str
    mode: Mode
    label: str
    place: str
    direction: str
    count: Floats
    """NaN in a gap. Of `present`, the mean."""
    undated: Floats
    doubtful: Floats
    """How many of the count are of unknown date, and how many were dated by an unsure clock."""
    dwell_seconds: Floats
    """The mean; NaN where no visit has ended."""
    observed_hours: Floats
    trap_days: Floats

    @property
    def per_day(self) -> Floats:
        """New insects per day of effort; NaN where there was none."""
        if self.mode == "present":
            return np.full_like(self.count, np.nan)
        return _ratio(self.count - self.undated, self.trap_days)


@dataclass(frozen=True)
class Tally:
    by: By
    what: What
    zone: tzinfo
    starts: Floats
    ends: Floats
    series: list[Series]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each class and period that was observed, in order of time."""
        by_period: list[list[dict[str, Any]]] = [[] for _ in self.starts]
        starts = [datetime.fromtimestamp(start, self.zone).isoformat() for start in self.starts.tolist()]
        for series in self.series:
            for period, row in self._rows_of(series, starts):
                by_period[period].append(row)
        return [row for rows in by_period for row in rows]

    def _rows_of(self, series: Series, starts: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
        seen = np.flatnonzero(~np.isnan(series.count))
        count = series.count[seen].round(2) if series.mode == "present" else series.count[seen].astype(int)
        places = dict(zip(PLACE_COLUMNS[self.what], (series.place, series.direction), strict=False))
        columns = (
            count.tolist(),
            series.observed_hours[seen].round(6).tolist(),
            series.undated[seen].astype(int).tolist(),
            series.doubtful[seen].astype(int).tolist(),
            series.trap_days[seen].round(6).tolist(),
            or_none(series.per_day[seen].round(3)),
            or_none(series.dwell_seconds[seen].round(2)),
        )
        for period, number, hours, undated, doubtful, days, rate, dwell in zip(
            seen.tolist(), *columns, strict=True
        ):
            row = {"start": starts[period], "source": series.source, **places, "class": series.label,
                   "count": number, "observed_hours": hours, "undated": undated, "doubtful": doubtful,
                   "trap_days": days, "per_day": rate, "dwell_seconds": dwell}  # fmt: skip
            yield period, row


def or_none(values: Floats) -> list[float | None]:
    """For JSON, which has no NaN."""
    return [value if value == value else None for value in values.tolist()]


def site_zone(store: Store) -> tzinfo:
    return time_zone(store.note("timezone"))


def tally(
    store: Store,
    by: By = "day",
    what: What = "insects",
    start: float | None = None,
    end: float | None = None,
    source: str | None = None,
    zone: tzinfo | None = None,
) -> Tally:
    """Of the whole periods that reach into start..end. Past a year or so, empty weeks are left out."""
    zone = zone or site_zone(store)
    with store.reading() as database:
        known = select(database, Source, "?1 IS NULL OR source = ?1 ORDER BY source, id", source)
        sources = {found.source: found for found in known}
        low, high = -np.inf if start is None else start, np.inf if end is None else end
        spans = [(low, high)] if high - low < _LONGEST_GRID else _active_spans(database, list(sources))
        found = periods([(max(a, low), min(b, high)) for a, b in spans if a <= high and b >= low], by, zone)
        starts, ends = np.array([(a, b) for a, b in found if a < high and b > low]).reshape(-1, 2).T
        series = [
            one
            for each in (sources.values() if len(starts) else ())
            for one in series_of(database, each, what, starts, ends)
        ]
    return Tally(by, what, zone, starts, ends, series)


def today(store: Store, now: float, source: str | None = None) -> Tally:
    """Of the site's day that holds `now`."""
    return tally(store, start=now, end=math.nextafter(now, math.inf), source=source)


def series_of(
    database: sqlite3.Connection, source: Source, what: What, starts: Floats, ends: Floats
) -> list[Series]:
    seen = observation(database, source.source, starts, ends)
    sums: dict[_Key, Floats] = defaultdict(lambda: np.zeros((5, len(starts))))
    if what == "insects":  # a class that was looked for and not found is a zero
        for label in json.loads(source.classes):
            sums[label, "", ""][0] = 0
    if source.mode == "present":
        seen = _add_presence(sums, database, source.source, what, starts, ends, seen)
    for kind in _KINDS[what]:
        _add_events(sums, database, kind, source.source, starts, ends)
        _apply_corrections(sums, database, kind, source.source, starts, ends)
    looked = np.any([seen.looked, *(values[0] > 0 for values in sums.values())], axis=0)
    effort = seen.seconds / HOUR, seen.exposure_seconds / DAY
    return [
        Series(source.source, source.mode, *key, np.where(looked, count, np.nan), undated, doubtful,
               _ratio(dwell, ended), *effort)
        for key, (count, undated, doubtful, dwell, ended) in sorted(sums.items())
    ]  # fmt: skip


def _active_spans(database: sqlite3.Connection, sources: list[str]) -> list[tuple[float, float]]:
    """Stretches that hold every record. They skip empty years, such as those after a date in 1970."""
    spans = []
    for source in sources:
        firsts = [
            "SELECT min(time) AS time FROM looks WHERE source = ?1 AND time >= ?2",
            "SELECT min(time) FROM efforts WHERE source = ?1 AND time >= ?2",
        ]
        sql, time = f"SELECT min(time) FROM ({' UNION ALL '.join(firsts)})", -np.inf
        while (time := database.execute(sql, (source, time)).fetchone()[0]) is not None:
            spans.append((time - DAY, time + 9 * DAY))
            time += 7 * DAY
    sql, time = "SELECT min(time) FROM events WHERE visit IS NULL AND time >= ?", -np.inf
    while (time := database.execute(sql, (time,)).fetchone()[0]) is not None:
        spans.append((time, time + 9 * DAY))
        time += 7 * DAY
    return spans


def _add_events(
    sums: dict[_Key, Floats],
    database: sqlite3.Connection,
    kind: str,
    source: str,
    starts: Floats,
    ends: Floats,
) -> None:
    """One short scan of the index for each period: nothing is sorted, and no event reaches Python."""
    bounds = json.dumps(dict(zip(starts.tolist(), ends.tolist(), strict=True)))
    sql = f"""
        SELECT json_group_array(json((
            SELECT json_array({_SUMS}) FROM {_TALLIED} AND label = ?3 AND place = ?4 AND direction = ?5
            AND time >= CAST(period.key AS REAL) AND time < period.value
        ))) FROM json_each(?6) AS period"""
    for key in _keys(database, kind, source):
        (by_period,) = database.execute(sql, (kind, source, *key, bounds)).fetchone()
        sums[key] += np.array(json.loads(by_period)).T


def _keys(database: sqlite3.Connection, kind: str, source: str) -> Iterator[_Key]:
    """Each class, place and direction, found by leaping through the index."""
    first = f"SELECT label, place, direction FROM {_TALLIED} {{}} ORDER BY label, place, direction LIMIT 1"
    key = database.execute(first.format(""), (kind, source)).fetchone()
    while key:
        yield key
        following = first.format("AND (label, place, direction) >= (?3, ?4, ?5 || char(1))")
        key = database.execute(following, (kind, source, *key)).fetchone()


def _apply_corrections(
    sums: dict[_Key, Floats],
    database: sqlite3.Connection,
    kind: str,
    source: str,
    starts: Floats,
    ends: Floats,
) -> None:
    link = "events.id" if kind in _KINDS["insects"] else "events.visit"
    rows = database.execute(
        f"""SELECT events.label, NOT withdrawn, {LABEL}, {COUNTS}, place, direction, events.time,
                   1, undated, doubtful, coalesce(dwell_seconds, 0), dwell_seconds IS NOT NULL
            FROM corrections CROSS JOIN events ON {link} = corrections.id
            WHERE +kind = ? AND +source = ? AND +events.time >= ? AND +events.time < ?""",
        (kind, source, starts[0], ends[-1]),
    )
    for label, counted, new_label, counts, place, direction, time, *amounts in rows:
        period = np.searchsorted(starts, time, "right") - 1
        sums[label, place, direction][:, period] -= np.multiply(amounts, counted)
        sums[new_label, place, direction][:, period] += np.multiply(amounts, counts)


def _add_presence(
    sums: dict[_Key, Floats],
    database: sqlite3.Connection,
    source: str,
    what: What,
    starts: Floats,
    ends: Floats,
    seen: Observation,
) -> Observation:
    """Adds the mean of each period's samples. A period with no sample becomes a gap."""
    samples = database.execute(
        "SELECT time, counts FROM looks WHERE source = ? AND time >= ? AND time < ? AND counts IS NOT NULL",
        (source, starts[0], ends[-1]),
    ).fetchall()
    times = np.array([time for time, _ in samples], float)
    taken = sum_within(times, np.ones(len(times)), starts, ends)
    in_period = (np.searchsorted(starts, times, "right") - 1).tolist()
    for period, (_, counts) in zip(in_period, samples, strict=True):
        for zone, label, number in json.loads(counts):
            if what == ("zones" if zone else "insects"):
                sums[label, zone, ""][0, period] += number / taken[period]
    return Observation(taken > 0, seen.seconds, seen.exposure_seconds)


def _ratio(amounts: Floats, totals: Floats) -> Floats:
    ratio: Floats = np.divide(amounts, totals, out=np.full(len(amounts), np.nan), where=totals > 0)
    return ratio
