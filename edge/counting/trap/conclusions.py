"""What follows from a trap's observations and statements. Times are Unix seconds."""

from typing import NamedTuple

from .statements import Box

CatchKey = tuple[int, int]
"""The observation on which the model first boxed an insect, and the box's row."""


class Card(NamedTuple):
    key: int
    """Its first observation."""
    hung: float | None
    first_seen: float
    last_seen: float
    coverage: float
    """The share of its newest photo that lies in boxes."""
    newest: int
    """The observation of `last_seen`."""


class Placement(NamedTuple):
    observation: int
    card: int | None
    time: float
    overruled: bool
    """The time that the photo claims was found absurd."""
    problem: str
    """Why it shows no card: "fogged" or "blocked"."""


class Catch(NamedTuple):
    """An insect that came after `since`, and by `time`."""

    key: CatchKey
    card: int
    label: str
    score: float
    since: float | None
    time: float
    observation: int
    box: Box
    """With `score` and `observation`, the sighting at which it first counted."""
    inherited: int | None = None
    """Its event, if it comes from a summary or a version 1 store."""

    @property
    def undated(self) -> bool:
        return self.since is None


class Conclusions(NamedTuple):
    cards: list[Card]
    placements: list[Placement]
    catches: list[Catch]


class CardUpdate(NamedTuple):
    card: Card
    catches: list[Catch]
    """Those that are new or changed."""
    whole: bool
    """`catches` holds all of the card's, and any other is withdrawn."""
    withdrawn: list[CatchKey]
    in_view: dict[CatchKey, Box]
    """Where the catches are on the card's newest photo, whether or not the model found them on it."""


class Changes(NamedTuple):
    placements: list[Placement]
    cards: list[CardUpdate]
    standing: frozenset[int]
    """The keys of all cards. Any other is withdrawn, with its catches."""
    cache: dict[str, bytes | None]
    """For the archive to keep, together with the rest. None is to be deleted."""
