"""The places on a card where the model has seen an insect, and which of them count.

A spot counts while the photos bear it out. Counting every box that was ever seen would pile up a season's
false and borderline ones; so a sighting adds evidence, a miss takes some away, and old evidence fades.
A spot that leaves no doubt is settled, and counts for good, however the insect decays.
"""

import numpy as np

from ...core.arrays import Boxes, Floats, Indices, Mask
from ...core.boxes import centres, iou, overlapping_pairs, sides
from ..assignment import best_pairs
from ..tables import Table

_FADE = 0.5
_SIGHTING = 0.25
_MISS = 0.35  # so an insect that was seen steadily outlasts a miss, unless its scores were near the threshold
_SURE_MARGIN = 0.4
_CREEP_LENGTHS = 4.0
_CREEP_PHOTOS = 3
_FORGOTTEN_BELOW = -0.99 * _MISS / (1 - _FADE)


def new_spots(count: int, class_count: int) -> Table:
    fields = [
        ("event", "i8"),  # 0 until it first counts
        ("box", "f4", 4),
        ("time", "f8"),
        ("undated", "?"),
        ("level", "f4"),  # its contrast when last detected
        ("votes", "f4", (class_count,)),
        ("sightings", "i4"),
        ("misses", "i4"),
        ("margins", "f4"),  # the sum of its scores' shares of the way from the threshold to 1
        ("evidence", "f4"),
        ("absences", "i4"),  # photos in a row on which its place was bare
        ("settled", "?"),
    ]
    return np.zeros(count, fields)


def counted(spots: Table) -> Mask:
    counts: Mask = spots["settled"] | (spots["evidence"] > 0)
    return counts


def worth_keeping(spots: Table) -> Mask:
    """One that has an event is kept while its mark is, so that it never gets a second."""
    lapsed = np.where(
        spots["event"] > 0, spots["absences"] > _CREEP_PHOTOS, spots["evidence"] < _FORGOTTEN_BELOW
    )
    return counted(spots) | ~lapsed


def pair_in_place(spots: Table, boxes: Boxes) -> tuple[Indices, Indices]:
    """Spots and boxes that are the same insect, one to one."""
    known = spots["box"]
    i, j = overlapping_pairs(known, boxes)
    overlap = iou(known[i], boxes[j])
    length = np.maximum(sides(known[i]), sides(boxes[j])).max(axis=1)
    near = (overlap > 0.2) | ((_distance(known[i], boxes[j]) < 0.35 * length) & (overlap > 0.1))
    # Where two spots have come to lie on one insect, the one that counts takes it.
    return _one_to_one(i[near], j[near], (overlap + 0.3 * counted(spots)[i])[near])


def pair_crept(spots: Table, boxes: Boxes, on_new_mark: Mask) -> tuple[Indices, Indices]:
    """Spots whose places are bare, and boxes that hold the same insect further on."""
    known = spots["box"]
    length = sides(known).max(axis=1)
    i, j = overlapping_pairs(known + _CREEP_LENGTHS * length[:, None] * (-1, -1, 1, 1), boxes)
    distance, ratio = _distance(known[i], boxes[j]) / length[i], sides(boxes[j]).max(axis=1) / length[i]
    reach = np.where(on_new_mark[j], _CREEP_LENGTHS, 1.2)  # after a short step, part of the mark is its own
    near = (distance <= reach) & (abs(np.log(ratio)) < 0.7) & (spots["absences"][i] <= _CREEP_PHOTOS)
    return _one_to_one(i[near], j[near], 1 + _CREEP_LENGTHS - distance[near])


def note_sightings(spots: Table, rows: Indices, margins: Floats) -> None:
    spots["evidence"][rows] = _FADE * spots["evidence"][rows] + _SIGHTING + margins
    spots["sightings"][rows] += 1
    spots["margins"][rows] += margins
    spots["absences"][rows] = 0
    spots["settled"] |= _is_sure(spots, 6, 16)


def note_misses(spots: Table, rows: Indices | Mask) -> None:
    """Something is still there, but the model passed over it."""
    spots["evidence"][rows] = _FADE * spots["evidence"][rows] - _MISS
    spots["misses"][rows] += 1
    spots["absences"][rows] = 0


def note_absences(spots: Table, bare: Mask) -> None:
    """An insect that was plainly stuck stays caught when it falls off. One that only walked by does not."""
    spots["settled"] |= bare & counted(spots) & _is_sure(spots, 2, 3)
    spots["evidence"][bare] = np.minimum(_FADE * spots["evidence"][bare] - _MISS, 0)
    spots["absences"][bare] += 1


def _is_sure(spots: Table, high_scores: int, unbroken: int) -> Mask:
    """Seen so many times with a high score on most photos, or so many times on nearly every photo."""
    seen = spots["sightings"]
    share, is_high = seen / np.maximum(seen + spots["misses"], 1), spots["margins"] >= _SURE_MARGIN * seen
    sure: Mask = (is_high & (seen >= high_scores) & (share >= 0.75)) | ((seen >= unbroken) & (share >= 0.97))
    return sure


def _distance(a: Boxes, b: Boxes) -> Floats:
    distance: Floats = np.linalg.norm(centres(a) - centres(b), axis=1)
    return distance


def _one_to_one(i: Indices, j: Indices, gain: Floats) -> tuple[Indices, Indices]:
    chosen = best_pairs(i, j, gain.astype(float))
    return i[chosen], j[chosen]
