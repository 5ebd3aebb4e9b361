"""From a network's raw output to boxes."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from ..core.arrays import Floats
from ..core.boxes import area, xywh_to_xyxy
from ..core.detections import Detections
from .nms import nms


class OutputLayout(Enum):
    CHANNELS = "(4 + classes) x anchors: centre, sides, scores"  # ours, and YOLOv8, 11 and 12
    OBJECTNESS = "anchors x (5 + classes): centre, sides, objectness, scores"  # the original YOLOv5
    FINAL = "rows x 6: corners, score, class"  # NMS inside the graph, or an end-to-end head


@dataclass(frozen=True)
class Selection:
    """Which of a network's boxes count."""

    thresholds: tuple[float, ...]
    """Per class: a score must be above this."""
    nms_iou: float
    every_class: bool = False
    """A cell proposes each class that passes, not only its best. Published mAP figures are scored so."""


def decode(output: Floats, layout: OutputLayout, selection: Selection) -> Detections:
    """The boxes in one input's output (no batch axis), after NMS, in that input's pixels."""
    output = output.astype(np.float32, copy=False)
    thresholds = np.array(selection.thresholds, np.float32)
    if layout is OutputLayout.FINAL:
        score, class_id = output[:, 4], output[:, 5].astype(np.int64)
        full = bool((score > thresholds.min()).all())
        return _with_area(Detections(output[:, :4], score, class_id, full)[score > thresholds[class_id]])

    if layout is OutputLayout.OBJECTNESS:
        rows = output[output[:, 4] > thresholds.min()]
        xywh, scores = rows[:, :4], rows[:, 5:] * rows[:, 4:5]
    else:
        rows = output[:, np.flatnonzero(output[4:].max(axis=0) > thresholds.min())].T
        xywh, scores = rows[:, :4], rows[:, 4:]
    passes = scores > thresholds
    if not selection.every_class and len(thresholds) > 1:
        passes &= np.arange(len(thresholds)) == scores.argmax(axis=1)[:, None]
    cell, class_id = np.nonzero(passes)
    candidates = Detections(xywh_to_xyxy(xywh[cell]), scores[cell, class_id], class_id)
    return nms(_with_area(candidates), selection.nms_iou)


def _with_area(found: Detections) -> Detections:
    size = area(found.xyxy)
    return found[(size > 0) & np.isfinite(size)]
