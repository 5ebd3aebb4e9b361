"""Ridge regression on the features. It is solved in closed form, and so is its cross-validation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from .examples import Examples
from .features import Features
from .likeness import LEAST_EXAMPLES, Likeness
from .scaling import Scaling, Shares
from .species import NOT_AN_INSECT

_SHARES = Shares(head=0.6, texture=0.34, colour=0.045, size=0.015)
_RIDGE, _SECOND_ROW_WEIGHT = 0.25, 0.25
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
        self._scaling = Scaling(examples.features, _SHARES)
        self._bars = np.array([_SURE_TO_DISCARD if name == NOT_AN_INSECT else _SURE for name in self.names])

        points, targets = self._scaling(examples.features), np.eye(len(self.names))[truth]
        rows_of_name = targets.sum(axis=0)
        # A common species' rows each count for less. The 1 gives each name an offset.
        commonness = np.maximum(rows_of_name / rows_of_name.mean(), 0.5)
        slack = _RIDGE * commonness[truth] / _SECOND_ROW_WEIGHT
        slack[examples.first_rows] *= _SECOND_ROW_WEIGHT
        inverse = np.linalg.inv((points @ points.T).astype(np.float64) + 1 + np.diag(slack))
        duals = inverse @ targets
        self._weights, self._offsets = points.T @ duals.astype(np.float32), duals.sum(axis=0)
        self._likeness = Likeness(examples, truth)

        scores = targets.copy()
        for fold in examples.folds:
            scores[fold] -= np.linalg.solve(inverse[np.ix_(fold, fold)], duals[fold])
        self._sharpness = _best_sharpness(scores, truth)
        self.held_out = self._guesses(scores, self._likeness.held_out)
        """For each row of the examples, the guess of a classifier that had not seen it."""

    def __call__(self, features: Features) -> Guesses:
        scores = self._scaling(features) @ self._weights + self._offsets
        return self._guesses(scores, self._likeness(features))

    def _guesses(self, scores: Floats, is_alike: Mask) -> Guesses:
        rows, likeliest = np.arange(len(scores)), scores.argmax(axis=1)
        certainty = _softmax(self._sharpness * scores)[rows, likeliest]
        is_alike = is_alike[rows, likeliest]
        return Guesses(likeliest, certainty, is_alike, is_alike & (certainty >= self._bars[likeliest]))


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
