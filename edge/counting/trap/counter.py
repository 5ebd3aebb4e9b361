"""Counts what is stuck on a card: each insect once, at the time when it first appeared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Floats
from ..tables import Table
from . import spots as rules
from .card import CardMemory, Comparison, Facts, Shot
from .recognition import assume, is_earlier_state, is_washed_out, recognise
from .registration import move_boxes

OPEN_CARDS = 64
"""A photo is compared with this many cards, the most recently seen."""

_LATE_DECLARATION_SECONDS = 86400.0


@dataclass(frozen=True)
class Catch:
    id: int
    time: float
    undated: bool
    label: str
    counts: bool
    detection: int | None
    """For a catch that is new, its row in the photo's detections."""


@dataclass
class Outcome:
    """What a photo changed."""

    card: Facts | None = None
    problem: str = ""
    is_new_card: bool = False
    catches: list[Catch] = field(default_factory=list)
    """Those that are new, and those whose class, date or standing has changed."""
    in_view: dict[int, int] = field(default_factory=dict)
    """The row in the photo's detections of each catch that counts, by its id."""
    withdrawn_cards: list[int] = field(default_factory=list)


class TrapCounter:
    """Takes photos in any order, of any number of cards.

    Args:
        thresholds: The detector's, for each class.
        new_id: Gives the ids of cards and catches.
        memory: All that `changed_memory` has returned so far, to go on from there.
    """

    def __init__(
        self,
        classes: Sequence[str],
        thresholds: Sequence[float],
        new_id: Callable[[], int],
        memory: Mapping[str, bytes] | None = None,
    ) -> None:
        self._classes, self._thresholds, self._new_id = list(classes), np.array(thresholds), new_id
        self._saved = {
            key: value for key, value in (memory or {}).items() if key.startswith(("card", "marks"))
        }
        numbers = [key.removeprefix("card") for key in self._saved if key.startswith("card")]
        self._cards = [
            CardMemory.from_bytes(self._saved[f"card{n}"], self._saved[f"marks{n}"]) for n in numbers
        ]
        self._touched: set[int] = set()

    def update(self, shot: Shot, declared: Sequence[tuple[str, float]] = ()) -> Outcome:
        """`declared` holds each source and time at which the user says that a card was changed."""
        if shot.view.problem:
            return Outcome(problem=shot.view.problem)
        self._cards.sort(key=lambda card: _nearness(card.facts, shot))
        candidates = [card for card in self._cards if not _parted(card.facts, shot, declared)]
        follows = (
            bool(candidates) and candidates[0] is self._cards[0] and candidates[0].facts.source == shot.source
        )
        comparison = recognise(candidates, shot) or (assume(candidates[0], shot) if follows else None)
        if comparison and (comparison.is_hazy or is_washed_out(comparison)):
            return Outcome(problem="fogged")
        outcome = Outcome(is_new_card=comparison is None)
        if comparison is None:
            comparison = Comparison(self._open_card(shot, follows), shot, np.eye(3), None)
        else:
            self._withdraw_blocked_views(comparison, outcome)
        self._take_in(comparison, outcome)
        return outcome

    def shift_times(self, start: float, seconds: float) -> None:
        for card in self._cards:
            card.shift_times(start, seconds)
            self._touched.add(card.facts.id)

    def changed_memory(self) -> dict[str, bytes | None]:
        """What must be saved since the last call. None is to be forgotten."""
        cards = {card.facts.id: card for card in self._cards}
        changed: dict[str, bytes | None] = {}
        for number in self._touched:
            parts = cards[number].to_bytes() if number in cards else (None, None)
            for key, part in zip((f"card{number}", f"marks{number}"), parts, strict=True):
                if part != self._saved.pop(key, None):
                    changed[key] = part
                if part:
                    self._saved[key] = part
        self._touched.clear()
        return changed

    def _open_card(self, shot: Shot, follows: bool) -> CardMemory:
        facts = Facts(self._new_id(), shot.source, shot.series, self._classes, shot.time, [shot.time],
                      shot.view.colourfulness, shot.doubtful, follows)  # fmt: skip
        if len(self._cards) >= OPEN_CARDS:
            self._forget(self._cards[-1])
        self._cards.append(CardMemory.blank(facts, shot))
        return self._cards[-1]

    def _forget(self, card: CardMemory) -> None:
        self._cards = [other for other in self._cards if other is not card]
        self._touched.add(card.facts.id)

    def _take_in(self, comparison: Comparison, outcome: Outcome) -> None:
        card, shot = comparison.card, comparison.shot
        card.use_classes(self._classes)
        before, sighted = card.spots.copy(), {}
        if shot.time < card.facts.last_time:
            card.take_in_late(comparison)
        elif not is_earlier_state(comparison):
            floor = self._thresholds[shot.detections.class_id]
            margins = np.maximum(shot.detections.score - floor, 0) / np.maximum(1 - floor, 1e-6)
            rows, found = card.take_in(comparison, margins)
            sighted = dict(zip(rows.tolist(), found.tolist(), strict=True))
        spots, counts = card.spots, rules.counted(card.spots)
        changed = np.append((_told(spots[: len(before)]) != _told(before)).any(axis=1), counts[len(before) :])
        for row in np.flatnonzero(changed & (counts | (spots["event"] > 0))).tolist():
            is_new = not spots["event"][row]
            if is_new:
                spots["event"][row] = self._new_id()
            outcome.catches.append(_catch(card, row, bool(counts[row]), sighted[row] if is_new else None))
        outcome.in_view = {int(spots["event"][row]): found for row, found in sighted.items() if counts[row]}
        outcome.card, card.spots = card.facts, spots[rules.worth_keeping(spots)]
        card.facts.doubtful |= shot.doubtful
        self._touched.add(card.facts.id)

    def _withdraw_blocked_views(self, comparison: Comparison, outcome: Outcome) -> None:
        """When a card comes back, a "new card" in between with no catch of its own was fog or a leaf."""
        card, shot = comparison.card, comparison.shot
        for other in self._cards:
            facts = other.facts
            between = card.facts.last_time < facts.first_time <= facts.last_time < shot.time
            if between and facts.recognised and (facts.source, facts.series) == (shot.source, shot.series):
                rows = np.flatnonzero(rules.counted(other.spots))
                copies, _ = rules.pair_in_place(card.spots, move_boxes(card.matrix, other.spots["box"][rows]))
                if 2 * len(copies) >= len(rows):
                    outcome.catches += [_catch(other, row, False, None) for row in rows.tolist()]
                    outcome.withdrawn_cards.append(facts.id)
                    self._forget(other)


