"""The places on a card where the model has seen an insect, and which of them count.

An insect counts while the photos bear it out. Counting every box that was ever seen would pile up a season's
false and borderline ones; so a sighting adds evidence, a miss takes some away, and old evidence fades.
One that leaves no doubt is settled, and counts for good, however it decays.
"""

import numpy as np

from ...core.arrays import Boxes, Floats, Indices, Mask
from ...core.boxes import centres, iou, overlapping_pairs, sides
from ..assignment import best_pairs
from ..tables import Table

CREEP_PHOTOS = 3
"""For so long an insect may be missing, and turn up near by. Raising it takes newcomers for old insects."""

_FADE = 0.5  # the share of its evidence that outlasts a photo; raising it is slower to drop a false box
_SIGHTING = 0.25  # evidence, besides the score's margin; raising it counts more borderline boxes
_MISS = 0.35  # raising it drops a true insect for one miss
_OVERDUE_EVIDENCE = (
    0.9  # raising it loses insects that were missed in their week; lowering it piles up specks
)
_SURE_MARGIN = 0.4  # raising it leaves insects open to withdrawal for longer
_CREEP_LENGTHS = 4.0  # of its body, between two photos; raising it takes newcomers for old insects
_STEP_LENGTHS = (
    1.2  # a step so short that part of the mark is the insect's old one; raising it costs the same
)
_CREEP_SIZE_RATIO = 2.0
_SAME_IOU = 0.2  # raising it counts an insect twice when its box changes
_FORGOTTEN_BELOW = -0.99 * _MISS / (1 - _FADE)


def new_insects(count: int, class_count: int) -> Table:
    fields = [
        ("key", "i8", 2),
        ("inherited", "i8"),
        ("box", "f4", 4),  # on the card, at its last sighting
        ("first_box", "f4", 4),
        ("mark", "f4", 4),  # where `level` was measured
        ("level", "f4"),  # its contrast on the card's reference photo
        ("arrival", "i4"),  # the first of the card's photos with its mark
        ("since", "f8"),  # NaN if unknown
        ("time", "f8"),
        ("votes", "f4", (class_count,)),
        ("label", "i4"),
        ("sightings", "i4"),
        ("misses", "i4"),
        ("absences", "i4"),  # photos in a row on which its place was bare
        ("margins", "f4"),  # summed over its sightings
        ("evidence", "f4"),
        ("settled", "?"),
        ("held", "?"),  # it came among shadows, and may be one
        ("final", "?"),  # its week is over, and its label too is kept
        ("overdue", "?"),  # its week was over before it counted
        ("counted_on", "i8"),  # the observation, with its box and score there; -1 until it first counts
        ("counted_box", "f4", 4),
        ("counted_score", "f4"),
    ]
    insects = np.zeros(count, fields)
    insects["counted_on"] = insects["inherited"] = -1
    return insects


def with_classes(insects: Table, class_count: int) -> Table:
    wider = new_insects(len(insects), class_count)
    for name in set(insects.dtype.names or ()) - {"votes"}:
        wider[name] = insects[name]
    wider["votes"][:, : insects["votes"].shape[1]] = insects["votes"]
    return wider


def counted(insects: Table) -> Mask:
    borne_out = insects["settled"] | (insects["evidence"] > _OVERDUE_EVIDENCE * insects["overdue"])
    counts: Mask = borne_out & ~insects["held"]
    return counts


def worth_keeping(insects: Table) -> Mask:
    """One that has counted is kept while its mark is, so that it never gets a second key."""
    has_counted = insects["counted_on"] >= 0
    lapsed = np.where(has_counted, insects["absences"] > CREEP_PHOTOS, insects["evidence"] < _FORGOTTEN_BELOW)
    return counted(insects) | ~lapsed


def pair_in_place(insects: Table, boxes: Boxes, field: str = "box") -> tuple[Indices, Indices]:
    """Insects and boxes that are the same, one to one."""
    known = insects[field]
    i, j = overlapping_pairs(known, boxes)
    overlap = iou(known[i], boxes[j])
    length = np.maximum(sides(known[i]), sides(boxes[j])).max(axis=1)
    # Models differ on whether a box takes in wings and legs, but not on its middle.
    near = (overlap > _SAME_IOU) | (
        (_distance(known[i], boxes[j]) < 0.35 * length) & (overlap > _SAME_IOU / 2)
    )
    # Where two have come to lie on one box, the one that counts takes it.
    return _one_to_one(i[near], j[near], (overlap + 0.3 * counted(insects)[i])[near])


