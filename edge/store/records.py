"""The rows of the store. Times are Unix seconds; `doubtful` says that the clock behind one was unsure."""

import ast
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

Mode = Literal["trap", "visits", "present"]
Kind = Literal["catch", "visit", "entry", "crossing"]
Verdict = Literal["confirmed", "relabelled", "rejected", "undone"]
StatementKind = Literal[
    "confirmed", "rejected", "named", "cleared",
    "card changed", "same card", "photo time", "insect added", "box corrected",
    "spray", "release", "lure", "note",
]  # fmt: skip

SATURATED_AT = 0.2
"""The share of a card under boxes at which it is flagged, unless its camera says otherwise."""

SUMMARY = "summary"
"""In place of a detector, for an observation that stands for its card's earlier photos too."""

COUNTS = """(same_as IS NULL AND coalesce(
    verdict = 'confirmed', user_label IS NOT NULL OR (NOT withdrawn AND learnt_label IS NOT 'not an insect')
))"""
"""SQL: whether an event counts. A user's word outranks the counter's."""
LABEL = "coalesce(user_label, learnt_label, events.label)"
"""SQL: the name under which an event counts."""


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
    """What looked like another card was the same one."""
    doubtful: bool = False
    hung: float | None = None
    """When it went up clean, if that is known."""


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
    truncated: bool = False
    """The model capped its boxes, so the count is a least."""
    file: str = ""
    """A photo's file name."""


class Effort(NamedTuple):
    """A stretch of video that was really watched."""

    id: int
    source: str
    time: float
    seconds: float
    doubtful: bool = False
    truncated: bool = False


class Event(NamedTuple):
    """One insect: what the model and the counter made of it, and beside that, what the user said."""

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
    since: float | None = None
    """A dated catch arrived between this and `time`."""
    photo: int | None = None
    """The photo on which its box lies. It may not have been kept."""
    learnt_label: str | None = None
    user_label: str | None = None
    verdict: Literal["confirmed", "rejected"] | None = None
    """This and `user_label` follow from the statements about it, or about its visit."""
    same_as: int | None = None
    """The catch that it proved to be, as when two cards are one."""

    @property
    def box(self) -> tuple[float, float, float, float]:
        return self.x0, self.y0, self.x1, self.y1

    @property
    def name(self) -> str:
        return self.user_label or self.learnt_label or self.label

    @property
    def named_by(self) -> Literal["user", "taught", "model"]:
        return "user" if self.user_label else "taught" if self.learnt_label else "model"


class Statement(NamedTuple):
    """Something that a user said. Each kind fills the fields that `statements.NEEDS` lists."""

    id: int = 0
    source: str = ""
    """Empty for a treatment of the whole site."""
    time: float = 0.0
    """When it was said."""
    step: int = 0
    """The id of the first of those that were said together, and are undone together."""
    kind: StatementKind = "note"
    event: int | None = None
    photo: int | None = None
    other_photo: int | None = None
    at: float | None = None
    """The time that it speaks of."""
    text: str = ""
    box: str | None = None
    """A JSON list of x0, y0, x1, y1, in the photo's pixels."""
    undone: bool = False
    former_box: str | None = None
    """The one that a corrected box replaces."""


class Receipt(NamedTuple):
    """A trap's photo as it came. Its id, which rises with each, is also that of its Look and its Photo."""

    id: int
    source: str
    time: float
    """As claimed."""
    origin: str
    """Of that time."""
    doubtful: bool
    received: float
    digest: str = ""
    path: bytes = b""
    """Where its file was."""
    clock_error: float = 0.0
    """Seconds to add, learnt when the station's clock was put right."""


class StoredObservation(NamedTuple):
    """What one detector made of a Receipt."""

    photo: int
    detector: str
    """The model and its framing."""
    observation: bytes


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
    withdrawn: bool = False
    """A replay or a verdict took its ground away."""


class Photo(NamedTuple):
    """A whole picture that can be reviewed."""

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
    """`mode:source`."""
    digest: str
    stamp: str
    """Path, size and time of change, by which an untouched file is known without reading it."""
    name: str
    time: float | None
    """When a photo was taken, if it says so."""
    frames: int
    """How many have been counted. None are, of a copy."""
    finished: bool
    opening: str = ""
    """A digest of a video's first packets, which outlasts a change of its header."""

    @staticmethod
    def stamp_of(path: Path) -> str:
        status = path.stat()
        # ASCII, since a file's name may hold bytes that are no text.
        return f"{status.st_size} {status.st_mtime_ns} {os.path.abspath(path)!a}"

    @property
    def size(self) -> int:
        return int(self.stamp.partition(" ")[0])

    @property
    def path(self) -> Path:
        """Empty for a recording on the web."""
        place = self.stamp.split(" ", 2)[2]
        return Path("" if place == "web" else ast.literal_eval(place))


class Place(NamedTuple):
    """Where a source's pictures come from."""

    place: str
    """A path, as `ascii` gives it, or an address without its secrets."""
    mode: Mode
    source: str
    named: bool
    """The user gave the name."""


Record = (
    Source
    | Card
    | Look
    | Effort
    | Event
    | Statement
    | Alert
    | Receipt
    | StoredObservation
    | Photo
    | File
    | Place
)

REPLICATED: dict[str, Any] = {
    "sources": Source,
    "cards": Card,
    "looks": Look,
    "efforts": Effort,
    "events": Event,
    "statements": Statement,
    "alerts": Alert,
}
"""The tables that reports read, and that a collector therefore receives."""


def table_of(kind: type) -> str:
    return f"{kind.__name__.removeprefix('Stored').lower()}s"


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
