"""Whether an insect resembles a species' examples at all. A classifier only says which it resembles most."""

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from .examples import Examples
from .features import COLOUR, TEXTURE, Features

LEAST_EXAMPLES = 3
"""With fewer, it cannot be told how much a species varies, and nothing is like it."""

_PARTS = (TEXTURE, COLOUR)
_REACH = np.array([1.4, 2.3])
"""For each part: how many times further from the mean than the typical example. More names more strangers."""
_LEAST_TYPICAL = np.array(
    [7.0, 5.5]
)  # in levels, as among whiteflies; near copies would otherwise allow nothing
_FRAMINGS = 2


class Likeness:
    """Each species has a mean for its insects' first rows, and another for their second."""

    def __init__(self, examples: Examples, truth: Indices) -> None:
        features = examples.features.astype(np.float32)
        cluster = _FRAMINGS * truth + 1
        cluster[examples.first_rows] -= 1
        members = np.eye(_FRAMINGS * (truth.max() + 1), dtype=np.float32)[cluster]
        sums, sizes = members.T @ features, members.sum(axis=0)
        self._means = sums / np.maximum(sizes, 1)[:, None]

        distances = _distances(features, self._means)
        for fold in examples.folds:
            for own in np.unique(cluster[fold]):
                held = cluster[fold] == own
                mean = (sums[own] - features[fold[held]].sum(axis=0)) / max(sizes[own] - held.sum(), 1)
                distances[fold, own] = _distances(features[fold], mean[None])[:, 0]
        self._reach = np.full((len(sizes), len(_PARTS)), -1.0)
        for own in np.flatnonzero(sizes >= LEAST_EXAMPLES):
            typical = np.median(distances[cluster == own, own], axis=0)
            doubt = 1 + 1 / sizes[own]  # a few examples may by chance be more alike than their kind
            self._reach[own] = _REACH * doubt * np.maximum(typical, _LEAST_TYPICAL)
        self.held_out = self._within_reach(distances)

    def __call__(self, features: Features) -> Mask:
        """A row an insect, and a column a name."""
        return self._within_reach(_distances(features, self._means))

    def _within_reach(self, distances: Floats) -> Mask:
        is_near = (distances <= self._reach).all(axis=2)
        return np.asarray(
            is_near.reshape(len(distances), len(self._reach) // _FRAMINGS, _FRAMINGS).any(axis=2)
        )


def _distances(features: Features, means: Floats) -> Floats:
    """Root mean square, in levels: insects x means x parts."""
    distances = []
    for part in _PARTS:
        points, centres = features[:, part].astype(np.float32), means[:, part]
        squares = np.einsum("ij,ij->i", points, points)[:, None] - 2 * points @ centres.T
        distances.append(np.sqrt(np.maximum(squares + np.square(centres).sum(axis=1), 0) / points.shape[1]))
    return np.stack(distances, axis=2)
