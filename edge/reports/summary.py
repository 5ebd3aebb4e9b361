"""What a grower is sent: traps by weeks for each pest, with the alerts and the treatments."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np

from ..store.alerts import standing_alerts
from ..store.records import Alert, Mode, Statement
from ..store.statements import TREATMENTS, standing
from ..store.store import Store
from .counts import Counts, together
from .overview import Overview, Standing, overview
from .periods import DAY, WEEK, periods
from .tally import Tally

MOST_WEEKS = 26
"""What fits across a page."""

_MOST_TABLES = 5  # of 20 traps, on two pages


class Row(NamedTuple):
    weeks: Counts
    limit: float | None
    """The threshold, as a rate a day; of `present`, as a number."""


class PestTable(NamedTuple):
    pest: str
    mode: Mode
    rows: list[Row]
    """One for each source, worst first."""


@dataclass(frozen=True)
class Summary:
    overview: Overview
    """As at the end of the report, with only its sources."""
    start: float
    end: float
    """Of what was observed. The weeks may be only the last of it."""
    tables: list[PestTable]


def summary(store: Store, tally: Tally) -> Summary | None:
    """Of the tally's sources and days. None if nothing was observed."""
    seen = np.flatnonzero(np.any([~np.isnan(series.count) for series in tally.series], axis=0))
    if not len(seen):
        return None
    # One photo that is dated years ahead must not take the table with it.
    seen = past if len(past := seen[tally.starts[seen] < time.time() + DAY]) else seen
    end = float(tally.ends[seen[-1]])
    first_shown = tally.starts[seen[tally.starts[seen] >= end - MOST_WEEKS * WEEK - DAY][0]]
    weeks = min(len(periods([(first_shown, end - 1)], "week", tally.zone)), MOST_WEEKS)
    names = {series.source for series in tally.series}
    only = min(names) if len(names) == 1 else None
    # An overview takes in photos up to a day ahead.
    found = overview(store, min(time.time(), end - DAY), weeks, end - 1, only, tally.zone, tally.sums)
    standings = [each for each in found.standings if each.source in names and each.weeks]
    tables = [
        table
        for mode in get_args(Mode)
        for table in _tables([each for each in standings if each.mode == mode])
    ]
    return Summary(replace(found, standings=standings), tally.starts[seen[0]], end, tables)


def alerts_in(store: Store, tally: Tally) -> list[Alert]:
    """Those on the tally's sources and days, and every fault that lasts; in order of time."""
    sources = {series.source for series in tally.series}
    return [
        alert
        for alert in standing_alerts(store)
        if (alert.kind == "fault" and alert.ended is None)
        or (alert.source in sources and tally.starts[0] <= alert.time < tally.ends[-1])
    ]


def treatments_in(store: Store, tally: Tally) -> list[Statement]:
    """The sprays, releases, lure changes and notes on the tally's sources and days, in order of time."""
    sources = {series.source for series in tally.series}
    found = [
        statement
        for statement in standing(store, TREATMENTS)
        if any(concerns(statement, source) for source in sources)
        and tally.starts[0] <= (statement.at or 0) < tally.ends[-1]
    ]
    return sorted(found, key=lambda statement: statement.at or 0)


def concerns(treatment: Statement, source: str) -> bool:
    """One of a whole site has no source; at a collector, it has its station's name and a slash."""
    whole = treatment.source[-1:] in ("", "/")
    return source.startswith(treatment.source) if whole else source == treatment.source


def _tables(standings: list[Standing]) -> Iterator[PestTable]:
    """Every pest that has a threshold, then the commonest, and the rest together."""
    totals, spellings = Counter[str](), dict[str, str]()
    for counts in (counts for each in standings for counts in each.weeks):
        totals[spellings.setdefault(counts.label.casefold(), counts.label)] += math.ceil(
            np.nansum(counts.count)
        )
    found = [label for label, total in totals.most_common() if total]
    watched = [label for label in found if any(each.daily_limit(label) for each in standings)]

    def table(title: str, label: str | None) -> PestTable:
        return PestTable(
            title, standings[0].mode, [Row(each.weekly(label), each.daily_limit(label)) for each in standings]
        )

    has_total = bool(standings) and (
        not found or (len(totals) > 1 and any(each.daily_limit() for each in standings))
    )
    if has_total:
        yield table("all insects", None)
    room = _MOST_TABLES - has_total
    named = (
        found if len(found) <= room else list(dict.fromkeys(watched + found))[: max(room - 1, len(watched))]
    )
    yield from (table(label, label) for label in named)
    if rest := {label.casefold() for label in found if label not in named}:
        rows = [
            Row(
                together(
                    each.weeks, "other insects", [one for one in each.weeks if one.label.casefold() in rest]
                ),
                None,
            )
            for each in standings
        ]
        yield PestTable("other insects", standings[0].mode, rows)
