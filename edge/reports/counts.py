"""One source's counts by period, with the user's verdicts and names applied, and gaps left as gaps."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..core.arrays import Floats, Mask
from ..store.figures import SourceFigures, Subject
from ..store.records import Kind, Mode
from .effort import exposure
from .periods import DAY, sum_within

What = Literal["insects", "zones", "lines"]
"""Catches, visits and numbers present; entries to zones and numbers present in them; crossings of lines."""

LEAST_RATED_SECONDS = 1800.0
"""Less effort than this gives no daily rate: one insect in a minute would be 1,440 a day."""

_KINDS: dict[What, tuple[Kind, ...]] = {
    "insects": ("catch", "visit"),
    "zones": ("entry",),
    "lines": ("crossing",),
}


@dataclass(frozen=True)
class Counts:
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
    truncated: Mask
    """The model reached its cap on boxes, so there were at least this many."""
    trap_days: Floats
    per_day: Floats
    """Dated insects for each of `trap_days`. NaN where there is too little effort, or a doubtful time."""
    dwell_seconds: Floats
    """The mean; NaN where no visit has ended."""


def counts_of(figures: SourceFigures, what: What, starts: Floats, ends: Floats) -> list[Counts]:
    """Names that differ only in case are one class."""
    source, effort = figures.source, exposure(figures, starts, ends)
    looked = effort.looked
    # A class that was looked for and not found is a zero.
    classes = json.loads(source.classes) if what == "insects" else []
    found = [(Subject(label), np.zeros((6, len(starts)))) for label in classes]
    if source.mode == "present":
        means, looked = _presence(figures, what, starts, ends)
        found += means.items()
    for kind in _KINDS[what]:
        found += figures.sums(kind, starts, ends).items()
    if what == "lines":  # so is the way in which nothing crossed
        found += [(each._replace(direction=way), 0 * sums) for each, sums in found for way in ("in", "out")]
    merged: dict[Subject, tuple[Subject, Floats]] = {}
    for subject, sums in found:
        key = subject._replace(label=subject.label.casefold())
        merged[key] = (merged[key][0], merged[key][1] + sums) if key in merged else (subject, sums)
    if not merged:
        return []
    subjects, tables = zip(*sorted(merged.values(), key=lambda pair: pair[0]), strict=True)
    count, undated, doubtful, unsure, dwell, ended = np.stack(tables, axis=1)
    count = np.where(looked | count.any(axis=0), count, np.nan)
    rated = (effort.seconds >= LEAST_RATED_SECONDS) & ~effort.doubtful & ~unsure.any(axis=0)
    days = effort.seconds / DAY
    per_day = ratio(count - undated, days * rated * (source.mode != "present"))
    mean_dwell = ratio(dwell, ended)
    return [
        Counts(source.source, source.mode, label, place, direction, count[row], undated[row], doubtful[row],
               effort.truncated, days, per_day[row], mean_dwell[row])
        for row, (label, place, direction) in enumerate(subjects)
    ]  # fmt: skip


def together(of_source: Sequence[Counts], label: str, among: Sequence[Counts] | None = None) -> Counts:
    """The sum of a source's classes, or of those `among` them, which may be none, under a new name."""
    first, among = of_source[0], of_source if among is None else among

    def total(field: str) -> Floats:
        return sum((getattr(each, field) for each in among), 0 * getattr(first, field))  # type: ignore[no-any-return]

    timed = [each.count * ~np.isnan(each.dwell_seconds) for each in among]
    dwell = np.nansum([0 * first.count, *(each.dwell_seconds * each.count for each in among)], axis=0)
    return replace(
        first, label=label, count=total("count"), undated=total("undated"), doubtful=total("doubtful"),
        per_day=total("per_day"), dwell_seconds=ratio(dwell, sum(timed, 0 * first.count)),
    )  # fmt: skip


def ratio(amounts: Floats, totals: Floats) -> Floats:
    """NaN where the total is 0."""
    quotient: Floats = amounts / np.where(totals > 0, totals, np.nan)
    return quotient


def _presence(
    figures: SourceFigures, what: What, starts: Floats, ends: Floats
) -> tuple[dict[Subject, Floats], Mask]:
    """The mean of each period's samples, in the form of `SourceFigures.sums`; and which periods have any."""
    samples = [] if what == "lines" else figures.samples(starts[0], ends[-1])
    times = np.array([time for time, _ in samples], float)
    taken = sum_within(times, np.ones(len(times)), starts, ends)
    means: dict[Subject, Floats] = {}
    for period, (_, counts) in zip((starts.searchsorted(times, "right") - 1).tolist(), samples, strict=True):
        for zone, label, number in json.loads(counts):
            if what == ("zones" if zone else "insects"):
                if (subject := Subject(label, zone)) not in means:
                    means[subject] = np.zeros((6, len(starts)))
                means[subject][0, period] += number / taken[period]
    return means, taken > 0
