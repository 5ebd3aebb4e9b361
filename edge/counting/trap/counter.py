"""Counts what is stuck on a trap's cards: each insect once, in the interval in which it came.

The conclusions are those of taking all photos in order of time. The newest photo extends them. Anything else
takes the ledger back to where it matters, and works through the cards that it touches.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timezone, tzinfo
from functools import lru_cache, partial

import numpy as np

from ...core.arrays import Boxes
from .archive import Archive, MemoryArchive
from .card_cache import CardCache, compare
from .card_state import CardState
from .conclusions import CardUpdate, Catch, CatchKey, Changes, Conclusions
from .evidence import Evidence, checksum
from .extension import extend
from .ledger import Claim, Entry, Ledger
from .observation import Observation
from .photo import Photo
from .placing import Placer
from .recognition import recognise
from .statements import Box, Statement
from .summary import summary_of
from .timeline import CLOCK_SLACK, Growth, settle_times

_CLAIM = np.dtype(
    [("id", "i8"), ("claimed", "f8"), ("doubtful", "?"), ("received", "f8"), ("tiebreak", "i8")]
)


@dataclass
class _Pass:
    """One update of the ledger."""

    is_insertion: bool
    """Only new photos are at issue, so a card that they leave alone need not be looked at again."""
    old: dict[int, Entry] = field(default_factory=dict)
    touched: set[int] = field(default_factory=set)
    replayed: set[int] = field(default_factory=set)
    catches_before: dict[int, dict[CatchKey, Catch]] = field(default_factory=dict)
    joins: dict[int, int] = field(default_factory=dict)
    """Photos that would open a card, and for each a photo of the card that the user says it is."""


class TrapCounter:
    """Takes one source's photos in any order, of any number of cards.

    Args:
        thresholds: By class, in place of those that each observation was made with.
        zone: Where weeks end. A later photo does not change a finished week's catches.
    """

    def __init__(
        self,
        archive: Archive,
        statements: Iterable[Statement] = (),
        *,
        thresholds: Mapping[str, float] | None = None,
        zone: tzinfo = timezone.utc,
    ) -> None:
        self._evidence = Evidence(archive, thresholds, zone)
        self._evidence.state(statements)
        self._ledger, self._cards = Ledger.load(archive), CardCache(self._evidence)
        self._placer = Placer(self._evidence, self._ledger, self._cards)
        self._growth = lru_cache(1024)(partial(_compare_photos, self._evidence))
        entries = self._ledger.entries
        self._order = np.array([(entry.claim.id, entry.turn) for entry in entries]).reshape(-1, 2)
        known = {entry.claim.id: entry.claim for entry in entries}
        claims = [known.get(id) or Claim.of(archive.observation(id)) for id in sorted(archive.ids())]
        self._claims, self._is_checked = np.array(claims, _CLAIM), False

    def add(self, *observations: Observation) -> Changes:
        """With none, it catches up with whatever the archive's cache lacks."""
        self._evidence.arriving = {observation.id: observation for observation in observations}
        claims = np.array([Claim.of(each) for each in self._evidence.arriving.values()], _CLAIM)
        claims = np.append(self._claims, claims[~np.isin(claims["id"], self._claims["id"])])
        self._claims = claims[np.argsort(claims["id"], kind="stable")]
        return self._update()

    def restate(self, statements: Iterable[Statement]) -> Changes:
        """Takes all the statements that now stand."""
        if (statements := list(statements)) != self._evidence.statements:
            self._evidence.state(statements)
            self._is_checked = False
        return self.add()

    def is_late(self, observation: Observation) -> bool:
        """Whether adding it may replay others. Many such are best added in one call."""
        return bool(len(self._order) and observation.time < self._order[-1, 1])

    def recognises(self, observation: Observation) -> bool:
        """Whether it surely shows one of this trap's cards. Nothing changes."""
        return self._placer.knows(Photo(observation, observation.time))

    def catches_at(self, observation: int, boxes: Sequence[Box] | Boxes) -> list[CatchKey | None]:
        """The catch at each of these boxes on a photo, whichever model or replay the boxes came from."""
        xyxy, entry = np.array(boxes, float).reshape(-1, 4), self._ledger.entry(observation)
        if entry is None or not entry.adds or (card := self._ledger.cards[entry.card]).is_void:
            return [None] * len(xyxy)
        scale = self._evidence.past(observation).scale
        return self._cards.state(card).keys_at(card.photos.index(entry), xyxy * scale)

    def summarise(
        self, kept: int, event_of: Callable[[CatchKey], int]
    ) -> tuple[list[Observation], list[int], float]:
        """Of all but the last `kept` photos: one summary a card, the photos, and the time of the last."""
        ledger = Ledger()
        for entry in self._ledger.entries[: len(self._ledger.entries) - kept]:
            ledger.append(entry)
        summaries = [summary_of(card, self._cards.state(card), event_of) for card in ledger.standing()]
        return summaries, list(ledger.position), ledger.entries[-1].turn

    def _update(self) -> Changes:
        ledger, claims = self._ledger, self._claims
        times = settle_times(claims, self._evidence.times, self._growth)
        rows = np.lexsort((claims["id"], claims["tiebreak"], times))
        order = np.column_stack([claims["id"][rows], times[rows]])
        start = self._first_difference(order)
        is_insertion = self._is_checked and np.isin(self._order[start:, 1], order[start:, 1]).all()
        work, length = _Pass(bool(is_insertion)), len(ledger.entries)
        was_void, keys = {key for key, card in ledger.cards.items() if card.is_void}, set(ledger.cards)
        work.old = {entry.claim.id: entry for entry in ledger.entries[start:]}
        self._take_back(start, work)
        while (position := len(ledger.entries)) < len(rows):
            self._place(Claim(*claims[rows[position]].tolist()), float(times[rows[position]]), work)
            start = min(start, self._join_cards(work))
        self._order, self._is_checked = order, True

        work.touched |= {entry.card for id, entry in work.old.items() if id not in ledger.position}
        turned = was_void ^ {key for key, card in ledger.cards.items() if card.is_void}
        changed = [
            at for at in range(start, len(rows)) if ledger.entries[at] != work.old.get(int(order[at, 0]))
        ]
        placed = [ledger.entries[at] for at in changed]
        if turned:
            placed = list(
                dict.fromkeys([*placed, *(entry for entry in ledger.entries if entry.card in turned)])
            )
        work.replayed |= turned
        standing = frozenset(card.last.card for card in ledger.standing())
        updates = [self._card_update(key, work) for key in sorted((work.touched | turned) & standing)]
        cache = self._cards.flush(ledger.entries[-1].card if len(rows) else None, keys - set(ledger.cards))
        cache |= ledger.pages(range(start, max(length, len(rows))))
        return Changes([ledger.placement(entry) for entry in placed], updates, standing, cache)

    def _first_difference(self, order: Boxes) -> int:
        entries, shared = self._ledger.entries, min(len(order), len(self._order))
        start = int(np.append((order[:shared] != self._order[:shared]).any(axis=1), True).argmax())
        for position in range(0 if self._is_checked else start):
            entry, before = entries[position], entries[position - 1].turn if position else -math.inf
            if entry.inputs != self._evidence.checksum(entry.claim.id, entry.turn, before):
                start = position
                break
        # The user may have named a card by a later photo than the one that it is joined at.
        named = (self._ledger.position.get(id, start) >= start for id in self._evidence.same)
        if start < len(entries) and (not self._is_checked or any(named)):
            return next((at for at in range(start) if entries[at].role == "joined"), start)
        return start

    def _take_back(self, length: int, work: _Pass) -> None:
        work.replayed |= {entry.card for entry in self._ledger.cut(length) if entry.adds}

    def _place(self, claim: Claim, time: float, work: _Pass) -> None:
        ledger, evidence, old = self._ledger, self._evidence, work.old.get(claim.id)
        inputs = evidence.checksum(claim.id, time, ledger.entries[-1].turn if ledger.entries else -math.inf)
        is_as_before = old is not None and old.inputs == inputs and claim.id not in work.joins
        if old and is_as_before and self._still_holds(old):
            ledger.append(old)
            return
        is_stated, seen = claim.id in evidence.times, evidence.past(claim.id).observation
        overruled = not is_stated and time != claim.claimed
        unsure = not is_stated and (claim.doubtful or overruled or time > claim.received + CLOCK_SLACK)
        inherits = seen.inherited is not None
        draft = Entry(
            claim, seen.series, time, inputs, unsure, inherits, "opens", seen.card_key, time, overruled
        )
        if claim.id in work.joins and (other := ledger.entry(work.joins[claim.id])):
            entry, comparison = self._placer.join(draft, ledger.cards[other.card])
        else:
            was_new = old and is_as_before and old.role == "opens" and work.is_insertion
            entry, comparison = self._placer.place(draft, work.touched if was_new else None)
        entry = entry._replace(digest=self._digest(entry))
        if entry != old:
            work.touched |= {each.card for each in (entry, old) if each and each.adds}
        if entry.role == "opens":
            work.replayed.add(entry.card)
        if entry.adds and (entry != old or entry.role != "opens"):
            if entry.card not in work.catches_before and entry.card not in work.replayed:
                work.catches_before[entry.card] = comparison.card.catches()
            self._cards.advance(entry, comparison)
        ledger.append(entry)

    def _digest(self, entry: Entry) -> int:
        before = 0 if entry.role == "opens" else self._ledger.cards[entry.card].last.digest
        return checksum(before, entry.inputs, entry.role, entry.time, entry.hung)

    def _still_holds(self, old: Entry) -> bool:
        """Whether a photo is sure to be placed as it was, since its card is in the state that it was in."""
        card = self._ledger.cards.get(old.card)
        if not card or old.role in ("opens", "joined") or old.voids or old.digest != self._digest(old):
            return False
        is_undisputed = old.certain or card is self._placer.latest(old.series)
        return (
            is_undisputed
            and self._placer.is_open(card, old, old.certain)
            and not self._placer.interlopers(card, old.series)
        )

    def _join_cards(self, work: _Pass) -> int:
        """If the user says that the last photo's card is another, goes back to where the later one began."""
        ledger, entry = self._ledger, self._ledger.entries[-1]
        for other in map(ledger.entry, self._evidence.same.get(entry.claim.id, ())):
            if other and other.card != entry.card:
                firsts = (ledger.cards[each.card].first.claim.id for each in (other, entry))
                earlier, later = sorted(firsts, key=ledger.position.__getitem__)
                if later not in work.joins:
                    work.joins[later], work.is_insertion = earlier, False
                    self._take_back(ledger.position[later], work)
                    break
        return len(ledger.entries)

    def _card_update(self, key: int, work: _Pass) -> CardUpdate:
        card = self._ledger.cards[key]
        state = self._cards.state(card)
        is_whole = key in work.replayed
        before, catches = {} if is_whole else work.catches_before[key], state.catches()
        changed = [catch for key, catch in catches.items() if catch != before.get(key)]
        withdrawn = [key for key in before if key not in catches]
        return CardUpdate(state.card(), changed, is_whole, withdrawn, self._cards.in_view(card))


def _compare_photos(evidence: Evidence, first: int, second: int) -> Growth:
    photo = evidence.photo(first, 0.0, unsure=True)
    state = CardState.blank(evidence.past, photo)
    extend(compare(state, photo, "opens"), 0.0)
    comparison = recognise(state, evidence.photo(second, 0.0, unsure=True))
    # Print and a lens's dirt alone make no two photos one card.
    if comparison is None or len(comparison.found) < 3 or comparison.kept[0] < 2:
        return Growth.ANOTHER_CARD
    return Growth.LESS if comparison.has_shrunk else Growth.AS_MUCH_OR_MORE


def count_trap(
    observations: Iterable[Observation],
    statements: Iterable[Statement] = (),
    *,
    thresholds: Mapping[str, float] | None = None,
    zone: tzinfo = timezone.utc,
) -> Conclusions:
    """Everything that follows from one trap's observations, which must have different ids."""
    changes = TrapCounter(MemoryArchive(observations), statements, thresholds=thresholds, zone=zone).add()
    catches = [catch for update in changes.cards for catch in update.catches]
    return Conclusions([update.card for update in changes.cards], changes.placements, catches)
