"""Whether a photo shows a given card."""

import numpy as np

from ...core.arrays import Floats
from ...core.boxes import centres, sides
from .card_state import CardState
from .comparison import KNOCK, Comparison
from .photo import Photo
from .registration import Fit, Landmarks, fit_of, fits

_FEW = 3  # insects, which are no pattern; raising it trusts print and dirt for longer
_CERTAIN, _LIKELY, _POSSIBLE = 0.8, 0.5, 0.25  # shares of insects kept; raising them loses weathered cards
_PATTERN = 5  # plain landmarks that are sure to fit; raising it assumes more cards to be the last one
_PLAIN_CONTRAST = 90  # of a landmark that no change of light hides
_ALIKE = 0.3  # by which a box's sides may differ after a knock; raising it mistakes lone insects
_SPECKS = 8  # by which a card with no insect is known among others; raising it loses clean cards
_SPARSE = 60  # landmarks, below which faint ones are tried too; raising it slows each new card
_FULL_CARD, _MOMENT_SECONDS = 20, 3600.0  # so many insects do not land so soon, whatever print cards share


def recognise(card: CardState, photo: Photo) -> Comparison | None:
    """The photo laid over the card, if it shows the card's landmarks and insects."""
    best = None
    for fit in fits(card.landmarks, photo.landmarks, card.warp):
        comparison = Comparison(card, photo, fit.warp, fit)
        if leaves_no_doubt(comparison):
            return comparison
        if _is_same(comparison) and (best is None or rank(comparison) > rank(best)):
            best = comparison
    if best and best.fit:  # it may have followed a tree's shadows, as they swayed together
        unmoved = Comparison(card, photo, card.warp, Fit(card.warp, best.fit.known[:0], best.fit.seen[:0]))
        if unmoved.share(unmoved.detected) > best.share(best.detected):
            return unmoved
    return best or _by_faint_specks(card, photo)


def is_certain(comparison: Comparison) -> bool:
    # Dirt on the lens and print on the card outlast a change of card, so it is the insects that decide.
    kept, share = comparison.kept
    return share >= _CERTAIN and kept >= _FEW


def leaves_no_doubt(comparison: Comparison) -> bool:
    """Certain, or with so few insects that nothing turns on it."""
    return is_certain(comparison) or not (comparison.strangers or comparison.lacking.any())


def is_known(comparison: Comparison) -> bool:
    """With no insect to go by, any card but the latest must be known by many specks."""
    paired = rank(comparison)[1]
    return comparison.kept[0] > 0 or paired >= max(_SPECKS, _LIKELY * len(comparison.card.landmarks.rows))


def rank(comparison: Comparison) -> tuple[int, int]:
    return round(comparison.kept[0]), len(comparison.fit.known) if comparison.fit else 0


def assume(card: CardState, photo: Photo) -> Comparison | None:
    """With no fit: the trap's latest card, unless the photo speaks against that."""
    comparison = Comparison(card, photo, card.warp)
    expected = int(comparison.expected.sum())
    if comparison.is_washed_out or (expected > _FEW and comparison.is_hazy and photo.is_sparse):
        return comparison
    in_place = comparison.share(comparison.detected) if expected and photo.is_sparse else 0
    if in_place > _LIKELY or (in_place >= _POSSIBLE and len(comparison.found) > _FEW):
        return comparison
    if (photo.unsure or card.unsure) and not len(photo.boxes) and not _has_pattern(photo.landmarks.rows):
        return comparison  # the card while it was still clean
    if _has_pattern(card.landmarks.rows):
        return None
    if comparison.kept[1] >= _LIKELY and not _is_sudden(comparison):
        return comparison
    return _follow_knock(comparison) if 0 < expected < _PATTERN else None


def _by_faint_specks(card: CardState, photo: Photo) -> Comparison | None:
    """Two views of a sparse card may share too few plain landmarks to rule out chance."""
    is_sparse = min(len(card.landmarks.rows), len(photo.landmarks.rows)) < _SPARSE
    if not is_sparse or len(card.insects) < _FEW or not card.photos[-1].quality:
        return None
    specks = card.load(card.photos[-1].observation).contrast.faint_landmarks
    known = Landmarks(card.warp.landmarks_to_card(specks))
    for fit in fits(known, Landmarks(photo.contrast.faint_landmarks), card.warp):
        comparison = Comparison(card, photo, fit.warp, fit_of(card.landmarks, photo.landmarks, fit.warp))
        if is_certain(comparison):  # by its insects, since such specks may be on the lens
            return comparison
    return None


def _is_same(comparison: Comparison) -> bool:
    kept, share = comparison.kept
    if comparison.expected.sum() < _FEW:
        return not _is_sudden(comparison)
    # Two crowded cards with the same print share half of their marks, but few boxes and few landmarks.
    found, card, photo = len(comparison.found), comparison.card, comparison.photo
    paired = rank(comparison)[1] / min(len(card.landmarks.rows), len(photo.landmarks.rows))
    return (
        share >= _CERTAIN
        or (share >= _LIKELY and paired >= _LIKELY)
        or (share >= _POSSIBLE and kept >= _FEW and found >= comparison.strangers)
        or found >= max(_PATTERN, _CERTAIN * len(comparison.boxes))
        or comparison.is_earlier_state
    )


def _is_sudden(comparison: Comparison) -> bool:
    photo, card = comparison.photo, comparison.card
    is_soon = not (photo.unsure or card.unsure) and photo.time - card.photos[-1].time < _MOMENT_SECONDS
    is_unlike = rank(comparison)[1] < _LIKELY * len(photo.landmarks.rows)
    return is_soon and is_unlike and comparison.strangers > _FULL_CARD


def _has_pattern(landmarks: Floats) -> bool:
    return int((landmarks[:, 3] > _PLAIN_CONTRAST).sum()) >= _PATTERN


def _follow_knock(comparison: Comparison) -> Comparison | None:
    """A few insects are no pattern. If one short shift lays them all on their likes, it was a knock."""
    card, photo = comparison.card, comparison.photo
    known = card.insects["box"][comparison.expected][0]
    steps = centres(known) - centres(comparison.boxes)
    steps = steps[abs(sides(comparison.boxes) - sides(known)).max(axis=1) < _ALIKE * sides(known).max()]
    for step in sorted(steps[abs(steps).max(axis=1) < KNOCK].tolist(), key=lambda step: np.hypot(*step)):
        shifted = Comparison(card, photo, card.warp.shifted(*step))
        if shifted.expected.any() and shifted.share(shifted.detected) >= _CERTAIN:
            return shifted
    return None
