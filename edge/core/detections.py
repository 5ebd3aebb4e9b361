"""What a detector found in one picture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Boxes, Floats, Indices


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, a row an insect."""

    xyxy: Boxes
    score: Floats
    class_id: Indices
    truncated: bool = False
    """The model's own graph capped the boxes, so there may be more insects than rows."""

    def __post_init__(self) -> None:
        if self.xyxy.shape != (len(self.score), 4) or self.class_id.shape != self.score.shape:
            raise ValueError("xyxy must be N x 4, with N scores and N classes")

    @classmethod
    def empty(cls) -> Detections:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.score for part in parts]),
            np.concatenate([part.class_id for part in parts]),
            any(part.truncated for part in parts),
        )

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: Indices | slice) -> Detections:
        """The rows chosen by indices, a mask or a slice."""
        return Detections(self.xyxy[rows], self.score[rows], self.class_id[rows], self.truncated)

    def with_boxes(self, xyxy: Boxes) -> Detections:
        return Detections(xyxy.astype(np.float32, copy=False), self.score, self.class_id, self.truncated)

    def counts(self, classes: Sequence[str]) -> dict[str, int]:
        """How many of each class, zeros included. Classes that share a name add up."""
        counts = dict.fromkeys(classes, 0)
        for name, count in zip(classes, np.bincount(self.class_id).tolist(), strict=False):
            counts[name] += count
        return counts
