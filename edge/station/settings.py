"""A station's settings: what it counts, with which model, and when."""

from __future__ import annotations

import re
import socket
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, StringConstraints, field_validator, model_validator

from ..core.durations import Duration
from ..core.errors import PestwatchError
from ..core.regions import Regions
from ..core.validation import Section
from ..engines import ENGINE_NAMES
from ..reports.periods import time_zone
from ..reports.thresholds import Threshold
from ..store.records import SATURATED_AT, Mode
from ..store.store import DEFAULT_FOLDER

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
_Score = Annotated[float, Field(ge=0, le=1)]
_HOURS = re.compile(r"(\d\d?)[:.](\d\d) ?(?:-|\u2013|to) ?(\d\d?)[:.](\d\d)")


class Camera(Regions, Section):
    source: str
    name: _Name | None = None
    """By default, the folder's or file's name, or the camera's address."""
    files: tuple[Annotated[str, PlainValidator(str)], ...] = ()
    """Only these, of the folder."""
    count: Mode | None = None
    """By default, trap for photos and visits for video."""
    watch: bool = False
    interval: Duration | None = None
    max_fps: float | None = Field(default=None, gt=0)
    hours: tuple[int, int] | None = None
    """When a live camera works: minutes after midnight, from and to."""
    skip_still: bool = True
    frozen_after: Literal["never"] | Duration = 60.0
    lost_after: Duration = 2.0
    min_visit: Duration = 0.0
    saturated_at: float = Field(default=SATURATED_AT, gt=0, le=1)

    @field_validator("source", mode="plain")
    @classmethod
    def _read_source(cls, value: Any) -> str:
        """Not as pydantic reads text, since a folder's name may hold bytes that are none."""
        if not isinstance(value, str | int | Path) or value == "":
            raise ValueError("give one folder, video, camera number or address")
        return str(value)

    @field_validator("hours", mode="before")
    @classmethod
    def _read_hours(cls, value: Any) -> tuple[int, int]:
        if found := _HOURS.fullmatch(str(value).strip()):
            start, end = (60 * int(found[at]) + int(found[at + 1]) for at in (1, 3))
            if max(int(found[2]), int(found[4])) < 60 and start != end and max(start, end) <= 1440:
                return start, end
        raise ValueError(f"{value!r} is no span of the day; give one such as 06:00-20:00")

    def works_at(self, time: float, zone: tzinfo) -> bool:
        if self.hours is None:
            return True
        (start, end), local = self.hours, datetime.fromtimestamp(time, zone)
        minute = 60 * local.hour + local.minute
        return start <= minute < end if start < end else not end <= minute < start


class StationSettings(Section):
    cameras: tuple[Camera, ...] = Field(min_length=1, max_length=256)
    name: _Name = Field(default_factory=socket.gethostname)
    timezone: str | None = None
    store: Path = DEFAULT_FOLDER
    max_store_mb: float = Field(default=2000, ge=1)
    model: Path | None = None
    engine: Literal[ENGINE_NAMES] = "auto"  # type: ignore[valid-type]
    conf: _Score | dict[str, _Score] | None = None
    tile: Literal["auto", "off"] | int | None = None
    scale: float | None = Field(default=None, gt=0, le=16)
    names: Literal["greenhouse"] | Path | None = None
    thresholds: tuple[Threshold, ...] = ()

    def detector_arguments(self) -> dict[str, Any]:
        """Those of `Detector` that decide the boxes, fit for JSON."""
        model = self.model and str(self.model.absolute())
        return {"model": model, "conf": self.conf, "tile": self.tile, "scale": self.scale}

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, name: str | None) -> str | None:
        try:
            time_zone(name)
        except PestwatchError as error:
            raise ValueError(str(error)) from None
        return name

    @model_validator(mode="after")
    def _names_differ(self) -> StationSettings:
        names = [camera.name for camera in self.cameras if camera.name]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two cameras are called {name!r}; rename one")
        return self
