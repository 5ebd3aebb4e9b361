"""Whether an insect resembles a species' examples at all. A classifier only says which it resembles most."""

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from .examples import Examples
from .features import COLOUR, TEXTURE, Features
from .species import NONE_OF_THESE
from .strangers import Strangeness

LEAST_EXAMPLES = 3
"""With fewer, it cannot be told how much a species varies, and nothing is like it."""

_PARTS, _WEIGHTS = (TEXTURE, COLOUR), np.array([0.7, 0.3])
_LEAST_TYPICAL = np.array([1.9, 7.0])  # in levels, as on real cards; near copies would allow nothing
_REACH, _REACH_BESIDE_STRANGERS = 1.6, 1.8
"""How many times further from the mean than the typical example. More names more strangers, which matters
less once the classifier has seen the user's own."""
_ENOUGH_STRANGERS = 10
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
        self._is_known = sizes >= LEAST_EXAMPLES
        typical = np.full((len(sizes), len(_PARTS)), np.inf)
        for own in np.flatnonzero(self._is_known):
            typical[own] = np.median(distances[cluster == own, own], axis=0)
        # A framing that varies more would let in more strangers, and so takes the other's measure.
        least = typical.reshape(-1, _FRAMINGS, len(_PARTS)).min(axis=1).repeat(_FRAMINGS, axis=0)
        strangers = sum(examples.names[row] == NONE_OF_THESE for row in examples.first_rows)
        self._strangeness = Strangeness(examples, truth) if strangers < _ENOUGH_STRANGERS else None
        reach = _REACH if self._strangeness else _REACH_BESIDE_STRANGERS
        self._reach = reach * np.maximum(least, _LEAST_TYPICAL)
        self.held_out = self._within_reach(distances) & (not self._strangeness or self._strangeness.held_out)

    def __call__(self, features: Features) -> Mask:
        """A row an insect, and a column a name."""
        is_near = self._within_reach(_distances(features, self._means))
        return is_near & self._strangeness.allows(features) if self._strangeness else is_near

    def _within_reach(self, distances: Floats) -> Mask:
        is_near = ((distances / self._reach) @ _WEIGHTS <= 1) & self._is_known
        return np.asarray(is_near[:, 0::_FRAMINGS] | is_near[:, 1::_FRAMINGS])


def _distances(features: Features, means: Floats) -> Floats:
    """Root mean square, in levels: insects x means x parts."""
    distances = []
    for part in _PARTS:
        points, centres = features[:, part].astype(np.float32), means[:, part]
        squares = np.einsum("ij,ij->i", points, points)[:, None] - 2 * points @ centres.T
        distances.append(np.sqrt(np.maximum(squares + np.square(centres).sum(axis=1), 0) / points.shape[1]))
    return np.stack(distances, axis=2)
