"""The kinds of value that settings hold."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, field_validator

_UNITS = {"week": 7 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_DURATION = re.compile(
    r"(\d+(?:\.\d+)?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
)
_LONGEST_SECONDS = 366 * 86400


class Section(BaseModel):
    """A part of the settings. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, populate_by_name=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @field_validator("count", "engine", "tile", "window", "frozen_after", mode="before", check_fields=False)
    @classmethod
    def _keyword_in_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value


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
