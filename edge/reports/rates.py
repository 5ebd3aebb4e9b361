"""Rates over true intervals: a catch is spread from the last photo without it to the first with it."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..store.figures import SourceFigures, sources_in
from ..store.store import Store
from .counts import LEAST_RATED_SECONDS, counts_of, ratio
from .periods import DAY, time_within
from .tally import Tally

_SHORTEST_INTERVAL_SECONDS = 1.0


class Arrivals(NamedTuple):
    """The insects that came in a window of time; of `present`, the mean number."""

    by_label: dict[str, float]
    """A trap's catches of doubtful time are left out."""
    seconds: float
    """How much of the window a card was up, or a camera watching."""
    doubtful: bool


def arrivals(
    figures: SourceFigures, time: float, windows: Sequence[tuple[float, float]]
) -> list[Arrivals | None]:
    """A window is how many seconds before `time` it starts and ends. None is not observed.

    A trap's windows are counted back from its last good photo by then, since what came later is not known.
    """
    if figures.source.mode != "trap":
        return [
            _watched(figures, math.floor(time - start) + 1, math.floor(time - end) + 1)
            for start, end in windows
        ]
    if (seen := figures.last_seen(time, surely=True)) is None:
        return [None] * len(windows)
    starts, ends = seen - np.array(windows, float).reshape(-1, 2).T
    labels, amounts, doubtful, seconds = _spread(figures, starts, ends, seen)
    return [
        Arrivals(dict(zip(labels, row, strict=True)), covered, unsure) if covered else None
        for row, covered, unsure in zip(
            amounts.tolist(), seconds.tolist(), (doubtful > 0).tolist(), strict=True
        )
    ]


def spread_per_day(store: Store, tally: Tally) -> list[Floats]:
    """For each of the tally's series, each period's rate. NaN where no card was up, or a time is doubtful.

    Unlike `Series.per_day` it has a value for the days between two photos. For a camera the two are the same.
    """
    spread: dict[tuple[str, str], Floats] = {}
    traps = {series.source for series in tally.series if series.mode == "trap" and tally.what == "insects"}
    with store.reading() as database:
        for source in sources_in(database):
            if source.source in traps:
                figures = SourceFigures(database, source)
                labels, amounts, doubtful, seconds = _spread(figures, tally.starts, tally.ends, math.inf)
                days = seconds / DAY * ((seconds >= LEAST_RATED_SECONDS) & (doubtful == 0))
                for label, column in zip(labels, amounts.T, strict=True):
                    spread[source.source, label.casefold()] = ratio(column, days)
    return [spread.get((series.source, series.label.casefold()), series.per_day) for series in tally.series]


def _spread(
    figures: SourceFigures, starts: Floats, ends: Floats, known_at: float
) -> tuple[list[str], Floats, Floats, Floats]:
    """The classes; the catches by period and class; the doubtful ones by period; and the cards' seconds."""
    caught = [subject.label for subject in figures.subjects("catch")]
    names: dict[str, str] = {}
    for label in (*json.loads(figures.source.classes), *caught):
        names.setdefault(label.casefold(), label)
    columns = {name: column for column, name in enumerate(names)}
    cards = np.array([(span.start, span.last_look) for span in figures.card_spans(starts.min())]).reshape(
        -1, 2
    )
    groups = [figures.catch_intervals(label, starts.min(), known_at) for label in caught]
    since, until, sure, doubtful = np.concatenate([np.zeros((0, 4)), *groups]).T
    since = np.minimum(since, until - _SHORTEST_INTERVAL_SECONDS)
    # All in one pass: a column for each class, then one for doubt, and one for the cards' time.
    weights = np.zeros((len(since) + len(cards), len(names) + 2))
    rows = np.arange(len(since))
    column_of_row = np.repeat(
        [columns[label.casefold()] for label in caught], [len(group) for group in groups]
    )
    weights[rows, column_of_row.astype(int)] = sure / (until - since)
    weights[rows, -2] = doubtful / (until - since)
    weights[len(since) :, -1] = 1
    sums = time_within(np.concatenate([np.column_stack([since, until]), cards]), starts, ends, weights).round(
        5
    )
    return list(names.values()), sums[:, :-2], sums[:, -2], sums[:, -1]


def _watched(figures: SourceFigures, start: float, end: float) -> Arrivals | None:
    counts = counts_of(figures, "insects", np.array([start], float), np.array([end], float))
    if not counts or np.isnan(counts[0].count[0]):
        return None
    by_label = {each.label: float(each.count[0]) for each in counts}
    return Arrivals(by_label, float(counts[0].trap_days[0]) * DAY, any(each.doubtful[0] for each in counts))
