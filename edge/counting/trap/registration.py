"""Registering a photo to a card by their landmarks. A fit stands only if chance would hardly give it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

import numpy as np

from ...core.arrays import Floats, Indices
from ..assignment import pairs_within
from .constellations import Constellations, complex_points
from .contrast import LONG_SIDE
from .homography import Warp

_RADIUS = 3.0  # pixels between a landmark's two images; raising it lets more meet by chance
_WIDER_RADII = (8.0, 18.0)  # for blur, creeping insects and a fit that is still growing
_WHOLE_OF_REACH = 0.97  # of the landmarks near a partner, at which a fit is grown; raising it is slower
_SIZE_RATIO = 1.8  # between a landmark's two images; raising it admits wrong pairs
_CHANCE = 0.01  # raising it takes other cards for this one
_CROWDING = 2.0  # landmarks gather, and so meet by chance more often; raising it loses sparse cards
_SEARCHES = (
    10_000  # that a partial fit must stand out among, in a folder of cards; raising it loses sparse ones
)
_WHOLE = 0.75  # of the landmarks; raising it loses cards with a handful of insects
_ANCHORS = 300  # raising it slows a search by its square; lowering it loses close-ups of crowded cards
_OUTLINE_ANCHORS = 130  # raising it slows ruling out each card, by its square
_VOTES, _LANDMARKS_A_VOTE = (
    5,
    12,
)  # that a guess needs, at most; raising them loses steep views, and saves time
_VOTES_IN_PLACE = 20  # that an unmoved camera is worth; raising it shortlists cards for their print
_GUESSES = 3  # the print, the table and the card may each give one; raising it slows each new card
_ROUNDS = 8  # of growing a fit; raising it slows each new card
_STEADY = 0.3  # pixels of movement that are noise; raising it leaves photos that far out of register


@dataclass(frozen=True, eq=False)
class Landmarks:
    rows: Floats
    """x, y, size and contrast."""

    @cached_property
    def constellations(self) -> Constellations:
        return Constellations(self.rows, _ANCHORS)

    @cached_property
    def outline(self) -> Constellations:
        """Of its largest landmarks only, which is enough to tell most other cards from it."""
        return Constellations(self.rows, _OUTLINE_ANCHORS)


@dataclass(frozen=True)
class Fit:
    warp: Warp
    known: Indices
    seen: Indices
    """The landmarks that it pairs."""


def fits(known: Landmarks, seen: Landmarks, last: Warp) -> Iterator[Fit]:
    """First as if the camera had hardly moved since the `last` photo, and then from any side."""
    card, photo, taken = known.rows, seen.rows, np.zeros(len(seen.rows), bool)
    for radius in (_RADIUS, *_WIDER_RADII):
        first, second = _pairs(card, photo, last, radius)
        if _is_beyond_chance(card, photo, last, len(first), radius, tries=3):
            fit = _grown(card, photo, last, first, second)
            taken[fit.seen] = True
            yield fit
            break
    # What stayed in place may be on the lens, with the card shifted behind it.
    guesses = takewhile(
        lambda guess: guess.votes >= _least_votes(known, seen),
        known.constellations.guesses(seen.constellations),
    )
    for guess in islice((guess for guess in guesses if taken[guess.seen].mean() < 0.7), _GUESSES):
        fit = _grown(card, photo, Warp(guess.homography), guess.known, guess.seen)
        is_whole = len(fit.known) >= _WHOLE * min(len(card), len(photo))
        tries = len(card) * len(photo) * (1 if is_whole else _SEARCHES)
        if _is_beyond_chance(card, photo, fit.warp, len(fit.known) - fit.warp.pairs_needed, _RADIUS, tries):
            taken[fit.seen] = True
            yield fit


def fit_of(known: Landmarks, seen: Landmarks, warp: Warp) -> Fit:
    """For a warp that was found by other means."""
    return Fit(warp, *_pairs(known.rows, seen.rows, warp, _RADIUS))


def promise(known: Landmarks, seen: Landmarks, last: Warp) -> float:
    """Quickly, how likely a fit is, for choosing among many cards. Below 1, there is hardly one."""
    in_place = len(_pairs(known.rows, seen.rows, last, _RADIUS)[0]) / max(
        min(len(known.rows), len(seen.rows)), 1
    )
    guess = next(known.outline.guesses(seen.outline), None)
    return max(guess.votes if guess else 0, _VOTES_IN_PLACE * in_place) / _least_votes(known, seen)


def _least_votes(known: Landmarks, seen: Landmarks) -> int:
    """Among many landmarks, a few agree by chance."""
    return min(1 + min(len(known.rows), len(seen.rows)) // _LANDMARKS_A_VOTE, _VOTES)


def _pairs(known: Floats, seen: Floats, warp: Warp, radius: float) -> tuple[Indices, Indices]:
    """Landmarks of like size that are each other's nearest. The radius is in the coarser of the two views."""
    zoom, moved, targets = warp.zoom(seen), complex_points(warp.to_card(seen)), complex_points(known)
    second, first = pairs_within(moved, radius * np.clip(zoom, 1, 3), targets)
    ratio = (seen[second, 2] * zoom[second] + 2) / (known[first, 2] + 2)
    alike = np.flatnonzero((ratio < _SIZE_RATIO) & (ratio > 1 / _SIZE_RATIO))
    order = alike[np.argsort(abs(moved[second[alike]] - targets[first[alike]]), kind="stable")]
    nearest = [np.unique(side[order], return_index=True)[1] for side in (first, second)]
    mutual = order[np.intersect1d(nearest[0], nearest[1], assume_unique=True)]
    return first[mutual], second[mutual]


def _grown(known: Floats, seen: Floats, guess: Warp, first: Indices, second: Indices) -> Fit:
    """Fits the pairs and pairs again, while that takes in more landmarks."""
    best, warp, radius = Fit(guess, first[:0], second[:0]), guess, _WIDER_RADII[0]
    for _ in range(_ROUNDS):
        if not len(first):
            break
        warp = warp.refitted(seen[second, :2].astype(float), known[first, :2].astype(float))
        if abs(warp.to_card(seen) - guess.to_card(seen)).max() < _STEADY:
            warp = guess
        fit, before = Fit(warp, *_pairs(known, seen, warp, _RADIUS)), len(best.known)
        if len(fit.known) >= before:
            best = fit
        first, second = _pairs(known, seen, warp, radius)
        if len(fit.known) <= before or len(fit.known) >= _WHOLE_OF_REACH * len(first):
            # Far from the few landmarks that hold it so far, a fit may be well out.
            if radius == _WIDER_RADII[1] or 2 * len(fit.known) >= min(len(known), len(seen)):
                break
            radius = _WIDER_RADII[1]
            first, second = _pairs(known, seen, warp, radius)
    return best


def _is_beyond_chance(
    known: Floats, seen: Floats, warp: Warp, paired: int, radius: float, tries: int
) -> bool:
    """Whether so many pairs are unlikely among unrelated points as crowded as these, in so many tries."""
    strewn = _CROWDING * len(known) * len(seen) * math.pi * radius**2 / (0.75 * LONG_SIDE**2)
    if paired <= strewn:
        return False
    astray = [
        len(_pairs(known, seen, warp.shifted(step * radius, 5 * radius), radius)[0]) for step in (-4, 4)
    ]
    expected = max(strewn, (sum(astray) - 1) / 2)
    if paired <= expected:
        return False
    log_tail = paired * math.log(expected) - expected - math.lgamma(paired + 1)
    return log_tail - math.log(1 - expected / (paired + 1)) + math.log(tries) < math.log(_CHANCE)
