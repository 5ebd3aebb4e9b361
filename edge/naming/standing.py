"""What cross-validation says of each name."""

from collections.abc import Container
from math import comb
from typing import NamedTuple

import numpy as np

from .classifier import Classifier
from .likeness import LEAST_EXAMPLES
from .species import ANY_INSECT, NONE_OF_THESE, NOT_AN_INSECT

_MOST_LUCK = 0.02
_LEAST_RECALL, _LEAST_PRECISION = 0.6, 0.8
_LEAST_PRECISION_TO_DISCARD = 0.95
_ENOUGH_EXAMPLES, _GOOD_RECALL = 10, 0.8


class SpeciesScore(NamedTuple):
    name: str
    examples: int
    recall: float | None
    """The share of its examples that were given this name, each while it was held out."""
    precision: float | None
    """The share of the examples that were given this name that have it. None if there is no telling."""
    in_use: bool
    advice: str
    """Empty if it needs nothing."""


def standings_of(classifier: Classifier, chosen: Container[str] = ()) -> list[SpeciesScore]:
    """A name is in use if cross-validation supports it, or if it is a species that the user has `chosen`."""
    first, names = classifier.examples.first_rows, classifier.names
    truth, likeliest = classifier.truth[first], classifier.held_out.likeliest[first]
    given = np.where(classifier.held_out.is_sure[first], likeliest, -1)
    standings = []
    for number, name in enumerate(names):
        count, claimed = int(classifier.counts[number]), int(np.sum(given == number))
        right = int(np.sum((given == number) & (truth == number)))
        can_be_given = count >= LEAST_EXAMPLES
        recall = right / count if can_be_given else None
        has_other_species = len(first) - count >= LEAST_EXAMPLES
        precision = right / claimed if claimed and has_other_species else None
        bar = _LEAST_PRECISION_TO_DISCARD if name == NOT_AN_INSECT else _LEAST_PRECISION
        is_good = (recall or 0) >= _LEAST_RECALL and (precision or 0) >= bar
        is_supported = is_good and _luck(right, claimed, count, len(first)) <= _MOST_LUCK
        in_use = is_supported or (can_be_given and name in chosen and name != NOT_AN_INSECT)

        confused = np.r_[likeliest[truth == number], truth[likeliest == number]]
        confusions = np.bincount(confused[confused != number], minlength=1)
        if name in (NONE_OF_THESE, ANY_INSECT):
            advice = ""
        elif count < _ENOUGH_EXAMPLES:
            advice = f"needs {_ENOUGH_EXAMPLES - count} more example{'s' * (_ENOUGH_EXAMPLES - count > 1)}"
        elif not has_other_species:
            advice = "needs examples of other insects, to be told from"
        elif is_supported and (recall or 0) >= _GOOD_RECALL:
            advice = ""
        elif confusions.max() > 1:
            advice = f"is confused with {names[confusions.argmax()]}: both need more examples"
        else:
            advice = "varies a lot: needs more examples"
        standings.append(SpeciesScore(name, count, recall, precision, in_use, advice))
    return standings


def _luck(right: int, claimed: int, count: int, total: int) -> float:
    """Fisher's exact test: the chance that as many blind picks among the examples would do as well."""
    ways = sum(comb(count, hits) * comb(total - count, claimed - hits) for hits in range(right, claimed + 1))
    return ways / comb(total, claimed)
