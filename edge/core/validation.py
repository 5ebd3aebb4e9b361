"""Checking what users write against pydantic's models."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator


class Section(BaseModel):
    """A part of the settings. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, populate_by_name=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @field_validator("count", "engine", "tile", "window", "frozen_after", mode="before", check_fields=False)
    @classmethod
    def _keyword_in_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value


def first_problem(error: ValidationError) -> str:
    """One line: where the first mistake is, and what it is. It omits the value, which may be secret."""
    first = error.errors()[0]
    place, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        problem = "no such setting"
    return f"{place}: {problem}" if place else problem
