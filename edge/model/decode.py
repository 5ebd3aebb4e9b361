"""From a network's raw output to boxes."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from ..core.arrays import Boxes, Floats, Size
from ..core.boxes import area, xywh_to_xyxy
from ..core.detections import Detections
from ..core.errors import PestwatchError
from .nms import nms


class OutputLayout(Enum):
    CHANNELS = "(4 + classes) x anchors: centre, sides, scores"  # ours, and YOLOv8, 11 and 12
    OBJECTNESS = "anchors x (5 + classes): centre, sides, objectness, scores"  # the original YOLOv5
    FINAL = "rows x 6: corners, score, class"  # NMS inside the graph, or an end-to-end head
    QUERIES = "rows x 6: centre and sides in 0-1, score, class"  # RT-DETR
    QUERY_SCORES = "rows x (4 + classes): centre and sides in 0-1, scores"  # RT-DETR, from older exporters

    @property
    def needs_nms(self) -> bool:
        """Or else it has a fixed number of finished boxes, which a crowded picture can use up."""
        return self in (OutputLayout.CHANNELS, OutputLayout.OBJECTNESS)

    @property
    def in_shares(self) -> bool:
        """Coordinates are shares of the input's sides, and not pixels."""
        return self in (OutputLayout.QUERIES, OutputLayout.QUERY_SCORES)

    @property
    def field_axis(self) -> int:
        return 0 if self is OutputLayout.CHANNELS else 1

    def fields(self, classes: int) -> int:
        """How many numbers describe one box."""
        if self in (OutputLayout.FINAL, OutputLayout.QUERIES):
            return 6
        return classes + (5 if self is OutputLayout.OBJECTNESS else 4)


@dataclass(frozen=True)
class Selection:
    """Which of a network's boxes count."""

    thresholds: tuple[float, ...]
    """Per class: a score must be above this."""
    nms_iou: float
    every_class: bool = False
    """A cell proposes each class that passes, not only its best. Published mAP figures are scored so."""


def decode(output: Floats, layout: OutputLayout, selection: Selection, shape: Size = (1, 1)) -> Detections:
    """The boxes in one input's output (no batch axis), after NMS, in the pixels of that input's `shape`."""
    output = output.astype(np.float32, copy=False)
    thresholds = np.array(selection.thresholds, np.float32)
    if output.shape[layout.field_axis] != layout.fields(len(thresholds)):  # its sides were symbolic
        raise PestwatchError(
            f"the model's output, {list(output.shape)}, is not {layout.value}; export it with a fixed size"
        )
    if not layout.needs_nms:
        output = _final_rows(output, layout, shape)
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


def _final_rows(output: Floats, layout: OutputLayout, shape: Size) -> Floats:
    """An output that needs no NMS, in the FINAL layout and best first."""
    if layout is OutputLayout.FINAL:
        return output
    verdicts = output[:, 4:]
    if layout is OutputLayout.QUERY_SCORES:
        verdicts = np.stack([verdicts.max(axis=1), verdicts.argmax(axis=1)], axis=1)
    rows = np.hstack([xywh_to_xyxy(output) * (shape * 2), verdicts]).astype(np.float32)
    return rows[np.argsort(-rows[:, 4], kind="stable")]


def scored_boxes(output: Floats, layout: OutputLayout) -> tuple[Boxes, Floats]:
    """Every box's corners and scores, with no threshold and no NMS: for comparing two outputs."""
    rows = (output.T if layout is OutputLayout.CHANNELS else output).astype(np.float32)
    if not layout.needs_nms:
        rows = _final_rows(rows, layout, (1, 1))
        return rows[:, :4], rows[:, 4:5]
    scores = rows[:, 5:] * rows[:, 4:5] if layout is OutputLayout.OBJECTNESS else rows[:, 4:]
    return xywh_to_xyxy(rows[:, :4]), scores


def _with_area(found: Detections) -> Detections:
    size = area(found.xyxy)
    return found[(size > 0) & np.isfinite(size)]
