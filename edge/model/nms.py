"""Greedy non-maximum suppression, with no cap on boxes."""

import cv2
import numpy as np

from ..core.arrays import Boxes, Indices
from ..core.boxes import iou, overlapping_pairs
from ..core.detections import Detections

_CHUNK = 512  # OpenCV's suppression is quadratic, so it sees only this many boxes at a time


def nms(candidates: Detections, max_iou: float) -> Detections:
    """Drop each box that overlaps a better, kept box of its class by more than `max_iou`. Best first."""
    if len(candidates) < 2:
        return candidates
    ranked = candidates[np.argsort(-candidates.score, kind="stable")]
    boxes = ranked.xyxy.astype(np.float64)
    classes = (np.flatnonzero(ranked.class_id == each) for each in set(ranked.class_id.tolist()))
    kept = [rows[_survivors(boxes[rows], max_iou)] if len(rows) > 1 else rows for rows in classes]
    return ranked[np.sort(np.concatenate(kept))]


def _survivors(boxes: Boxes, max_iou: float) -> Indices:
    """Of one class's boxes, which come best first."""
    kept = np.zeros(0, np.intp)
    for start in range(0, len(boxes), _CHUNK):
        rows = np.arange(start, min(start + _CHUNK, len(boxes)))
        if len(kept):
            i, j = overlapping_pairs(boxes[kept], boxes[rows])
            rows = np.delete(rows, j[iou(boxes[kept[i]], boxes[rows[j]]) > max_iou])
        corner_and_sides = boxes[rows]
        corner_and_sides[:, 2:] -= corner_and_sides[:, :2]
        ranks = list(range(len(rows), 0, -1))
        survivors = cv2.dnn.NMSBoxes(corner_and_sides.tolist(), ranks, 0, max_iou)
        kept = np.concatenate([kept, rows[np.asarray(survivors, np.intp)]])
    return kept
