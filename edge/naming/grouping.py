"""Look-alikes, for a user to name together."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Indices
from .classifier import Classifier
from .features import Features
from .scaling import Scaling, Shares
from .species import NONE_OF_THESE

_SHARES = Shares(head=0.4, texture=0.35, colour=0.2, size=0.05)  # with no names to go by, colour says more
_LARGEST_GROUP = 24
_ALIKE = 0.35  # as a correlation, among the insects at hand; less gives larger groups with more strays


class Group(NamedTuple):
    events: list[int]
    """The most typical first."""
    name: str | None
    """The likeliest, if they resemble a taught one."""
    certainty: float


def group(events: Indices, features: Features, classifier: Classifier | None, limit: int) -> list[Group]:
    """Up to `limit` insects that are like no other, and then as many groups, which they must not crowd out.

    The least certain come first; or before any teaching, the largest.
    """
    similarity = _similarity(features, features)
    if classifier:
        guesses = classifier(features)
        likeliest = np.where(guesses.is_alike, guesses.likeliest, -1)
        certainty = guesses.certainty * guesses.is_alike
    else:
        likeliest, certainty = np.full(len(events), -1), np.zeros(len(events))
    np.fill_diagonal(similarity, 1)
    is_alike = (similarity >= _ALIKE) & (likeliest[:, None] == likeliest)
    groups, is_free, look_alikes_left = [], np.ones(len(events), bool), is_alike.sum(axis=1)
    while is_free.any():
        seed = np.argmax(look_alikes_left * is_free)
        members = np.flatnonzero(is_alike[seed] & is_free)
        members = members[np.argsort(-similarity[seed, members], kind="stable")[:_LARGEST_GROUP]]
        is_free[members] = False
        look_alikes_left -= is_alike[:, members].sum(axis=1)
        name = classifier.names[likeliest[seed]] if classifier and likeliest[seed] >= 0 else None
        mean_certainty = round(float(certainty[members].mean()), 2)
        groups.append(
            Group(events[members].tolist(), None if name == NONE_OF_THESE else name, mean_certainty)
        )
    groups.sort(key=lambda each: (each.certainty, -len(each.events)))
    alone, together = ([each for each in groups if (len(each.events) > 1) == wanted] for wanted in (0, 1))
    return alone[:limit] + together[:limit]


def nearest(features: Features, to: Features) -> Indices:
    """The rows of `features`, from the most like the one insect in `to`."""
    return np.argsort(-_similarity(features, to)[:, 0], kind="stable")


def _similarity(features: Features, others: Features) -> Floats:
    scaling = Scaling(np.concatenate([features, others]), _SHARES)
    return scaling(features) @ scaling(others).T
