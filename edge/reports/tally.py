"""Every source's counts by hour, day or week."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np

from ..core.arrays import Floats, Indices
from ..store.figures import KnownSums, SourceFigures, active_weeks, sources_in, weeks_with_insects
from ..store.records import Source
from ..store.store import Store
from .counts import Counts, counts_of
from .counts import What as What
from .effort import observed_seconds
from .periods import DAY, HOUR, By, local_time, periods, time_zone

PLACE_COLUMNS = {"insects": (), "zones": ("zone",), "lines": ("line", "direction")}

_FIGURES = (
    "count",
    "observed_hours",
    "undated",
    "doubtful",
    "trap_days",
    "per_day",
    "dwell_seconds",
    "truncated",
)
_LONGEST_GRID = 400 * DAY


@dataclass(frozen=True)
class Series(Counts):
    observed_hours: Floats
    """0 in a gap."""


@dataclass(frozen=True)
class Tally:
    by: By
    what: What
    zone: tzinfo
    starts: Floats
    ends: Floats
    series: list[Series]
    sums: KnownSums | None = field(default=None, repr=False, compare=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return "start", "source", *PLACE_COLUMNS[self.what], "class", *_FIGURES

    @cached_property
    def period_names(self) -> list[str]:
        form = "%Y-%m-%d %H:%M %Z" if self.by == "hour" else "%Y-%m-%d"
        return [datetime.fromtimestamp(start, self.zone).strftime(form) for start in self.starts.tolist()]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each class and period that was observed, in order of time."""
        columns = self.columns
        return [dict(zip(columns, values, strict=True)) for values in self.row_values()]

    def row_values(self) -> Iterator[tuple[Any, ...]]:
        by_period: list[list[tuple[Any, ...]]] = [[] for _ in self.starts]
        starts = np.array([local_time(start, self.zone) for start in self.starts.tolist()], object)
        for series in self.series:
            seen = np.flatnonzero(~np.isnan(series.count))
            places = (series.place, series.direction)[: len(PLACE_COLUMNS[self.what])]
            names = map(repeat, (series.source, *places, series.label))
            rows = zip(starts[seen], *names, *_figures(series, seen), strict=False)
            for period, row in zip(seen.tolist(), rows, strict=True):
                by_period[period].append(row)
        return chain.from_iterable(by_period)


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
    zone, series = zone or site_zone(store), []
    low, high = -np.inf if start is None else start, np.inf if end is None else end
    sums: KnownSums | None = None if by == "hour" else {}  # by the hour, they would double its memory
    with store.reading() as database:
        sources = sources_in(database, source)
        spans = [(low, high)] if high - low < _LONGEST_GRID else _active_spans(database, sources)
        found = periods([(max(a, low), min(b, high)) for a, b in spans if a <= high and b >= low], by, zone)
        starts, ends = np.array([(a, b) for a, b in found if a < high and b > low]).reshape(-1, 2).T
        for each in sources if len(starts) else ():
            figures = SourceFigures(database, each, sums)
            if counts := counts_of(figures, what, starts, ends):
                hours = observed_seconds(figures, starts, ends) / HOUR * ~np.isnan(counts[0].count)
                series += [Series(**vars(one), observed_hours=hours) for one in counts]
    return Tally(by, what, zone, starts, ends, series, sums)


def today(store: Store, now: float, source: str | None = None) -> Tally:
    """Of the site's day that holds `now`."""
    return tally(store, start=now, end=math.nextafter(now, math.inf), source=source)


def counts_today(store: Store, now: float, source: str | None = None) -> dict[str, list[Counts]]:
    """By source. Without the hours observed, it takes half the time of `today`."""
    starts, ends = np.array(periods([(now, now)], "day", site_zone(store))).T
    with store.reading() as database:
        return {
            each.source: counts_of(SourceFigures(database, each), "insects", starts, ends)
            for each in sources_in(database, source)
        }


def _active_spans(database: sqlite3.Connection, sources: list[Source]) -> set[tuple[float, float]]:
    """Stretches that hold every record. They skip empty years, such as those after a date in 1970."""
    times = [time for source in sources for time in active_weeks(database, source.source)]
    days = {time // DAY * DAY for time in (*times, *weeks_with_insects(database))}
    return {(day - DAY, day + 10 * DAY) for day in days}


def _figures(series: Series, seen: Indices) -> tuple[list[Any], ...]:
    """A list for each of `_FIGURES`."""
    count = series.count[seen].round(2) if series.mode == "present" else series.count[seen].astype(int)
    return (
        count.tolist(),
        series.observed_hours[seen].round(6).tolist(),
        series.undated[seen].astype(int).tolist(),
        series.doubtful[seen].astype(int).tolist(),
        series.trap_days[seen].round(6).tolist(),
        or_none(series.per_day[seen].round(3)),
        or_none(series.dwell_seconds[seen].round(2)),
        series.truncated[seen].tolist(),
    )
