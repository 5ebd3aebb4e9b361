"""Boxes of several classes on one insect."""

import numpy as np

from ..core.boxes import iou, overlapping_pairs
from ..core.detections import Detections

_SAME_INSECT_IOU = 0.7


def one_box_an_insect(detections: Detections) -> Detections:
    """A detector in doubt boxes one insect once for each class. The best box stands for them all."""
    if not (detections.class_id != detections.class_id[:1]).any():
        return detections
    xyxy, rank = detections.xyxy, detections.score.argsort().argsort()
    better, worse = overlapping_pairs(xyxy, xyxy)
    double = (rank[better] > rank[worse]) & (detections.class_id[better] != detections.class_id[worse])
    better, worse = better[double], worse[double]
    return detections[
        np.delete(np.arange(len(xyxy)), worse[iou(xyxy[better], xyxy[worse]) > _SAME_INSECT_IOU])
    ]