def _catch(card: CardMemory, row: int, counts: bool, detection: int | None) -> Catch:
    spot = card.spots[row]
    label = card.facts.classes[spot["votes"].argmax()]
    return Catch(int(spot["event"]), float(spot["time"]), bool(spot["undated"]), label, counts, detection)


def _told(spots: Table) -> Floats:
    """What the store knows of each spot."""
    return np.column_stack(
        [spots["time"], spots["undated"], spots["votes"].argmax(axis=1), rules.counted(spots)]
    )


def _nearness(facts: Facts, shot: Shot) -> tuple[bool, bool, float, int]:
    # A late photo between two cards is more likely the start of the second than the end of the first.
    apart = max((facts.first_time - shot.time) / 4, shot.time - facts.last_time, 0)
    return facts.source != shot.source, facts.series != shot.series, apart, -facts.id


def _parted(facts: Facts, shot: Shot, declared: Sequence[tuple[str, float]]) -> bool:
    """Whether a declared change lies between the card's photos and this one."""
    # A user may declare a change some hours after it was recognised.
    settled = facts.first_time + _LATE_DECLARATION_SECONDS * facts.recognised
    return any(
        max(facts.last_time, settled) < at <= shot.time or shot.time < at <= facts.first_time
        for source, at in declared
        if source in (facts.source, shot.source)
    )
