"""Hours, days and weeks as the site's clock shows them."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta, tzinfo
from difflib import get_close_matches
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import tzlocal

from ..core.arrays import Floats
from ..core.errors import PestwatchError

By = Literal["hour", "day", "week"]
HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY


def time_zone(name: str | None) -> ZoneInfo:
    """By default, the machine's."""
    try:
        return ZoneInfo(name) if name else tzlocal.get_localzone()
    except (KeyError, OSError, ValueError):
        known = sorted(available_timezones())
        by_city = [zone for zone in known if zone.casefold().endswith(f"/{name}".casefold())]
        nearest = by_city or get_close_matches(name or "", known, 1) or ["Europe/Madrid"]
        raise PestwatchError(f"{name!r} is no time zone; give one such as {nearest[0]}") from None


def midnight(day: date, zone: tzinfo) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()


def local_time(time: float, zone: tzinfo) -> str:
    """In ISO 8601, to the second."""
    return datetime.fromtimestamp(time, zone).isoformat(timespec="seconds")


def periods(spans: Iterable[tuple[float, float]], by: By, zone: tzinfo) -> list[tuple[float, float]]:
    """The start and end of each period of the days that the spans touch. Weeks start on Monday.

    Where the clocks change, a day has 23 or 25 hours.
    """
    days: set[int] = set()
    for span in spans:
        first, last = (datetime.fromtimestamp(time, zone).toordinal() for time in span)
        days.update(range(first, last + 1))
    length = 7 if by == "week" else 1
    found = []
    for day in map(date.fromordinal, sorted({number - (number - 1) % length for number in days})):
        start, end = midnight(day, zone), midnight(day + timedelta(length), zone)
        while start < end:
            stop = end
            if by == "hour":
                stop = start + HOUR - 60 * datetime.fromtimestamp(start, zone).minute
            found.append((start, min(stop, end)))
            start = stop
    return found


def sum_within(times: Floats, amounts: Floats, starts: Floats, ends: Floats) -> Floats:
    """The sum of the amounts whose times fall in each period."""
    period = np.searchsorted(starts, times, "right") - 1
    inside = (period >= 0) & (times < ends[period])
    return np.bincount(period[inside], amounts[inside], len(starts)).astype(float)


def time_within(spans: Floats, starts: Floats, ends: Floats, weights: Floats | None = None) -> Floats:
    """How many seconds of the spans, each times its weight, lie in each period. Periods may overlap.

    `weights` may have a column for each of several sums; the result then has one too.
    """
    weights = np.ones(len(spans)) if weights is None else weights
    # The running total rises along straight lines, whose slope changes where a span starts or ends.
    corners = spans.T.ravel()
    order = corners.argsort()
    corners = np.concatenate([[-1e18], corners[order]])
    changes = np.concatenate([np.zeros((1, *weights.shape[1:])), np.concatenate([weights, -weights])[order]])
    slopes = changes.cumsum(axis=0).T
    totals = np.zeros_like(slopes)
    totals[..., 1:] = (slopes[..., :-1] * np.diff(corners)).cumsum(axis=-1)
    edges = np.concatenate([starts, ends])
    before = corners.searchsorted(edges) - 1
    reached = totals[..., before] + slopes[..., before] * (edges - corners[before])
    within: Floats = (reached[..., len(starts) :] - reached[..., : len(starts)]).T.clip(0)
    return within
