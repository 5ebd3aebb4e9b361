"""Which found boxes are right, what the wrong ones are, and the thresholds that follow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...edge.core.arrays import Indices
from ...edge.core.boxes import iou, match, overlapping_pairs
from ...edge.core.detections import Detections
from ...edge.model.manifest import DEFAULT_THRESHOLD

MIN_IOU = 0.5
THRESHOLDS = np.arange(5, 96) / 100
SMOOTHING = 11  # steps of THRESHOLDS

Kind = Literal["right", "missed", "false", "confused"]


@dataclass(frozen=True)
class Outcome:
    kind: Kind
    xyxy: list[float]  # the found box, or for a miss the label's
    true_class: str | None
    found_class: str | None = None
    score: float | None = None


def claims(truth: Detections, found: Detections, min_iou: float = MIN_IOU) -> Indices:
    """For each found box, the true box of its class that it claims, or -1. Higher scores choose first."""
    box, true = overlapping_pairs(found.xyxy, truth.xyxy)
    overlap = iou(found.xyxy[box], truth.xyxy[true]) * (found.class_id[box] == truth.class_id[true])
    order = np.lexsort((-overlap, -found.score[box]))
    claimed, taken = np.full(len(found), -1), set()
    for pair in order[overlap[order] >= min_iou]:
        if claimed[box[pair]] < 0 and true[pair] not in taken:
            claimed[box[pair]] = true[pair]
            taken.add(true[pair])
    return claimed


def outcomes(
    truth: Detections, found: Detections, classes: Sequence[str], min_iou: float = MIN_IOU
) -> list[Outcome]:
    """What became of each found box, and then the labels that none matches."""
    claimed = claims(truth, found, min_iou)
    wrong, unclaimed = np.flatnonzero(claimed < 0), np.setdiff1d(np.arange(len(truth)), claimed)
    row, column = match(truth.xyxy[unclaimed], found.xyxy[wrong], min_iou)
    claimed[wrong[column]] = unclaimed[row]
    names = [classes[number] for number in truth.class_id]
    listed = []
    for box, score, class_id, true in zip(_corners(found), found.score, found.class_id, claimed, strict=True):
        true_class, found_class = names[true] if true >= 0 else None, classes[class_id]
        kind: Kind = "false" if true < 0 else "right" if true_class == found_class else "confused"
        listed.append(Outcome(kind, box, true_class, found_class, round(float(score), 4)))
    missed = np.delete(unclaimed, row)
    return listed + [
        Outcome("missed", box, names[n]) for n, box in zip(missed, _corners(truth[missed]), strict=True)
    ]


def _corners(boxes: Detections) -> list[list[float]]:
    corners: list[list[float]] = boxes.xyxy.astype(float).round(2).tolist()
    return corners


def confusion_matrix(every: Iterable[Outcome], classes: Sequence[str]) -> Indices:
    """Counts by true class (rows) and found class (columns); the last of each is the background."""
    numbers = {name: number for number, name in enumerate((*classes, None))}
    matrix = np.zeros((len(classes) + 1, len(classes) + 1), np.int64)
    for outcome in every:
        matrix[numbers[outcome.true_class], numbers[outcome.found_class]] += 1
    return matrix


def best_thresholds(
    truth: Sequence[Detections], found: Sequence[Detections], classes: int, min_iou: float = MIN_IOU
) -> tuple[float, ...]:
    """Per class, the score that gives the best F1, from `candidates`.

    F1 is smoothed first and a plateau yields its middle, so that a small set does not pick a lucky edge.
    """
    # When deployed, a cell proposes only its best class: the first of the rows that share its box.
    found = [boxes[np.unique(boxes.xyxy, axis=0, return_index=True)[1]] for boxes in found]
    right = np.concatenate([claims(*pair, min_iou) >= 0 for pair in zip(truth, found, strict=True)])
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
