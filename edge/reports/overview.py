"""Where must one act? Every source's standing, worst first, and its last weeks."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise
from statistics import median_low
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..core.arrays import Floats
from ..store.figures import KnownSums, SourceFigures, sources_in
from ..store.records import Mode
from ..store.review import CardTotal
from ..store.store import Store
from .counts import Counts, counts_of, together
from .periods import DAY, HOUR, WEEK, periods
from .rates import Arrivals
from .readings import NEAR, Reading, applicable, readings, thresholds_in
from .tally import site_zone

if TYPE_CHECKING:
    from .thresholds import Threshold

State = Literal["over", "overdue", "full", "near", "unrated", "fine"]
"""Worst first. `over` and `near` are of a threshold, `overdue` of a trap's photo, and `full` of its card."""

_AHEAD_SECONDS = DAY  # a photo's time may be this far ahead by a wrong time zone, or for want of an hour
_LEAST_RATED_SECONDS = 6 * HOUR  # for a week's rate
_WAITS = 5  # that say what is usual
_ROUND_SECONDS = 6 * HOUR  # a person's photos within this long are of one round
_TREND_SHARE = 0.25  # a smaller change is steady, and so is one that chance explains


@dataclass(frozen=True)
class Standing:
    source: str
    mode: Mode
    classes: list[str]
    last_seen: float | None
    """The last usable observation; of a trap, the last whose time is sure."""
    usual_wait_seconds: float | None
    """Between a trap's photos."""
    overdue: bool
    stale: bool
    """The rates and readings are too old to act on."""
    rates: dict[str, float] | None
    """By class, the insects a day over the week up to `last_seen`; of `present`, the mean number."""
    previous_rates: dict[str, float] | None
    """Of the week before that."""
    readings: list[Reading]
    """At `last_seen`, the highest share of its limit first."""
    card: CardTotal | None
    full: bool
    """The card is, and the user has not said that it has been changed."""
    doubtful_looks: int
    """Those of the last week whose time is unsure, and those dated in the future."""
    weeks: list[Counts]
    """Each class's."""

    @property
    def rate(self) -> float | None:
        return None if self.rates is None else sum(self.rates.values())

    @property
    def previous_rate(self) -> float | None:
        return None if self.previous_rates is None else sum(self.previous_rates.values())

    @property
    def trend(self) -> Literal["rising", "falling", "steady"] | None:
        now, before = self.rate, self.previous_rate
        if now is None or before is None:
            return None
        chance = 0 if self.mode == "present" else 2 * np.sqrt((now + before) / 7)  # two Poisson deviations
        if abs(now - before) <= max(_TREND_SHARE * before, chance):
            return "steady"
        return "rising" if now > before else "falling"

    @property
    def share(self) -> float:
        """Of the threshold that it is nearest to, or furthest over."""
        return self.readings[0].share if self.readings else 0

    @property
    def state(self) -> State:
        if self.stale:
            return "overdue" if self.overdue else "unrated"
        if self.share >= 1:
            return "over"
        if self.full:
            return "full"
        if self.share >= NEAR:
            return "near"
        return "unrated" if self.rates is None else "fine"

    def weekly(self, label: str | None = None) -> Counts:
        """Of one class, in any case, or of all together."""
        among = [each for each in self.weeks if label is None or each.label.casefold() == label.casefold()]
        return among[0] if len(among) == 1 else together(self.weeks, label or "insects", among)

    def daily_limit(self, label: str | None = None) -> float | None:
        """The lowest threshold on that class, or on all together, in the unit of `rates`."""
        # Where only one class is counted, it is all insects too.
        only = self.weeks[0].label.casefold() if len(self.weeks) == 1 else ""
        limits = [
            threshold.limit if self.mode == "present" else threshold.per_day_limit
            for threshold, _ in self.readings
            if ((threshold.label or "").casefold() or only) == ((label or "").casefold() or only)
        ]
        return min(filter(None, limits), default=None)


@dataclass(frozen=True)
class Overview:
    zone: tzinfo
    starts: Floats
    ends: Floats
    """Of the weeks."""
    standings: list[Standing]


