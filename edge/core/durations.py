"""Lengths of time, as users write and read them."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

_UNITS = {"week": 7 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_DURATION = re.compile(
    r"(\d+(?:\.\d+)?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
)
_LONGEST_SECONDS = 366 * 86400


def parse_duration(value: Any) -> float:
    """Seconds, from text with a unit. A bare number is refused: `window: 7` could be hours or days."""
    found = _DURATION.fullmatch(str(value).strip().lower())
    if not found:
        raise ValueError(f"{value!r} is no duration; give a number and a unit, such as 30s, 10min, 12h or 7d")
    seconds = float(found[1]) * next(size for unit, size in _UNITS.items() if unit[0] == found[2][0])
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise ValueError(f"{value} is out of range; give more than 0 and at most a year")
    return seconds


Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(lambda time: f"{time:f}s")]


def spoken(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS.items() if seconds % pair[1] == 0), ("second", 1))
    return f"{seconds / size:g} {unit}{'' if seconds == size else 's'}"
