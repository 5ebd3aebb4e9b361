"""Each insect's likeliest name, and whether that is sure enough to give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from .examples import Examples
from .features import Features
from .likeness import LEAST_EXAMPLES, Likeness
from .ridge import Ridge
from .scaling import Shares
from .species import NONE_OF_THESE, NOT_AN_INSECT

_SHARES = Shares(head=0.63, texture=0.285, colour=0.045, size=0.04)
_SECOND_ROW_WEIGHT = 0.25
_SURE, _SURE_TO_DISCARD = 0.6, 0.9
_SHARPNESSES = np.arange(1.0, 12.5, 0.5)


class Guesses(NamedTuple):
    likeliest: Indices
    """Into `Classifier.names`."""
    certainty: Floats
    """That name's probability, from 0 to 1, if the insect is one of those taught."""
    is_alike: Mask
    """It resembles that name's examples."""
    is_sure: Mask
    """It is alike, and certain enough."""


class Classifier:
    def __init__(self, examples: Examples) -> None:
        self.examples = examples
        self.names = tuple(sorted(set(examples.names)))
        self.truth = truth = np.array([self.names.index(name) for name in examples.names])
        self.counts = np.bincount(truth[examples.first_rows], minlength=len(self.names))

        rows_of_name = np.bincount(truth)
        # A common species' rows each count for less.
        weights = _SECOND_ROW_WEIGHT / np.maximum(rows_of_name / rows_of_name.mean(), 0.5)[truth]
        weights[examples.first_rows] /= _SECOND_ROW_WEIGHT
        self._ridge = Ridge(
            examples.features, _SHARES, np.eye(len(self.names))[truth], weights, examples.folds
        )
        self._likeness = Likeness(examples, truth)
        self._sharpness = _best_sharpness(self._ridge.held_out, truth)
        self.held_out = self._guesses(self._ridge.held_out, self._likeness.held_out)
        """For each row of the examples, the guess of a classifier that had not seen it."""

    def __call__(self, features: Features) -> Guesses:
        return self._guesses(self._ridge(features), self._likeness(features))

    def _guesses(self, scores: Floats, is_alike: Mask) -> Guesses:
        rows, likeliest = np.arange(len(scores)), scores.argmax(axis=1)
        chances = _softmax(self._sharpness * scores)
        certainty, is_alike = chances[rows, likeliest], is_alike[rows, likeliest]
        # "None of these" is many things, of which some resemble each species, so it need only be beaten.
        in_contest = chances @ [name != NONE_OF_THESE for name in self.names]
        is_discarded = np.array(self.names)[likeliest] == NOT_AN_INSECT
        bar = np.where(is_discarded, _SURE_TO_DISCARD, _SURE * in_contest)
        return Guesses(likeliest, certainty, is_alike, is_alike & (certainty >= bar))


def _best_sharpness(scores: Floats, truth: Indices) -> float:
    """The factor that turns held-out scores into the truest probabilities."""
    rows, peers = np.arange(len(truth)), np.bincount(truth)[truth]
    weights = (peers >= LEAST_EXAMPLES) / peers  # a lone example cannot be named once it is held out
    losses = [-weights @ np.log(_softmax(each * scores)[rows, truth] + 1e-3) for each in _SHARPNESSES]
    return float(_SHARPNESSES[np.argmin(losses)])


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=1, keepdims=True)
    return shares
