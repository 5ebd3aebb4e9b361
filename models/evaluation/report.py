"""Everything that `eval` says about a detector on a set of photos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...edge.core.arrays import Indices
from ...edge.core.boxes import area
from ...edge.core.detections import Detections
from ...edge.detect.detector import Detector
from ..data.photos import LabelledPhoto
from .average_precision import SIZES, PrecisionTable, precision_table
from .matching import MIN_IOU, Outcome, best_thresholds, claims, confusion_matrix, outcomes
from .predictions import Reader, as_taken, candidates, detect_all, true_boxes, unnamed_class


@dataclass(frozen=True)
class Scores:
    """Precision, recall and F1 hold at the thresholds in use. None means there was nothing to measure."""

    boxes: int
    precision: float | None
    recall: float | None
    f1: float | None
    map50: float | None
    map50_95: float | None


@dataclass(frozen=True)
class CountError:
    """Found minus true, per photo."""

    mean_absolute: float
    bias: float
    relative: float | None  # the absolute errors' sum, over the true counts' sum


@dataclass(frozen=True)
class Mistakes:
    false_negatives: int
    background_false_positives: int
    class_confusions: int


@dataclass(frozen=True)
class ClassReport:
    scores: Scores
    count_error: CountError
    threshold: float
    best_threshold: float
    precision_curve: list[float] | None  # at IoU 0.5, for recalls 0, 0.01, ..., 1


@dataclass(frozen=True)
class PhotoReport:
    photo: str
    true: int
    found: int
    problem: str  # why the detector refused it, such as "too dark"; its insects count as missed
    outcomes: list[Outcome]

    @property
    def mistakes(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.kind != "right"]


@dataclass(frozen=True)
class Report:
    overall: Scores
    count_error: CountError
    mistakes: Mistakes
    classes: dict[str, ClassReport]
    sizes: dict[str, Scores]
    confusion_matrix: list[list[int]]  # true class by found class; the last of each is the background
    photos: list[PhotoReport]
    truncated_photos: int  # where the model's own graph capped the boxes
    refused_photos: int


def evaluate(
    detector: Detector,
    photos: Sequence[LabelledPhoto],
    on_photo: Callable[[], None] = lambda: None,
    read: Reader = as_taken,
    min_iou: float = MIN_IOU,
) -> Report:
    """Each photo goes through the detector twice: at a low threshold for mAP, and exactly as deployed."""
    classes = len(detector.classes)
    truth = true_boxes(photos, detector.classes)
    ranked = candidates(detector, photos, on_photo, read)
    found = list(detect_all(detector, photos, on_photo, read, min_iou))
    tally = _Tally(truth, found, precision_table(truth, ranked, classes), min_iou)
    best = best_thresholds(truth, ranked, classes, min_iou)
    own = detector.selection.thresholds
    thresholds = own + (min(own),) * (classes - len(own))  # a taught name has the box's own
    true_counts, found_counts = (
        np.array([np.bincount(boxes.class_id, minlength=classes) for boxes in side])
        for side in (truth, found)
    )
    by_photo = [
        PhotoReport(
            str(photo.path),
            len(true),
            len(boxes),
            boxes.problem,
            outcomes(true, boxes, detector.classes, min_iou),
        )
        for photo, true, boxes in zip(photos, truth, found, strict=True)
    ]
    matrix = confusion_matrix((each for photo in by_photo for each in photo.outcomes), detector.classes)
    return Report(
        tally.scores(),
        _count_error(true_counts.sum(1), found_counts.sum(1)),
        Mistakes(
            int(matrix[:, -1].sum()), int(matrix[-1].sum()), int(matrix[:-1, :-1].sum() - matrix.trace())
        ),
        {
            name: ClassReport(
                tally.scores(class_id=number),
                _count_error(true_counts[:, number], found_counts[:, number]),
                thresholds[number],
                best[number],
                tally.table.curve(number).tolist() if true_counts[:, number].any() else None,
            )
            for number, name in enumerate(detector.classes)
            if name != unnamed_class(detector, photos)
        },
        {size: tally.scores(size) for size in SIZES if size != "all"},
        matrix.tolist(),
        by_photo,
        sum(boxes.truncated for boxes in found),
        sum(bool(boxes.problem) for boxes in found),
    )


class _Tally:
    """The boxes of all photos. A right box counts in the size band of the true box that it claims."""

    def __init__(
        self, truth: Sequence[Detections], found: Sequence[Detections], table: PrecisionTable, min_iou: float
    ) -> None:
        self.table = table
        right, areas = [], []
        for true, boxes in zip(truth, found, strict=True):
            claimed = claims(true, boxes, min_iou)
            right.append(claimed >= 0)
            areas.append(area(boxes.xyxy))
            areas[-1][right[-1]] = area(true.xyxy)[claimed[right[-1]]]
        every_true = Detections.concatenate(truth)
        self._right = np.concatenate(right)
        self._found = np.concatenate(areas), Detections.concatenate(found).class_id
        self._true = area(every_true.xyxy), every_true.class_id

    def scores(self, size: str = "all", class_id: int | None = None) -> Scores:
        low, high = SIZES[size]
        in_truth, in_found = (
            (low <= areas) & (areas < high) & (class_id is None or ids == class_id)
            for areas, ids in (self._true, self._found)
        )
        true, found, right = int(in_truth.sum()), int(in_found.sum()), int(self._right[in_found].sum())
        ratios = _ratio(right, found), _ratio(right, true), _ratio(2 * right, true + found)
        return Scores(true, *ratios, *self.table.mean(size, class_id))


def _count_error(true: Indices, found: Indices) -> CountError:
    error = found - true
    return CountError(
        float(np.abs(error).mean()), float(error.mean()), _ratio(np.abs(error).sum(), true.sum())
    )


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
