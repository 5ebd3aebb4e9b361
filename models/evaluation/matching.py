"""Which found boxes are right, what the wrong ones are, and the thresholds that follow."""

from collections.abc import Sequence

import numpy as np

from ...edge.core.arrays import Indices
from ...edge.core.boxes import iou, match, overlapping_pairs
from ...edge.core.detections import Detections
from ...edge.model.manifest import DEFAULT_THRESHOLD

MIN_IOU = 0.5
THRESHOLDS = np.arange(5, 96) / 100
SMOOTHING = 11  # steps of THRESHOLDS


def claims(truth: Detections, found: Detections) -> Indices:
    """For each found box, the true box of its class that it claims, or -1. Higher scores choose first."""
    box, true = overlapping_pairs(found.xyxy, truth.xyxy)
    overlap = iou(found.xyxy[box], truth.xyxy[true]) * (found.class_id[box] == truth.class_id[true])
    order = np.lexsort((-overlap, -found.score[box]))
    claimed, taken = np.full(len(found), -1), set()
    for pair in order[overlap[order] >= MIN_IOU]:
        if claimed[box[pair]] < 0 and true[pair] not in taken:
            claimed[box[pair]] = true[pair]
            taken.add(true[pair])
    return claimed


def confusion_matrix(truth: Sequence[Detections], found: Sequence[Detections], classes: int) -> Indices:
    """Counts by true class (rows) and found class (columns); the last of each is the background."""
    matrix = np.zeros((classes + 1, classes + 1), np.int64)
    for true, boxes in zip(truth, found, strict=True):
        claimed = claims(true, boxes)
        right, wrong = boxes.class_id[claimed >= 0], boxes[claimed < 0]
        missed = true[np.setdiff1d(np.arange(len(true)), claimed)]
        row, column = match(missed.xyxy, wrong.xyxy, MIN_IOU)
        np.add.at(matrix, (right, right), 1)
        np.add.at(matrix, (missed.class_id[row], wrong.class_id[column]), 1)
        np.add.at(matrix[:, classes], np.delete(missed.class_id, row), 1)
        np.add.at(matrix[classes], np.delete(wrong.class_id, column), 1)
    return matrix


def best_thresholds(
    truth: Sequence[Detections], found: Sequence[Detections], classes: int
) -> tuple[float, ...]:
    """Per class, the score that gives the best F1, from `candidates`.

    F1 is smoothed first and a plateau yields its middle, so that a small set does not pick a lucky edge.
    """
    # When deployed, a cell proposes only its best class: the first of the rows that share its box.
    found = [boxes[np.unique(boxes.xyxy, axis=0, return_index=True)[1]] for boxes in found]
    right = np.concatenate([claims(true, boxes) >= 0 for true, boxes in zip(truth, found, strict=True)])
    boxes, totals = Detections.concatenate(found), Detections.concatenate(truth).class_id
    chosen = []
    for class_id in range(classes):
        own = boxes.class_id == class_id
        passes = boxes.score[own] > THRESHOLDS[:, None]
        f1 = 2 * passes[:, right[own]].sum(1) / np.maximum(passes.sum(1) + (totals == class_id).sum(), 1)
        smooth = np.convolve(np.pad(f1, SMOOTHING // 2, "edge"), np.ones(SMOOTHING), "valid")
        best = THRESHOLDS[smooth >= smooth.max() - 1e-9]
        chosen.append(float(best[len(best) // 2]) if f1.any() else DEFAULT_THRESHOLD)
    return tuple(chosen)
