"""What a tracker learns of its view: how many boxes are false, where insects arrive, and how they move."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Floats, Mask
from ..tables import Points
from .motion import GAITS

_LEARNING_FRAMES = 50
_LEARNING_SECONDS = 60.0
_FEWEST_STRAYS = 0.02
_RIM = 0.1  # the share of the frame in which insects that come over an edge are first seen


@dataclass
class Scene:
    """Densities are per square pixel."""

    width: int
    height: int
    frames: int = 0
    strays: float = 0.3
    """Sightings a frame that join no track."""
    gait: list[float] = field(default_factory=lambda: [1 / GAITS] * GAITS)
    over_edge: float = 0.0
    from_nowhere: float = 0.0
    seconds: float = 2.0
    """The span in which those arrivals were counted."""

    def depth(self, points: Points) -> Floats:
        """How far inside the frame each point is."""
        x, y = points.real, points.imag
        depth: Floats = np.minimum(np.minimum(x, self.width - x), np.minimum(y, self.height - y))
        return depth

    def false_density(self, score: Floats) -> Floats:
        """Of false boxes in one frame. A score is some evidence, but is not trusted as a probability."""
        belief = np.minimum(np.maximum(score, 0.2), 0.8)
        density: Floats = max(self.strays, _FEWEST_STRAYS) / self._area * (1 / belief - 1)
        return density

    def rim_density(self, points: Points) -> Floats:
        """Of first sightings a second at those points, of insects that came over an edge."""
        on_rim = self.depth(points) < _RIM / 4 * self._area**0.5
        density: Floats = on_rim * (self.over_edge / (self.seconds * _RIM * self._area))
        return density

    def arrival_density(self, over_edge: Mask) -> Floats:
        """Of arrivals a second. Half an arrival of each kind is assumed, so that neither is ruled out."""
        arrivals = self.from_nowhere + 0.5 + over_edge * (self.over_edge + 0.5) / _RIM
        density: Floats = arrivals / (self.seconds * self._area)
        return density

    def learn_arrivals(self, over_edge: Mask) -> None:
        self.over_edge += int(over_edge.sum())
        self.from_nowhere += int((~over_edge).sum())

    def learn_frame(self, seconds: float, strays: int, gaits: Floats) -> None:
        if self.frames:  # the first frame's insects did not just appear
            self.strays += (strays - self.strays) / min(self.frames + 2, _LEARNING_FRAMES)
        self.frames += 1
        kept = min(_LEARNING_SECONDS / (self.seconds + seconds), 1)
        self.seconds = kept * (self.seconds + seconds)
        self.over_edge, self.from_nowhere = kept * self.over_edge, kept * self.from_nowhere
        if len(gaits):
            gait = 0.8 / len(gaits) * gaits.sum(axis=0) + 0.2 / GAITS  # every gait stays possible
            self.gait = (self.gait + (gait - self.gait) / _LEARNING_FRAMES).tolist()

    @property
    def _area(self) -> int:
        return self.width * self.height
