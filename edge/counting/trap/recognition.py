"""Which card a photo shows."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Floats
from .card import CardMemory, Comparison, Shot
from .registration import Fit, fit_near, fits_anywhere
from .view import LONG_SIDE

_SPARSE = 0.05  # of a picture; where boxes cover more, they meet by chance
_PLAIN_CONTRAST = 90  # of a landmark that no change of light hides


def recognise(cards: list[CardMemory], shot: Shot) -> Comparison | None:
    """The card whose landmarks and insects the photo shows."""
    best, best_rank = None, (0, 0)
    for comparison in _fitted(cards, shot):
        assert comparison.fit
        # Dirt on the lens and print on the card outlast a change of card, so it is the insects that decide.
        kept, share = comparison.kept()
        if share >= 0.8 and kept >= 3:
            return comparison
        is_same = share >= 0.5 or comparison.expected.sum() < 3 or (kept >= 3 and share >= 0.25)
        rank = round(kept), len(comparison.fit.known)
        # With no insect to go by, any card but the latest must be known by many specks.
        is_known = kept > 0 or comparison.card is cards[0] or len(comparison.fit.known) >= 8
        if (is_same or is_earlier_state(comparison)) and is_known and rank > best_rank:
            best, best_rank = comparison, rank
    return best


def _fitted(cards: list[CardMemory], shot: Shot) -> Iterator[Comparison]:
    """The cheap fits of every card, and only then the dear ones."""
    seen = shot.landmarks
    near = [fit_near(card.landmarks, seen, card.matrix) for card in cards]
    yield from (Comparison(card, shot, fit.matrix, fit) for card, fit in zip(cards, near, strict=True) if fit)
    for card, fixed in zip(cards, near, strict=True):
        # What stayed in place may be on the lens, with the card shifted behind it.
        known = np.delete(np.arange(len(card.landmarks)), fixed.known if fixed else [])
        rest = np.delete(np.arange(len(seen)), fixed.seen if fixed else [])
        for fit in fits_anywhere(card.landmarks[known], seen[rest]):
            yield Comparison(card, shot, fit.matrix, Fit(fit.matrix, known[fit.known], rest[fit.seen]))


def assume(card: CardMemory, shot: Shot) -> Comparison | None:
    """With no fit: the trap's latest card, unless the photo speaks against that."""
    comparison = Comparison(card, shot, card.matrix, None)
    expected, is_sparse = int(comparison.expected.sum()), shot.coverage < _SPARSE
    if is_washed_out(comparison) or (expected >= 4 and comparison.is_hazy and is_sparse):
        return comparison
    if expected and is_sparse and comparison.share(comparison.detected) >= 0.6:
        return comparison
    may_be_earlier = shot.time < card.facts.first_time or shot.doubtful or card.facts.doubtful
    if may_be_earlier and not len(shot.boxes) and not _has_pattern(shot.landmarks):
        return comparison  # the card while it was still clean
    if _has_pattern(card.landmarks):
        return None
    if comparison.kept()[1] >= 0.5:
        return comparison
    return _follow_lone_insect(comparison) if expected == 1 and len(shot.boxes) else None


def _has_pattern(landmarks: Floats) -> bool:
    """Whether another photo of the card would be sure to fit."""
    return int((landmarks[:, 3] > _PLAIN_CONTRAST).sum()) >= 5


def _follow_lone_insect(comparison: Comparison) -> Comparison | None:
    """One insect is no pattern. If there is one like it near by, a knock has moved it."""
    card, spot = comparison.card, comparison.card.spots["box"][comparison.expected][0]
    steps = (spot - comparison.boxes).reshape(-1, 2, 2)
    nearest = steps[np.abs(steps).max(axis=(1, 2)).argmin()]
    is_alike = np.abs(nearest[1] - nearest[0]).max() < 0.3 * (spot[2:] - spot[:2]).max()
    if not is_alike or np.abs(nearest).max() > LONG_SIDE / 8:
        return None
    x, y = nearest.mean(axis=0)
    return Comparison(card, comparison.shot, np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ card.matrix, None)


def is_washed_out(comparison: Comparison) -> bool:
    """Nothing is found, and the card's colour has gone."""
    shot = comparison.shot
    return not len(shot.boxes) and shot.view.colourfulness < 0.6 * comparison.card.facts.colourfulness - 0.05


def is_earlier_state(comparison: Comparison) -> bool:
    """Where times are unsure: the photo shows some of the card's insects, and none that it lacks."""
    shot, facts = comparison.shot, comparison.card.facts
    if not (shot.doubtful or facts.doubtful or shot.time < facts.last_time):
        return False
    lacking = int((comparison.expected & ~comparison.shown).sum())
    strangers = len(shot.boxes) - len(comparison.found)
    return (
        lacking > 2 * strangers
        and len(comparison.found) >= strangers
        and comparison.share(comparison.shown) < 0.9
    )
