"""The proof that an export finds what its source finds."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..edge.capture.frame import Frame
from ..edge.core.arrays import Floats
from ..edge.core.boxes import iou, overlapping_pairs
from ..edge.core.detections import Detections
from ..edge.detect.detector import Detector
from ..edge.model.decode import scored_boxes
from ..edge.model.description import Model
from ..edge.model.manifest import DEFAULT_THRESHOLD
from ..models.data.photos import LabelledPhoto
from ..models.evaluation.average_precision import precision_table
from ..models.evaluation.predictions import candidates, true_boxes

_SAME_BOX_IOU = 0.5
_CANDIDATES = 20
_LOWEST_SCORE = 1e-6  # engines only approximate the sigmoid's far tail


@dataclass(frozen=True)
class Tolerance:
    score: float
    """A box is lost, or new, if the other model has none in its place even this far under the threshold."""
    share: float
    """Of a class's count: how far the count may move, and how many boxes may be lost, or new."""
    box_iou: float
    """The least median IoU of the boxes that both find."""
    map50: float


TOLERANCES = {
    "fp32": Tolerance(score=0.005, share=0.002, box_iou=0.99, map50=0.002),
    "fp16": Tolerance(score=0.02, share=0.01, box_iou=0.98, map50=0.005),
    "int8": Tolerance(score=0.1, share=0.05, box_iou=0.85, map50=0.01),
}


@dataclass(frozen=True)
class ClassAgreement:
    name: str
    source_count: int
    export_count: int
    lost: int
    new: int
    borderline: int
    """Boxes that both find, and whose scores lie on opposite sides of the threshold."""
    box_iou: float | None

    def faults(self, tolerance: Tolerance) -> Iterator[str]:
        allowed = math.ceil(tolerance.share * max(self.source_count, self.export_count))
        # Borderline boxes tip either way like coins, so among few of them some imbalance is only chance.
        if abs(self.export_count - self.source_count) > max(allowed, 2 * math.sqrt(self.borderline)):
            yield f"counts {self.export_count} of {self.name!r} where the source counts {self.source_count}"
        elif max(self.lost, self.new) > allowed or 0 < self.source_count == self.lost:
            yield f"loses {self.lost} of {self.source_count} boxes of {self.name!r} and adds {self.new}"
        elif self.box_iou is not None and self.box_iou < tolerance.box_iou:
            yield f"moves the boxes of {self.name!r} (median IoU {self.box_iou:.2f})"


@dataclass(frozen=True)
class Figures:
    """Of one of the two models."""

    engine: str
    file_bytes: int
    milliseconds: float
    """For the first photo, from decoded pixels to boxes; the best of three."""
    map50: float | None
    map50_95: float | None


@dataclass(frozen=True)
class Proof:
    photos: int
    classes: list[ClassAgreement]
    source: Figures
    export: Figures
    candidates: bool = False
    """The source finds nothing, so `classes` counts its best boxes below the threshold."""

    def faults(self, tolerance: Tolerance) -> list[str]:
        faults = [fault for each in self.classes for fault in each.faults(tolerance)]
        before, after = self.source.map50, self.export.map50
        if before is not None and after is not None and before - after > tolerance.map50:
            faults.append(f"lowers mAP50 from {before:.3f} to {after:.3f}")
        return faults


def compare(
    source: Detector,
    export: Detector,
    frames: Sequence[Frame],
    labelled: Sequence[LabelledPhoto],
    tolerance: Tolerance,
    on_photo: Callable[[], None],
) -> Proof:
    """`on_photo` is called twice for each frame, and twice more for each labelled photo."""
    thresholds = np.array(source.selection.thresholds, np.float32)
    lowered = tuple(np.maximum(thresholds - tolerance.score, thresholds / 2).tolist())
    found: list[list[Detections]] = []
    for detector in map(copy.copy, (source, export)):
        detector.selection = replace(detector.selection, thresholds=lowered)
        found.append([])
        for frame in frames:
            found[-1].append(detector.detect(frame))
            on_photo()
    classes = [
        agreement(
            name, thresholds[number], *([boxes[boxes.class_id == number] for boxes in side] for side in found)
        )
        for number, name in enumerate(source.classes)
    ]
    before, after = (_figures(detector, frames[0], labelled, on_photo) for detector in (source, export))
    return Proof(len(frames), classes, before, after)


