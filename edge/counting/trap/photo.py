"""An observation as it is counted: under the thresholds in force, with the user's own boxes."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Boxes, Mask
from ...core.boxes import area, centres, iou
from .contrast import LONG_SIDE, ContrastMap
from .observation import Observation
from .registration import Landmarks
from .statements import MarkedInsect

_REPLACED_IOU = 0.5  # a model's box that overlaps a user's so far gives way; raising it counts some twice


class Photo:
    """The arrays have a row for each box that passed. An `unsure` photo may be out of order."""

    def __init__(
        self,
        observation: Observation,
        time: float,
        unsure: bool = False,
        thresholds: Mapping[str, float] | None = None,
        marked: Sequence[MarkedInsect] = (),
    ) -> None:
        self.observation, self.time, self.unsure = observation, time, unsure
        found, self.scale = observation.detections, LONG_SIDE / max(observation.size)
        own = zip(observation.classes, observation.thresholds, strict=True)
        floor = np.array([(thresholds or {}).get(name, value) for name, value in own], np.float32)[
            found.class_id
        ]
        passed = (found.score > floor) | (observation.inherited is not None)
        drawn = np.array([mark.box for mark in marked], np.float32).reshape(-1, 4)
        for box in [mark.replaces or mark.box for mark in marked] + drawn.tolist():
            passed &= iou(found.xyxy, np.array(box)) < _REPLACED_IOU
        rows, ones = np.flatnonzero(passed), np.ones(len(marked))
        self.rows = np.append(rows, len(found) + np.arange(len(marked)))
        """In the observation's detections, after which come the user's."""
        self.xyxy: Boxes = np.concatenate([found.xyxy[rows], drawn])
        self.boxes: Boxes = self.xyxy.astype(float) * self.scale
        self.score = np.append(found.score[rows], ones)
        self.margin = np.append(
            np.maximum(found.score - floor, 0)[rows] / np.maximum(1 - floor[rows], 1e-6), ones
        )
        """How far its score lies from the threshold towards 1."""
        self.classes = [*observation.classes, *(mark.label for mark in marked)]
        self.class_id = np.append(found.class_id[rows], len(observation.classes) + np.arange(len(marked)))
        self.by_user: Mask = self.rows >= len(found)
        self.landmarks = Landmarks(observation.landmarks)

    @cached_property
    def contrast(self) -> ContrastMap:
        return ContrastMap(self.observation.contrast)

    @property
    def is_sparse(self) -> bool:
        """Where boxes cover more of a picture, they meet by chance."""
        return bool(area(self.boxes).sum() < 0.05 * np.prod(self.observation.size) * self.scale**2)

    @property
    def coverage(self) -> float:
        """The share of the picture that lies in boxes."""
        if (past := self.observation.past) and past.coverage is not None:
            return past.coverage
        covered = np.zeros(np.ceil(np.multiply(self.observation.size[::-1], self.scale)).astype(int), bool)
        for left, top, right, bottom in np.maximum(np.round(self.boxes), 0).astype(int).tolist():
            covered[top:bottom, left:right] = True
        return float(np.count_nonzero(covered) / covered.size)

    def holds(self, boxes: Boxes) -> Mask:
        middles = centres(boxes) / self.scale
        return np.asarray(((middles >= 0) & (middles < self.observation.size)).all(axis=1))
