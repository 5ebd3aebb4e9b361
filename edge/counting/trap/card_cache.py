"""Each card's state as the ledger has it: at hand, saved, or worked out from its photos."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import TypeVar

from .card_state import CardState
from .comparison import Comparison
from .conclusions import CatchKey
from .evidence import Evidence
from .extension import extend, lay_out_anew
from .homography import Warp
from .ledger import CardEntries, Entry, Role
from .photo import Photo
from .recognition import assume, recognise
from .registration import Landmarks
from .statements import Box

_STATES = 4  # at hand; raising it costs memory, and lowering it slows traps that take turns
_PATTERNS = 256  # at hand, of 80 kB each; with more cards than this, a new one takes longer to rule out
_SAVE_EVERY = 32  # photos; raising it writes less, and slows a restart
_Value = TypeVar("_Value")


@dataclass
class _Held:
    state: CardState
    digest: int
    unsaved: int = 0


class CardCache:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._held: OrderedDict[int, _Held] = OrderedDict()
        self._patterns: OrderedDict[int, tuple[int, Landmarks, Warp]] = OrderedDict()
        self._unwritten: dict[str, bytes | None] = {}

    def state(self, card: CardEntries) -> CardState:
        return self._hold(card).state

    def pattern(self, card: CardEntries) -> tuple[Landmarks, Warp]:
        """Its landmarks and its last photo's warp, which are all that ruling it out needs."""
        key, digest = card.last.card, card.last.digest
        if key not in self._patterns or self._patterns[key][0] != digest:
            state = self.state(card)
            _put(self._patterns, key, (digest, Landmarks(state.landmarks.rows), state.warp), _PATTERNS)
        return self._patterns[key][1:]

    def in_view(self, card: CardEntries) -> dict[CatchKey, Box]:
        return self.state(card).in_view(self._photo(card.last))

    def advance(self, entry: Entry, comparison: Comparison) -> None:
        """`comparison` is with the state that the entry's card had before it."""
        before = self._held.get(entry.card)
        held = before if before and before.state is comparison.card else _Held(comparison.card, 0)
        self._take(held, entry, comparison)
        self._keep(entry.card, held)

    def flush(self, newest: int | None, gone: set[int]) -> dict[str, bytes | None]:
        """What the archive should keep. The card that is still getting photos is saved only now and then."""
        for key in gone:
            self._held.pop(key, None)
            self._unwritten[_key(key)] = None
        for key, held in self._held.items():
            if held.unsaved >= (_SAVE_EVERY if key == newest else 1):
                self._save(key, held)
        unwritten, self._unwritten = self._unwritten, {}
        return unwritten

    def _hold(self, card: CardEntries) -> _Held:
        key = card.last.card
        held = self._held.get(key)
        if not _leads_to(held, card):
            saved = self._unwritten.get(_key(key)) or self._evidence.archive.cached(_key(key))
            digest = int.from_bytes(saved[:4], "big") if saved else None
            # The digest covers the version of the rules, so a state of another layout is never unpacked.
            is_valid = any(entry.digest == digest for entry in reversed(card.photos))
            held = (
                _Held(CardState.from_bytes(self._evidence.past, saved[4:]), digest)
                if saved and digest and is_valid
                else None
            )
        held = held or _Held(
            CardState.blank(self._evidence.past, self._photo(card.first), card.first.hung), 0
        )
        for entry in card.photos[len(held.state.photos) :]:
            self._take(held, entry, compare(held.state, self._photo(entry), entry.role))
        self._keep(key, held)
        return held

    def _photo(self, entry: Entry) -> Photo:
        return self._evidence.photo(entry.claim.id, entry.time, entry.unsure)

    def _take(self, held: _Held, entry: Entry, comparison: Comparison) -> None:
        comparison.photo.time = entry.time
        extend(comparison, self._evidence.week(entry.time))
        held.digest, held.unsaved = entry.digest, held.unsaved + 1

    def _keep(self, key: int, held: _Held) -> None:
        if (dropped := _put(self._held, key, held, _STATES)) and dropped[1].unsaved:
            self._save(*dropped)

    def _save(self, key: int, held: _Held) -> None:
        self._unwritten[_key(key)], held.unsaved = held.digest.to_bytes(4, "big") + held.state.to_bytes(), 0


def compare(state: CardState, photo: Photo, role: Role) -> Comparison:
    """The photo laid over the card that it has been placed on."""
    if role == "opens":
        return Comparison(state, photo, Warp())
    fitted = None if role == "assumed" else recognise(state, photo)
    return fitted or assume(state, photo) or lay_out_anew(state, photo)


def _leads_to(held: _Held | None, card: CardEntries) -> bool:
    count = len(held.state.photos) if held else 0
    return held is not None and count <= len(card.photos) and card.photos[count - 1].digest == held.digest


def _put(recent: OrderedDict[int, _Value], key: int, value: _Value, limit: int) -> tuple[int, _Value] | None:
    """Returns what had to make room."""
    recent[key] = value
    recent.move_to_end(key)
    return recent.popitem(last=False) if len(recent) > limit else None


def _key(card: int) -> str:
    return f"card {card}"
