"""Ridge regression, solved in closed form, and so is its cross-validation."""

from collections.abc import Iterable

import numpy as np

from ..core.arrays import Floats, Indices
from .features import Features
from .scaling import Scaling, Shares

_PENALTY = 0.4


class Ridge:
    """`targets` has a row for each of `features`, which counts by its weight."""

    def __init__(
        self, features: Features, shares: Shares, targets: Floats, weights: Floats, folds: Iterable[Indices]
    ) -> None:
        self._scaling = Scaling(features, shares)
        points = self._scaling(features)
        # The 1 gives each target an offset.
        inverse = np.linalg.inv((points @ points.T).astype(np.float64) + 1 + np.diag(_PENALTY / weights))
        duals = inverse @ targets
        self._slopes, self._offsets = points.T @ duals.astype(np.float32), duals.sum(axis=0)
        self.held_out = targets.copy()
        """For each row of a fold, the estimate of a regression that had not seen that fold."""
        for fold in folds:
            self.held_out[fold] -= np.linalg.solve(inverse[np.ix_(fold, fold)], duals[fold])

    def __call__(self, features: Features) -> Floats:
        estimates: Floats = self._scaling(features) @ self._slopes + self._offsets
        return estimates
