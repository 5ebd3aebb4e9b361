"""The rows of the store. Times are Unix seconds; `doubtful` says that the clock behind one was unsure."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Mode = Literal["trap", "visits", "present"]
Kind = Literal["catch", "visit", "entry", "crossing"]
Verdict = Literal["confirmed", "relabelled", "rejected", "undone"]


class Source(NamedTuple):
    id: int
    source: str
    mode: Mode
    classes: str
    """The model's, as a JSON list."""


class Card(NamedTuple):
    id: int
    source: str
    time: float
    """Of its first photo."""
    label: str = ""
    """That photo's file name."""
    coverage: float = 0.0
    """The share of the picture under insects."""
    saturated: bool = False
    withdrawn: bool = False
    """What looked like a fresh card was a blocked view of the old one."""
    doubtful: bool = False


class Look(NamedTuple):
    """A trap's photo, or a sample of what is present."""

    id: int
    source: str
    time: float
    card: int | None = None
    problem: str = ""
    """Why nothing could be seen."""
    counts: str | None = None
    """What was present, as a JSON list of [zone, class, number], with no zeros. The whole view is zone ""."""
    doubtful: bool = False


class Effort(NamedTuple):
    """A stretch of video that was really watched."""

    id: int
    source: str
    time: float
    seconds: float
    doubtful: bool = False


class Event(NamedTuple):
    """What the model and the counter made of one insect. A user's correction never changes it."""

    id: int
    source: str
    kind: Kind
    time: float
    label: str
    score: float
    x0: float
    y0: float
    x1: float
    y1: float
    model: str
    """The model file's SHA-256."""
    card: int | None = None
    visit: int | None = None
    """For an entry or a crossing, the id of its visit."""
    place: str = ""
    """The zone or the line."""
    direction: str = ""
    dwell_seconds: float | None = None
    undated: bool = False
    """It was there when the card was first seen, which is then its `time`."""
    doubtful: bool = False
    withdrawn: bool = False
    """Later photos did not bear it out."""


class Correction(NamedTuple):
    id: int
    """The event's."""
    time: float
    verdict: Verdict
    label: str | None = None


class Alert(NamedTuple):
    id: int
    source: str
    time: float
    kind: Literal["threshold", "saturated", "fault"]
    rule: str
    """The same for every episode of one threshold."""
    message: str
    ended: float | None = None
    doubtful: bool = False


class Photo(NamedTuple):
    """A whole picture that was kept for training."""

    id: int
    source: str
    time: float
    width: int
    height: int
    boxes: str
    """A JSON list of [event id, x0, y0, x1, y1]."""


class File(NamedTuple):
    """A photo or video that has been counted, wholly or up to a frame."""

    owner: str
    """`mode:camera`. Sources with no name share an owner, so that a renamed folder is still known."""
    digest: str
    stamp: str
    """Path, size and time of change, by which an untouched file is known without reading it."""
    name: str
    time: float | None
    """When a photo was taken, if it says so."""
    frames: int
    finished: bool


Record = Source | Card | Look | Effort | Event | Correction | Alert | Photo | File

FED: dict[str, Any] = {
    "sources": Source,
    "cards": Card,
    "looks": Look,
    "efforts": Effort,
    "events": Event,
    "corrections": Correction,
    "alerts": Alert,
}
"""The tables that reports read, and that a collector therefore receives."""


def table_of(kind: type) -> str:
    return f"{kind.__name__.lower()}s"


@dataclass
class Batch:
    """Changes that are committed together or not at all."""

    records: list[Record] = field(default_factory=list)
    """Each is added, or replaces the one with its key."""
    amendments: list[tuple[type[Record], int, dict[str, Any]]] = field(default_factory=list)
    """New values for some fields of the record with an id."""
    memory: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    """What the counters remember, by owner and key. None forgets."""
    crops: dict[int, bytes] = field(default_factory=dict)
    photos: dict[int, bytes] = field(default_factory=dict)
    """JPEG files, by the id of their event or Photo."""
