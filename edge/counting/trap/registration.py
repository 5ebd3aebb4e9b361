"""Laying one photo of a card over another, by the pattern of their landmarks.

Insects look alike, so their positions are matched. A fit stands only if chance would hardly give it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.arrays import Boxes, Floats, Indices
from ...core.boxes import centres, match, sides
from ..tables import Points
from .view import LONG_SIDE

_RADII = (3.0, 8.0, 16.0)  # the wider ones are for blur, and for insects that have all crept a little
_CHANCE = 0.01
_CROWDING = 2.0  # landmarks gather in parts of a card, where they meet by chance more often
_ANCHORS = 24
_ZOOM = 1.6
_SIZE_RATIO = 1.6
_BETTER = 0.7  # a freer map must bring the error down to this share
_STEADY = 0.3  # pixels; a smaller movement is noise


@dataclass(frozen=True)
class Fit:
    matrix: Floats
    """3 x 3, from the photo to the card."""
    known: Indices
    seen: Indices
    """The landmarks that it pairs."""


def move_points(matrix: Floats, points: Floats) -> Floats:
    moved = points[:, :2] @ matrix[:, :2].T + matrix[:, 2]
    return moved[:, :2] / moved[:, 2:]  # type: ignore[no-any-return,unused-ignore]


def move_boxes(matrix: Floats, boxes: Boxes) -> Boxes:
    """A box keeps its area, and its sides swap as the picture turns."""
    middle, stretch = move_points(matrix, centres(boxes)), (matrix[:2, :2] / matrix[2, 2]) ** 2
    half = np.sqrt(sides(boxes) ** 2 @ stretch.T) / 2
    return np.concatenate([middle - half, middle + half], axis=1)


def fit_near(known: Floats, seen: Floats, guess: Floats) -> Fit | None:
    """The fit if the camera has hardly moved from `guess`."""
    for radius in _RADII:
        pairs, _ = _pairs(known, seen, guess, radius)
        if _beyond_chance(len(pairs), len(known), len(seen), radius, len(_RADII)):
            return _refined(known, seen, guess, radius)
    return None


def fits_anywhere(known: Floats, seen: Floats) -> Iterator[Fit]:
    """The fits that any shift, turn and moderate zoom give, the likeliest first."""
    if min(len(known), len(seen)) < 2:
        return
    # The photo with fewer landmarks is the earlier one, and most of its landmarks are on the other.
    backwards = len(known) < len(seen)
    few, many = (known, seen) if backwards else (seen, known)
    for anchors, (turns, shifts) in ((1, _shifts(few, many)), (2, _turns(few, many))):
        hits = _hits(few, many, turns, shifts)
        for best in np.argsort(-hits, kind="stable")[:2]:
            if not _beyond_chance(hits[best] - anchors, min(len(few), _ANCHORS) - anchors, len(many), 5, 1):
                break
            turn, shift = turns[best], shifts[best]
            guess = np.array(
                [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
            )
            fit = _refined(known, seen, np.linalg.inv(guess) if backwards else guess, _RADII[1])
            close, _ = _pairs(known, seen, fit.matrix, _RADII[0])
            if _beyond_chance(len(close) - anchors, len(few) - anchors, len(many), _RADII[0], len(hits)):
                yield fit
                break


def _complex(landmarks: Floats) -> Points:
    points: Points = landmarks[:, 0].astype(float) + 1j * landmarks[:, 1]
    return points


def _alike(few: Floats, many: Floats) -> Floats:
    """For each anchor, which of the many are of about its size."""
    ratio = (few[:_ANCHORS, 2, None] + 1) / (many[:, 2] + 1)
    alike: Floats = (ratio < _SIZE_RATIO) & (ratio > 1 / _SIZE_RATIO)
    return alike


def _shifts(few: Floats, many: Floats) -> tuple[Points, Points]:
    """The shift that takes each anchor to each landmark like it."""
    anchor, partner = np.nonzero(_alike(few, many))
    return np.ones(len(anchor), complex), _complex(many)[partner] - _complex(few)[anchor]


def _turns(few: Floats, many: Floats) -> tuple[Points, Points]:
    """The turn, zoom and shift that take a pair of anchors to each pair of landmarks like them."""
    alike, here, there = _alike(few, many), _complex(few), _complex(many)
    turns, shifts = [], []
    for first in range(len(alike) - 1):
        span = here[first + 1] - here[first]
        starts, ends = there[alike[first]][:100], there[alike[first + 1]][:100]
        turn = (ends - starts[:, None]) / (span or 1e-9)
        start, end = np.nonzero((abs(turn) < _ZOOM) & (abs(turn) > 1 / _ZOOM))
        turns.append(turn[start, end])
        shifts.append(starts[start] - turns[-1] * here[first])
    return np.concatenate(turns), np.concatenate(shifts)


def _hits(few: Floats, many: Floats, turns: Points, shifts: Points) -> Indices:
    """How many anchors each guess lays on a landmark."""
    side = 3 * LONG_SIDE // 2  # at half size, with a margin as wide as a view
    targets = np.zeros((side, side), np.uint8)
    for x, y in np.round((many[:, :2] + LONG_SIDE) / 2 - 0.5).astype(int).tolist():
        cv2.circle(targets, (x, y), 2, (1,), -1)
    hits = np.zeros(len(turns), int)
    turns, shifts = turns / 2, (shifts + LONG_SIDE * (1 + 1j)) / 2
    for anchor in _complex(few[:_ANCHORS]):
        landed = turns * anchor + shifts
        hits += targets.take(landed.imag.astype(int) * side + landed.real.astype(int), mode="clip")
    return hits


def _pairs(known: Floats, seen: Floats, matrix: Floats, radius: float) -> tuple[Indices, Indices]:
    def squares(points: Floats) -> Boxes:
        return np.concatenate([points - radius / 2, points + radius / 2], axis=1)

    return match(squares(known[:, :2]), squares(move_points(matrix, seen)), 1e-6)


def _refined(known: Floats, seen: Floats, guess: Floats, radius: float) -> Fit:
    matrix = guess
    for reach in (radius, 1.5 * _RADII[1], _RADII[0] + 1):
        first, second = _pairs(known, seen, matrix, reach)
        if len(first):
            matrix = _best_map(known[first, :2], seen[second, :2], matrix)
    if np.abs(move_points(matrix, seen) - move_points(guess, seen)).max() < _STEADY:
        matrix = guess
    return Fit(matrix, *_pairs(known, seen, matrix, _RADII[0]))


def _best_map(targets: Floats, points: Floats, matrix: Floats) -> Floats:
    """As free a map as the pairs can support: a shift, then a turn and zoom, then a tilt."""

    def error(candidate: Floats) -> float:
        return float(np.median(np.linalg.norm(targets - move_points(candidate, points), axis=1)))

    x, y = np.median(targets - move_points(matrix, points), axis=0)
    best: Floats = np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ matrix
    spread = np.ptp(points, axis=0)
    if len(points) >= 4 and spread.max() > LONG_SIDE / 5:
        similar, _ = cv2.estimateAffinePartial2D(points, targets, ransacReprojThreshold=1.5)
        if similar is not None and error(turned := np.vstack([similar, (0, 0, 1)])) < _BETTER * error(best):
            best = turned
    if len(points) >= 10 and spread.min() > LONG_SIDE / 4 and error(best) > _STEADY:
        tilted, _ = cv2.findHomography(points, targets, cv2.RANSAC, 1.5)
        if tilted is not None and error(tilted) < _BETTER**2 * error(best):
            best = tilted
    return best


def _beyond_chance(paired: int, first: int, second: int, radius: float, tries: int) -> bool:
    """Whether so many pairs are unlikely among points strewn at random, in any of so many tries."""
    expected = _CROWDING * first * second * (2 * radius) ** 2 / (0.75 * LONG_SIDE**2)
    if paired <= expected:
        return False
    log_tail = paired * math.log(expected) - expected - math.lgamma(paired + 1)
    return log_tail - math.log(1 - expected / (paired + 1)) + math.log(tries) < math.log(_CHANCE)
