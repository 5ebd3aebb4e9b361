"""Placing a trap's next photo: on which card, or on none."""

from collections.abc import Container, Iterable

import numpy as np

from .card_cache import CardCache, compare
from .card_state import CardState
from .comparison import Comparison
from .evidence import Evidence
from .hanging import hanging, is_parted
from .insects import counted, pair_in_place
from .ledger import CardEntries, Entry, Ledger, Role
from .photo import Photo
from .recognition import assume, is_certain, is_known, leaves_no_doubt, rank, recognise
from .registration import promise
from .timeline import DAY, HOUR

_SHORTLIST = 4  # of the other cards, so many are compared in full; raising it slows each new card
_RETIRED_SECONDS = 90 * DAY  # unseen, after which a card is not looked for; raising it slows each new card
_COPY_SECONDS = (
    30 * DAY
)  # after a card's last sound time, a file's is that of a copy; raising it adds false zeros


class Placer:
    def __init__(self, evidence: Evidence, ledger: Ledger, cards: CardCache) -> None:
        self._evidence, self._ledger, self._cards = evidence, ledger, cards

    def place(self, draft: Entry, among: Container[int] | None = None) -> tuple[Entry, Comparison]:
        """Completes the entry. Besides the trap's latest card, only those `among` are looked for."""
        photo = self._evidence.photo(draft.claim.id, draft.time, draft.unsure)
        latest = self.latest(draft.series)
        if photo.observation.inherited is not None:
            among = {card.last.card for card in self._ledger.standing() if not card.last.inherits}
            latest = latest if latest and not latest.last.inherits else None
        usual = latest if latest and self.is_open(latest, draft) else None
        if found := self._find(draft, photo, usual, among):
            entry, comparison = self._on_card(draft, *found)
            if self.is_open(found[0], draft, entry.certain or entry.role == "fogged"):
                return entry, comparison
            usual = None
        if past := photo.observation.past:
            hung, replaces = past.hung, past.replaces if past.replaces in self._ledger.cards else None
        else:
            hung, replaces = hanging(
                self._ledger, draft.series, draft.time, len(photo.boxes), self._evidence.changes
            )
        state = CardState.blank(self._evidence.past, photo, hung)
        entry = draft._replace(first_seen=state.first_seen, hung=hung, replaces=replaces, follows=bool(usual))
        return entry, compare(state, photo, "opens")

    def join(self, draft: Entry, card: CardEntries) -> tuple[Entry, Comparison]:
        photo = self._evidence.photo(draft.claim.id, draft.time, draft.unsure)
        return draft._replace(role="joined", card=card.last.card), compare(
            self._cards.state(card), photo, "joined"
        )

    def knows(self, photo: Photo) -> bool:
        likely = self._shortlist(self._ledger.standing(), photo)
        comparisons = (recognise(self._cards.state(card), photo) for card in likely)
        return any(comparison and is_certain(comparison) for comparison in comparisons)

    def latest(self, series: str) -> CardEntries | None:
        """The card of the series' last photo, or else of any last photo."""
        cards, position = self._ledger.standing(), self._ledger.position
        return max(
            cards, key=lambda card: (card.last.series == series, position[card.last.claim.id]), default=None
        )

    def is_open(self, card: CardEntries, entry: Entry, certain: bool = True) -> bool:
        is_copy = entry.claim.doubtful and entry.unsure and not card.last.unsure
        is_parted_from = is_parted(card, entry.turn, self._evidence.changes, certain)
        return not card.is_void and (not is_parted_from or (is_copy and entry.turn - card.last.time > DAY))

    def interlopers(self, card: CardEntries, series: str) -> list[CardEntries]:
        """The cards that have come straight after this one's last photo."""
        position = self._ledger.position
        since = position[card.last.claim.id]
        later = [other for other in self._ledger.standing() if position[other.last.claim.id] > since]
        own = [other for other in later if other.last.series == series]
        return (
            own
            if all(other.first.follows and position[other.first.claim.id] > since for other in own)
            else []
        )

    def _find(
        self, draft: Entry, photo: Photo, usual: CardEntries | None, among: Container[int] | None
    ) -> tuple[CardEntries, Comparison, Role] | None:
        found: list[tuple[CardEntries, Comparison, Role]] = []
        if usual and (comparison := recognise(self._cards.state(usual), photo)):
            if leaves_no_doubt(comparison):
                return usual, comparison, "fits"
            found.append((usual, comparison, "fits"))

        others = [
            card
            for card in self._ledger.standing()
            if card is not usual and (among is None or card.last.card in among) and self.is_open(card, draft)
            if draft.unsure or draft.time - card.last.time < _RETIRED_SECONDS
        ]
        for card in self._shortlist(others, photo):
            if (comparison := recognise(self._cards.state(card), photo)) and is_known(comparison):
                if is_certain(comparison):
                    return card, comparison, "fits"
                found.append((card, comparison, "fits"))
        if not found and usual and (comparison := assume(self._cards.state(usual), photo)):
            return usual, comparison, "assumed"
        return max(found, key=lambda each: rank(each[1]), default=None)

    def _shortlist(self, cards: Iterable[CardEntries], photo: Photo) -> list[CardEntries]:
        hopes = {}
        for card in cards:
            landmarks, warp = self._cards.pattern(card)
            hopes[card] = promise(landmarks, photo.landmarks, warp), card.last.time
        return [
            card
            for card in sorted(hopes, key=hopes.__getitem__, reverse=True)[:_SHORTLIST]
            if hopes[card][0] >= 1
        ]

    def _on_card(
        self, draft: Entry, card: CardEntries, comparison: Comparison, role: Role
    ) -> tuple[Entry, Comparison]:
        entry = draft._replace(card=card.last.card, certain=role == "fits" and is_certain(comparison))
        is_the_users = bool(comparison.photo.by_user.any())
        if (comparison.is_hazy or comparison.is_washed_out) and not is_the_users:
            return entry._replace(role="fogged"), comparison
        may_move = draft.claim.id not in self._evidence.times
        if comparison.is_earlier_state and may_move and not is_the_users:
            return entry._replace(role="earlier", time=_time_of_state(comparison), overruled=True), comparison
        if draft.unsure and not comparison.card.unsure and draft.time - card.last.time > _COPY_SECONDS:
            if not comparison.strangers:
                return entry._replace(role="earlier", time=card.last.time, overruled=True), comparison
            entry = entry._replace(time=card.last.time + HOUR, overruled=True)
        voids = [
            other for other in self.interlopers(card, draft.series) if self._was_blocked(other, comparison)
        ]
        return entry._replace(role=role, voids=tuple(other.last.card for other in voids)), comparison

    def _was_blocked(self, other: CardEntries, comparison: Comparison) -> bool:
        """When a card comes back, a "new card" in between with no catch of its own was fog or a leaf."""
        insects = self._cards.state(other).insects
        boxes = insects["box"][counted(insects)]
        if len(boxes) and other.first.time < self._evidence.week(comparison.photo.time):
            return False
        copies, _ = pair_in_place(comparison.card.insects, comparison.card.warp.boxes_to_card(boxes))
        return 2 * len(copies) >= len(boxes)


def _time_of_state(comparison: Comparison) -> float:
    """When the card last looked as the photo shows it."""
    card = comparison.card
    arrivals = np.sort(card.insects["arrival"][comparison.expected])
    return card.photos[max(int(arrivals[-int(comparison.lacking.sum())]) - 1, 0)].time
