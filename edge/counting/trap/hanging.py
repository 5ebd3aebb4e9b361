"""When a new card was hung: as the user says, or else when the card that it replaces was last seen."""

from collections.abc import Sequence

from .ledger import CardEntries, Ledger
from .timeline import DAY, HOUR

_VISIT_SECONDS = 12 * HOUR  # photos closer than this are of one round; raising it leaves daily cards undated
_LONGEST_EXPOSURE = 60 * DAY  # raising it dates a spring's first card from the autumn
_INSECTS_AN_HOUR = 2.0  # on a card that follows within a round; raising it makes outbreaks of full cards
_WATCHED_SECONDS = HOUR  # of photos of one card in a row, which mean a fixed camera
_LATE_DECLARATION = DAY  # by which a user may declare a change after it was recognised


def is_parted(card: CardEntries, time: float, changes: Sequence[float], certain: bool) -> bool:
    """Whether a declared change lies between the card's photos and one at this time. If that is `certain` to
    show the same insects, a declaration may have been of the change that brought this card."""
    settled = max(
        card.last.time, card.first.first_seen + _LATE_DECLARATION * (certain and card.first.follows)
    )
    return any(settled < change <= time for change in changes)


def hanging(
    ledger: Ledger, series: str, time: float, insects: int, changes: Sequence[float]
) -> tuple[float | None, int | None]:
    """When a card that is first seen now was hung, and the key of the one that it replaces."""
    cards = sorted(ledger.standing(), key=lambda card: ledger.position[card.last.claim.id])
    # An adviser's photos may be named anyhow; a card that is seen again and again belongs to its series.
    own = [card for card in cards if card.last.series == series]
    cards = own or [card for card in cards if card.last.time - card.first.first_seen < _VISIT_SECONDS]
    if own and _is_watched(ledger, own[-1]):
        cards = own[-1:]

    def could_fill(since: float) -> bool:
        return insects <= 1 + _INSECTS_AN_HOUR * (time - since) / HOUR

    free = [card for card in cards if not card.replaced and time - card.last.time < _LONGEST_EXPOSURE]
    last_round = [card for card in free if time - card.last.time >= _VISIT_SECONDS]
    old = None
    if own and own[-1] in free and could_fill(own[-1].last.time) and own[-1] not in last_round:
        old = own[-1]
    elif last_round:  # traps are mostly visited in the same order
        old = next(card for card in last_round if last_round[-1].last.time - card.last.time < _VISIT_SECONDS)
    # With none to replace, a declaration holds only for the first round of photos after it.
    seen = [card.last.time for card in cards if len(cards) == 1 or time - card.last.time >= _VISIT_SECONDS]
    after = old.last.time if old else max(seen, default=time - _LONGEST_EXPOSURE)
    # A full card just after a declared change is the old one, photographed once it was down.
    said = [at for at in changes if after < at <= time and (time - at >= HOUR or could_fill(at))]
    return max(said, default=old.last.time if old else None), old.first.card if old else None


def _is_watched(ledger: Ledger, card: CardEntries) -> bool:
    for entry in reversed(ledger.entries):
        if entry.series == card.last.series and entry.card != card.last.card:
            return False
        if entry.card == card.last.card and card.last.time - entry.time >= _WATCHED_SECONDS:
            return True
    return False
