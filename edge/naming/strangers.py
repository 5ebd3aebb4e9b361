"""Bundled examples of what else comes to a trap, which stand in for a user's own `none of these`."""

from functools import cache
from pathlib import Path

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from .examples import Examples
from .features import Features
from .names_file import load_names
from .ridge import Ridge
from .scaling import Shares

STRANGERS_FILE = Path(__file__).with_name("strangers.names")

_SHARES = Shares(head=0.4, texture=0.4, colour=0.15, size=0.05)
_ALWAYS_ALLOWED, _TIMES_TYPICAL = 0.27, 2.0


class Strangeness:
    """How far an insect lies from the examples towards the strangers, from 0 to 1.

    A taught species may be among those, so each is allowed more than its own examples show.
    """

    def __init__(self, examples: Examples, truth: Indices) -> None:
        features = np.concatenate([examples.features, _bundled()])
        targets = (np.arange(len(features)) >= len(examples))[:, None].astype(float)
        self._ridge = Ridge(features, _SHARES, targets, np.ones(len(features)), examples.folds)
        own = self._ridge.held_out[: len(examples)]
        typical = np.bincount(truth, own[:, 0]) / np.bincount(truth)
        self._most: Floats = np.maximum(_TIMES_TYPICAL * typical, _ALWAYS_ALLOWED)
        self.held_out: Mask = own <= self._most

    def allows(self, features: Features) -> Mask:
        """A row an insect, and a column a name."""
        return self._ridge(features) <= self._most


@cache
def _bundled() -> Features:
    return load_names(STRANGERS_FILE).features
