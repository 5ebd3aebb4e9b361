"""What a detector found in one picture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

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
    classes: tuple[str, ...] = ()
    """The name of each `class_id`."""
    problem: str = ""
    """Why the picture shows nothing, such as "too dark". Having no rows is then no count of zero."""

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

    def __getitem__(self, rows: int | Sequence[int] | Indices | slice) -> Detections:
        """The rows chosen by an index, indices, a mask or a slice."""
        chosen: Any = [rows] if isinstance(rows, int | np.integer) else rows
        return self._with(self.xyxy[chosen], self.score[chosen], self.class_id[chosen])

    def __iter__(self) -> Iterator[Detections]:
        """Each row on its own."""
        return (self[row] for row in range(len(self)))

    @property
    def labels(self) -> list[str]:
        return [self.classes[number] for number in self.class_id.tolist()]

    def with_boxes(self, xyxy: Boxes) -> Detections:
        return self._with(xyxy.astype(np.float32, copy=False), self.score, self.class_id)

    def counts(self, classes: Sequence[str] = ()) -> dict[str, int]:
        """How many of each class, zeros included. Classes that share a name add up."""
        names = classes or self.classes
        counts = dict.fromkeys(names, 0)
        for name, count in zip(names, np.bincount(self.class_id).tolist(), strict=False):
            counts[name] += count
        return counts

    def to_list(self) -> list[dict[str, Any]]:
        """A `class`, `score` and `xyxy` for each row, fit for JSON or a data frame."""
        scores, boxes = self.score.astype(float).round(4).tolist(), self.xyxy.astype(float).round(2).tolist()
        return [
            {"class": label, "score": score, "xyxy": box}
            for label, score, box in zip(self.labels, scores, boxes, strict=True)
        ]

    def _with(self, xyxy: Boxes, score: Floats, class_id: Indices) -> Detections:
        return Detections(xyxy, score, class_id, self.truncated, self.classes, self.problem)
