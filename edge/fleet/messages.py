"""What stations and collectors say to each other, under `TOPIC/STATION/`."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from ..reports.alerts import Threshold
from ..store.records import Look, Source
from ..store.replication import Change

_Revision = Annotated[int, Field(ge=0, lt=2**63)]
_LATEST_TIME = 2.0**37  # in the year 6325; calendars end soon after
_CLASSES = TypeAdapter(list[str])
_COUNTS = TypeAdapter(list[tuple[str, str, float]])


class _Message(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    origin: str = Field(pattern=r"^[0-9a-f]{32}$")
    """The identity of the station's store. Unlike a name, it is never shared."""


class Resend(_Message):
    """A collector has nothing certain after this revision."""

    after: _Revision


class _FromStation(_Message):
    station: str = Field(min_length=1, max_length=80)


class Sent(_FromStation):
    """The broker has taken all changes up to this revision."""

    upto: _Revision


class Changes(Sent):
    after: _Revision
    changes: list[Any]

    def parsed(self) -> list[Change]:
        """Raises ValueError for a record that would stop the reports of every station."""
        changes = [Change.from_json(change) for change in self.changes]
        for _, record in changes:
            if isinstance(record, Source):
                _CLASSES.validate_python(json.loads(record.classes), strict=True)
            elif not -_LATEST_TIME / 4 < getattr(record, "time", 0) < _LATEST_TIME:
                raise ValueError("a time is beyond the calendar")
            if isinstance(record, Look) and record.counts is not None:
                _COUNTS.validate_json(record.counts, strict=True)
        return changes


class CameraHealth(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    mode: str
    state: str
    fps: float
    latency_ms: float | None
    latency_p99_ms: float | None
    frames: int
    dropped: int
    gaps: int
    last_frame: float | None


class Health(_FromStation):
    """A station's health, with what a collector needs to judge it."""

    time: float
    ok: bool
    uptime_seconds: float
    engine: str
    temperature_c: float | None
    disk_free_bytes: int
    store_bytes: int
    faults: dict[str, str]
    cameras: list[CameraHealth]
    every_seconds: float
    thresholds: list[Threshold]


def topic_level(station: str) -> str:
    """The name without the characters that mean something in a topic."""
    return re.sub(r"[/+#\x00-\x1f\x7f-\x9f]", "_", station)
