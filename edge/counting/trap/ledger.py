"""Where each of a trap's photos has been placed, in order of time. Any tail of it can be taken back."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .archive import Archive
from .conclusions import Placement
from .observation import Observation

_PAGE = 16  # entries that are saved together; raising it writes more for each photo
_VERSION = 1


class Claim(NamedTuple):
    """As much of an observation as orders it."""

    id: int
    claimed: float
    doubtful: bool
    received: float
    tiebreak: int
    """Between photos of one time: by what they show, and not by their arrival."""

    @classmethod
    def of(cls, seen: Observation) -> Claim:
        tiebreak = len(seen.detections) << 32 | zlib.crc32(seen.contrast)
        return cls(seen.id, seen.time, seen.doubtful, seen.received, tiebreak)


Role = Literal["opens", "fits", "assumed", "joined", "fogged", "earlier"]


class Entry(NamedTuple):
    claim: Claim
    series: str
    turn: float
    """The time that orders it."""
    inputs: int
    """A checksum of the settings and statements that bear on it."""
    unsure: bool
    inherits: bool
    """It is a summary of its card's earlier photos, or a version 1 store's memory of them."""
    role: Role
    card: int
    time: float
    overruled: bool
    certain: bool = False
    digest: int = 0
    """A checksum of all that its card's state has come from."""
    first_seen: float = 0.0
    hung: float | None = None
    replaces: int | None = None
    follows: bool = False
    """It opens a card straight after another of its trap, with no change declared."""
    voids: tuple[int, ...] = ()
    """Cards that it shows to have been blocked views of its own."""

    @property
    def adds(self) -> bool:
        """Whether it is among its card's photos."""
        return self.role not in ("fogged", "earlier")


@dataclass(eq=False)
class CardEntries:
    photos: list[Entry] = field(default_factory=list)
    is_void: bool = False
    replaced: int = 0

    @property
    def first(self) -> Entry:
        return self.photos[0]

    @property
    def last(self) -> Entry:
        return self.photos[-1]


class Ledger:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.position: dict[int, int] = {}
        self.cards: dict[int, CardEntries] = {}

    def entry(self, observation: int) -> Entry | None:
        return self.entries[self.position[observation]] if observation in self.position else None

    def standing(self) -> Iterator[CardEntries]:
        return (card for card in self.cards.values() if not card.is_void)

    def append(self, entry: Entry) -> None:
        self.position[entry.claim.id] = len(self.entries)
        self.entries.append(entry)
        if entry.adds:
            self.cards.setdefault(entry.card, CardEntries()).photos.append(entry)
        self._mark(entry, +1)

    def cut(self, length: int) -> list[Entry]:
        """Takes back all but so many entries."""
        tail = self.entries[length:]
        del self.entries[length:]
        for entry in reversed(tail):
            self._mark(entry, -1)
            del self.position[entry.claim.id]
            if entry.role == "opens":
                del self.cards[entry.card]
            elif entry.adds:
                self.cards[entry.card].photos.pop()
        return tail

    def placement(self, entry: Entry) -> Placement:
        problem = "fogged" if entry.role == "fogged" else "blocked" if self.cards[entry.card].is_void else ""
        return Placement(
            entry.claim.id, None if problem else entry.card, entry.time, entry.overruled, problem
        )

    def pages(self, positions: Sequence[int]) -> dict[str, bytes | None]:
        """What to save when the entries at these positions have changed."""
        numbers = {position // _PAGE for position in positions}
        pages = {number: self.entries[number * _PAGE : (number + 1) * _PAGE] for number in numbers}
        return {_key(number): json.dumps(page).encode() if page else None for number, page in pages.items()}

    @classmethod
    def load(cls, archive: Archive) -> Ledger:
        ledger = cls()
        while len(ledger.entries) % _PAGE == 0 and (
            page := archive.cached(_key(len(ledger.entries) // _PAGE))
        ):
            for claim, *fields, voids in json.loads(page):
                ledger.append(Entry._make((Claim(*claim), *fields, tuple(voids))))
        return ledger

    def _mark(self, entry: Entry, step: int) -> None:
        if entry.replaces is not None:
            self.cards[entry.replaces].replaced += step
        for key in entry.voids:
            self.cards[key].is_void = step > 0
            if (replaced := self.cards[key].first.replaces) is not None:
                self.cards[replaced].replaced -= step


def _key(page: int) -> str:
    return f"ledger {_VERSION} {page}"
