"""Timestamps as cameras and people write them into files and their names."""

import re
from datetime import datetime, timezone
from typing import Literal

DateOrder = Literal["ymd", "dmy", "mdy"]

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH_NAME = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# 10-48-38, 104838123, "at 10.48.38 PM", 10h48m38, 10:48:38+02:00
_TIME = (
    r"(?:(?:[-_T ,]{1,3}| at |\.)?(?P<hour>[01]\d|2[0-3]|\d(?=[.:h]|[-_]\d\d[-_]\d\d[\s_]?[AP]M))"
    r"[-_.:h ]?(?P<minute>[0-5]\d)(?:(?:[-_.:m]|(?<= \d\d) )?(?P<second>[0-5]\d)(?:\.\d+|\d{3})?)?)?(?!\d)"
    r"(?P<suffix>Z(?![a-z])|[-+]\d\d:\d\d|\+\d{4}(?!\d)|[\s_]?[AP]M(?![a-z]))?"
)
_YEAR_FIRST = rf"{_YEAR}(?P<mark>[-_.:]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"
_YEAR_LAST = r"(?P<{}>\d\d|\d(?!\d))(?P<mark>[-_. ]?)(?P<{}>\d\d|\d(?!\d))(?P=mark)" + _YEAR
_DATES: tuple[tuple[DateOrder, str], ...] = (
    ("ymd", _YEAR_FIRST),
    ("ymd", rf"{_YEAR}(?P<mark>[-_.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)"),
    ("ymd", rf"{_YEAR}(?P<mark>[-_. ]?){_MONTH_NAME}(?P=mark)(?P<day>\d\d?)(?!\d)"),
    ("dmy", _YEAR_LAST.format("day", "month")),
    ("dmy", rf"(?P<day>\d\d?)(?P<mark>[-_. ]?){_MONTH_NAME}[-_., ]{{0,2}}{_YEAR}"),
    ("mdy", _YEAR_LAST.format("month", "day")),
    ("mdy", rf"{_MONTH_NAME}(?P<mark>[-_. ]?)(?P<day>\d\d?)[-_., ]{{1,2}}{_YEAR}"),
)
# In a look-ahead, so that digits that are no date do not hide a date that overlaps them.
_STAMPS = [(order, re.compile(rf"(?<!\d)(?={date}{_TIME})", re.I)) for order, date in _DATES]


def read_stamps(text: str) -> dict[DateOrder, datetime]:
    """Each way in which the text can be read as a time: 02-07-2026 has two. A bare date means noon."""
    found: dict[DateOrder, tuple[re.Match[str], datetime]] = {}
    for order, pattern in _STAMPS:
        for match in () if order in found else pattern.finditer(text):
            if moment := _moment(match):
                found[order] = match, moment
                break
    if "ymd" in found and len(found) > 1:
        # One year may end one date and begin another, as in 02_07_2026_03_10_00 and 01_02_2026-07-08.
        first, last = found["ymd"][0], (found.get("dmy") or found["mdy"])[0]
        if last["second"] and not first["second"]:
            del found["ymd"]
        elif first["minute"] or first["mark"] != last["mark"]:
            found = {"ymd": found["ymd"]}
    return {order: moment for order, (_, moment) in found.items()}


def _moment(match: re.Match[str]) -> datetime | None:
    month = int(match["month"]) if match["month"].isdecimal() else _MONTHS.index(match["month"].lower()) + 1
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    suffix, zone = (match["suffix"] or "").upper(), None
    try:
        if match["hour"] is None:
            hour = 12  # which keeps its day in any nearby time zone
        elif suffix.endswith("M"):
            hour = hour % 12 + 12 * suffix.endswith("PM")
        elif suffix:
            zone = timezone.utc if suffix == "Z" else datetime.strptime(suffix, "%z").tzinfo
        return datetime(int(match["year"]), month, int(match["day"]), hour, minute, second, tzinfo=zone)
    except ValueError:
        return None
