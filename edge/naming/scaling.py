"""The space in which insects are compared."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from .features import COLOUR, HEAD, SIZE, TEXTURE, Features

_PARTS = (HEAD, TEXTURE, COLOUR, SIZE)


class Shares(NamedTuple):
    head: float
    texture: float
    colour: float
    size: float


class Scaling:
    """Puts features in a space where each kind has its share of a dot product, whatever its width."""

    def __init__(self, features: Features, shares: Shares) -> None:
        self._shares = shares
        self._mean = features.mean(axis=0, dtype=np.float32)
        deviation = features.std(axis=0, dtype=np.float32)
        self._gain = np.ones_like(deviation)
        for part in _PARTS:
            self._gain[part] = 1 / (deviation[part] + max(0.2 * deviation[part].mean(), 0.5))

    def __call__(self, features: Features) -> Floats:
        points: Floats = features - self._mean
        points *= self._gain
        for part, share in zip(_PARTS, self._shares, strict=True):
            block = points[:, part]
            if part in (HEAD, TEXTURE):
                block *= np.sqrt(share / (np.einsum("ij,ij->i", block, block) + 1e-6))[:, None]
            else:  # clipped, so that another camera's scale cannot outweigh an insect's shape
                block[:] = block.clip(-3, 3) * (share / block.shape[1]) ** 0.5
        return points
