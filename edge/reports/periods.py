"""Hours, days and weeks as the site's clock shows them."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta, tzinfo
from difflib import get_close_matches
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

import tzlocal

from ..core.errors import PestwatchError

By = Literal["hour", "day", "week"]
HOUR = 3600
DAY = 24 * HOUR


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
