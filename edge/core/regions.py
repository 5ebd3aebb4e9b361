"""Zones and lines, in fractions of the frame so that they outlast a change of resolution."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

_Fraction = Annotated[float, Field(ge=0, le=1)]
_Point = tuple[_Fraction, _Fraction]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Zone(_Strict):
    name: _Name
    points: tuple[_Point, ...] = Field(min_length=3, max_length=200)

    @model_validator(mode="after")
    def _has_area(self) -> "Zone":
        (x0, y0), *rest = self.points
        if not any(abs((x - x0) * (v - y0) - (u - x0) * (y - y0)) > 1e-9 for x, y in rest for u, v in rest):
            raise ValueError("the points lie on one line; a zone needs an area")
        return self


class Line(_Strict):
    """Going `in` is crossing to the right of someone who walks from start to end on the picture."""

    name: _Name
    start: _Point
    end: _Point

    @model_validator(mode="after")
    def _has_length(self) -> "Line":
        if self.start == self.end:
            raise ValueError("start and end are the same point")
        return self


class Regions(_Strict):
    zones: tuple[Zone, ...] = Field(default=(), max_length=50)
    lines: tuple[Line, ...] = Field(default=(), max_length=50)

    @model_validator(mode="after")
    def _names_differ(self) -> "Regions":
        names = [zone.name for zone in self.zones] + [line.name for line in self.lines]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two zones or lines are called {name!r}; rename one")
        return self