def pair_crept(insects: Table, boxes: Boxes, on_new_mark: Mask) -> tuple[Indices, Indices]:
    """Insects whose places are bare, and boxes that hold the same ones further on."""
    known = insects["box"]
    length = sides(known).max(axis=1)
    i, j = overlapping_pairs(known + _CREEP_LENGTHS * length[:, None] * (-1, -1, 1, 1), boxes)
    distance, ratio = _distance(known[i], boxes[j]) / length[i], sides(boxes[j]).max(axis=1) / length[i]
    near = distance <= np.where(on_new_mark[j], _CREEP_LENGTHS, _STEP_LENGTHS)
    near &= (ratio < _CREEP_SIZE_RATIO) & (ratio > 1 / _CREEP_SIZE_RATIO)
    near &= insects["absences"][i] <= CREEP_PHOTOS
    return _one_to_one(i[near], j[near], 1 + _CREEP_LENGTHS - distance[near])


def note_sightings(insects: Table, rows: Indices, margins: Floats) -> None:
    insects["evidence"][rows] = _FADE * insects["evidence"][rows] + _SIGHTING + margins
    insects["sightings"][rows] += 1
    insects["margins"][rows] += margins
    insects["absences"][rows] = 0
    insects["settled"][rows] |= (_is_sure(insects, high_scores=6, unbroken=16) & ~insects["held"])[rows]


def note_misses(insects: Table, rows: Indices | Mask) -> None:
    """Something is still there, but the model passed over it."""
    insects["evidence"][rows] = _FADE * insects["evidence"][rows] - _MISS
    insects["misses"][rows] += 1
    insects["absences"][rows] = 0


def note_absences(insects: Table, bare: Mask) -> None:
    """An insect that was plainly stuck stays caught when it falls off. One that only walked by does not."""
    insects["settled"] |= bare & counted(insects) & _is_sure(insects, high_scores=2, unbroken=3)
    insects["evidence"][bare] = np.minimum(_FADE * insects["evidence"][bare] - _MISS, 0)
    insects["absences"][bare] += 1


def close_week(insects: Table) -> None:
    """What counts now counts for good, and what does not can no longer join this week."""
    counts = counted(insects)
    insects["settled"] = insects["final"] = counts
    insects["overdue"] = ~counts


def admit_overdue(insects: Table, sighted: Indices, margins: Floats, there: Mask) -> None:
    """The model finds a somewhat different set on each photo, and finished weeks keep theirs. So of the old
    marks that it newly finds, as many count as clearly outnumber the catches `there` that it misses."""
    passed_over = np.setdiff1d(np.flatnonzero(there), sighted)
    open_rows = np.flatnonzero((insects["overdue"] & ~insects["held"] & ~counted(insects))[sighted])
    surplus = int(len(open_rows) - len(passed_over) - np.sqrt(len(open_rows) + len(passed_over)) + 1)
    likeliest = open_rows[np.argsort(-margins[open_rows], kind="stable")]
    insects["settled"][sighted[likeliest[: max(surplus, 0)]]] = True


def _is_sure(insects: Table, high_scores: int, unbroken: int) -> Mask:
    """Seen so many times with a high score on most photos, or so many times on nearly every photo."""
    seen = insects["sightings"]
    share, is_high = seen / np.maximum(seen + insects["misses"], 1), insects["margins"] >= _SURE_MARGIN * seen
    sure: Mask = (is_high & (seen >= high_scores) & (share >= 0.75)) | ((seen >= unbroken) & (share >= 0.97))
    return sure


def _distance(a: Boxes, b: Boxes) -> Floats:
    distance: Floats = np.linalg.norm(centres(a) - centres(b), axis=1)
    return distance


def _one_to_one(i: Indices, j: Indices, gain: Floats) -> tuple[Indices, Indices]:
    chosen = best_pairs(i, j, gain.astype(float))
    return i[chosen], j[chosen]
