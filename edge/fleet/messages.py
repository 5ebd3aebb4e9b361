"""What stations and collectors say to each other, under `TOPIC/STATION/`.

A station of version 1 sends no session and no marks.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from ..reports.thresholds import Threshold
from ..store.records import REPLICATED
from ..store.replication import Position, Revision

_LATEST_TIME = 2.0**37  # in the year 6325; calendars end soon after
_YEAR_SECONDS = 366 * 86400
_Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Natural = Annotated[int, Field(ge=0, lt=2**63)]
_Amount = Annotated[float, Field(ge=0, le=1e12)]
_Time = Annotated[float, Field(gt=-_LATEST_TIME / 4, lt=_LATEST_TIME)]

_RANGES = {
    **dict.fromkeys(("time", "since", "hung", "ended", "at"), (-_LATEST_TIME / 4, _LATEST_TIME)),
    **dict.fromkeys(("seconds", "dwell_seconds"), (-_YEAR_SECONDS, _YEAR_SECONDS)),
    "coverage": (0, 100),
}
_ANY_RANGE = -(2**63), 2**63 - 1
_JSON_FIELDS: dict[str, TypeAdapter[Any]] = {
    "classes": TypeAdapter(Annotated[list[str], Field(max_length=10_000)]),
    "box": TypeAdapter(tuple[_Amount, _Amount, _Amount, _Amount]),
    "counts": TypeAdapter(list[tuple[str, str, _Amount]]),
}


class _Correction(NamedTuple):
    """Version 1's record of a user's word on an event."""

    id: int
    time: float
    verdict: Literal["confirmed", "relabelled", "rejected", "undone"]
    label: str | None = None

    def as_statement(self) -> dict[str, Any]:
        kind = {"relabelled": "named", "undone": "cleared"}.get(self.verdict, self.verdict)
        return {
            "id": self.id,
            "time": self.time,
            "step": self.id,
            "kind": kind,
            "event": self.id,
            "text": self.label or "",
        }


class _Message(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    origin: str = Field(pattern=r"^[0-9a-f]{32}$")
    """The identity of the station's store, which its backups and clones share."""
    session: str = Field(default="", pattern=r"^([0-9a-f]{32})?$")
    """New at each start of the station."""


class Resend(_Message):
    """A collector lacks something."""

    after: _Natural
    """The revision for a station of version 1 to go back to."""
    held: Sequence[tuple[_Natural, _Integer]] = ()
    """How far the collector has each history that may be the station's."""


class FromStation(_Message):
    station: str = Field(min_length=1, max_length=80)


class Sent(FromStation):
    """The broker has taken all revisions up to this one."""

    upto: _Natural
    mark: _Integer = 0

    @property
    def end(self) -> Position:
        return Position(self.upto, self.mark)

    @property
    def start(self) -> Position:
        """What a collector must have, to follow on."""
        return self.end


class Revisions(Sent):
    after: _Natural
    after_mark: _Integer = 0
    diverged_from: list[Position] = []
    """Positions that a collector holds, and that are no part of this store's history."""
    changes: list[Any]

    @property
    def start(self) -> Position:
        return Position(self.after, self.after_mark)


class CameraHealth(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    mode: str
    state: str
    fps: _Amount
    latency_ms: float | None
    latency_p99_ms: float | None
    frames: _Natural
    dropped: _Natural
    gaps: _Natural
    last_frame: _Time | None


class Health(FromStation):
    """A station's health, with what a collector needs to judge it."""

    time: _Time
    ok: bool
    uptime_seconds: _Amount
    engine: str
    engine_building: bool = False
    engine_note: str | None = None
    temperature_c: float | None
    disk_free_bytes: _Natural
    store_bytes: _Natural
    faults: dict[str, str]
    faults_since: dict[str, _Time] = {}
    cameras: list[CameraHealth]
    every_seconds: _Amount
    thresholds: list[Threshold]


def checked_revision(value: Any) -> Revision:
    """Raises ValueError for anything but a record that every report can take."""
    number, table, fields, mark = _adapter(Revision).validate_python(value)
    if table == "corrections":
        table, fields = "statements", _adapter(_Correction).validate_python(fields).as_statement()
    if (kind := REPLICATED.get(table)) is None:
        raise ValueError(f"there is no table {table[:40]!r}")
    # A later version may add fields.
    fields = (
        _adapter(kind)
        .validate_python({name: fields[name] for name in fields.keys() & kind._fields})
        ._asdict()
    )
    for name, field in {**fields, "mark": mark}.items():
        lowest, highest = _RANGES.get(name, _ANY_RANGE)
        if isinstance(field, int | float) and not lowest <= field <= highest:
            raise ValueError(f"{table}.{name} is out of range")
        if name in _JSON_FIELDS and field is not None:
            _JSON_FIELDS[name].validate_json(field, strict=True)
    return Revision(number, table, fields, mark)


def topic_level(station: str) -> str:
    """The name without the characters that mean something in a topic."""
    return re.sub(r"[/+#\x00-\x1f\x7f-\x9f]", "_", station)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