def agreement(
    name: str, threshold: float, source: Sequence[Detections], export: Sequence[Detections]
) -> ClassAgreement:
    forth, back = (
        np.concatenate([_partners(a[a.score > threshold], b) for a, b in zip(first, second, strict=True)])
        for first, second in ((source, export), (export, source))
    )
    lost, new = (int((partners[:, 0] == 0).sum()) for partners in (forth, back))
    borderline = sum(int((partners[:, 1] <= threshold).sum()) for partners in (forth, back)) - lost - new
    overlaps = forth[forth[:, 0] > 0, 0]
    box_iou = float(np.median(overlaps)) if len(overlaps) else None
    return ClassAgreement(name, len(forth), len(back), lost, new, borderline, box_iou)


def candidate_agreement(
    model: Model, source: Floats, export: Floats, tolerance: Tolerance
) -> list[ClassAgreement]:
    """Of the source's best boxes in one raw output, however low they score. Empty if it has none at all.

    Near 0 any two scores are close, so a box is lost if its odds move as far as would lose it at a threshold.
    """
    layout = model.output_layout
    (boxes, scores), (other_boxes, other_scores) = (scored_boxes(each, layout) for each in (source, export))
    allowed = _log_odds(DEFAULT_THRESHOLD) - _log_odds(DEFAULT_THRESHOLD - tolerance.score)
    found = []
    for column, name in enumerate(model.manifest.classes if layout.needs_nms else ["all classes"]):
        best = np.argsort(-scores[:, column], kind="stable")[:_CANDIDATES]
        if len(best := best[layout.needs_nms | (scores[best, column] > _LOWEST_SCORE)]):  # not padding
            moved = abs(_log_odds(scores[best, column]) - _log_odds(other_scores[best, column]))
            if layout.needs_nms:
                overlaps = iou(boxes[best], other_boxes[best])
            else:  # its rows are ranked, and near-ties change places
                overlaps = iou(boxes[best, None], other_boxes).max(axis=1)
            kept = int(((moved <= allowed) & (overlaps >= _SAME_BOX_IOU)).sum())
            found.append(
                ClassAgreement(name, len(best), kept, len(best) - kept, 0, 0, float(np.median(overlaps)))
            )
    return found


def _log_odds(score: Floats | float) -> Floats:
    clipped = np.clip(score, _LOWEST_SCORE, 1 - _LOWEST_SCORE)
    odds: Floats = np.log(clipped / (1 - clipped))
    return odds


def _partners(boxes: Detections, others: Detections) -> Floats:
    """For each box: the best IoU and the best score among the others in its place, or zeros."""
    i, j = overlapping_pairs(boxes.xyxy, others.xyxy)
    pairs = np.stack([iou(boxes.xyxy[i], others.xyxy[j]), others.score[j]], axis=1)
    same = pairs[:, 0] >= _SAME_BOX_IOU
    best = np.zeros((len(boxes), 2))
    np.maximum.at(best, i[same], pairs[same])
    return best


def _figures(
    detector: Detector, frame: Frame, labelled: Sequence[LabelledPhoto], on_photo: Callable[[], None]
) -> Figures:
    layout = detector.framing.layout(frame.size)
    image = detector.framing.pixels(frame, layout)
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        detector.engine.detect(image, layout, detector.selection)
        seconds.append(time.perf_counter() - start)
    map50 = map50_95 = None
    if labelled:
        truth = true_boxes(labelled, detector.classes)
        found = candidates(detector, labelled, on_photo)
        map50, map50_95 = precision_table(truth, found, len(detector.classes)).mean()
    size = detector.model.path.stat().st_size
    return Figures(detector.engine.name, size, 1000 * min(seconds), map50, map50_95)