def overview(
    store: Store,
    now: float,
    weeks: int = 8,
    until: float | None = None,
    source: str | None = None,
    zone: tzinfo | None = None,
    sums: KnownSums | None = None,
) -> Overview:
    """The standings are those at `now`. The weeks end with that of `until`, which by default is now."""
    zone, until = zone or site_zone(store), now if until is None else until
    starts, ends = np.array(periods([(until - weeks * WEEK, until)], "week", zone)[-weeks:]).T
    with store.reading() as database:
        general: list[Threshold] = []
        by_camera: dict[str, list[Threshold]] = {}
        for threshold in (each for kept in thresholds_in(database) for each in kept):
            (by_camera.setdefault(threshold.camera.casefold(), []) if threshold.camera else general).append(
                threshold
            )
        standings = [
            _standing(
                SourceFigures(database, each, sums),
                applicable(general + by_camera.get(each.source.casefold(), []), each),
                now, starts, ends,
            )
            for each in sources_in(database, source)
        ]  # fmt: skip
    standings.sort(key=lambda each: (get_args(State).index(each.state), -each.share, -(each.rate or 0)))
    return Overview(zone, starts, ends, standings)


def overdue_traps(store: Store, now: float, name: str | None = None) -> list[str]:
    """As `overview` has them, in a fraction of its time."""
    latest = now + _AHEAD_SECONDS
    with store.reading() as database:
        traps = [SourceFigures(database, each) for each in sources_in(database, name) if each.mode == "trap"]
        return [
            trap.source.source
            for trap in traps
            if (unseen := now - (trap.last_seen(latest, surely=True) or now)) > DAY
            and unseen > _patience(_usual_wait(trap, latest))
        ]


def _standing(
    figures: SourceFigures, thresholds: list[Threshold], now: float, starts: Floats, ends: Floats
) -> Standing:
    source, latest = figures.source, now + _AHEAD_SECONDS
    is_trap = source.mode == "trap"
    last_seen = figures.last_seen(latest, surely=is_trap)
    weeks = counts_of(figures, "insects", starts, ends)
    found, (this_week, last_week) = readings(
        figures,
        thresholds,
        latest if is_trap or last_seen is None else last_seen,
        [(WEEK, 0), (2 * WEEK, WEEK)],
    )
    usual = _usual_wait(figures, latest) if is_trap else None
    stale = last_seen is not None and now - last_seen > (_patience(usual) if is_trap else WEEK)
    card, total = figures.card_at(latest) if is_trap else None, None
    if card:
        _, totals, undated = zip(("", 0, 0), *figures.catches_on(card, latest), strict=True)
        total = CardTotal(card, sum(totals), sum(undated))
    full = bool(card and card.saturated and not figures.card_changed_after(last_seen or card.time))
    return Standing(
        source.source, source.mode, json.loads(source.classes), last_seen, usual, stale and is_trap, stale,
        _rates(this_week, source.mode), _rates(last_week, source.mode),
        sorted(found, key=lambda reading: -reading.share), total,
        full, figures.doubtful_looks(now - WEEK, latest), weeks,
    )  # fmt: skip


def _rates(week: Arrivals | None, mode: Mode) -> dict[str, float] | None:
    if week and mode == "present":
        return week.by_label
    if week is None or week.doubtful or week.seconds < _LEAST_RATED_SECONDS:
        return None
    return {label: amount * DAY / week.seconds for label, amount in week.by_label.items()}


def _usual_wait(figures: SourceFigures, until: float) -> float | None:
    """Between a person's rounds, or a camera's photos."""

    def median_wait(apart_seconds: float) -> float | None:
        times = figures.latest_looks(until, _WAITS + 1, apart_seconds)
        return median_low(later - earlier for later, earlier in pairwise(times)) if len(times) > 1 else None

    wait = median_wait(_ROUND_SECONDS)
    return median_wait(0) if wait and wait < 2 * _ROUND_SECONDS else wait


def _patience(usual_wait: float | None) -> float:
    """How long a trap may go unseen: a camera is blind at night, and a person away at weekends."""
    usual_wait = usual_wait or WEEK
    return DAY + usual_wait if usual_wait < 2 * _ROUND_SECONDS else 2 * DAY + 1.5 * usual_wait
