"""Two views of one card. Their mean score is steadier than either, and a speck seldom passes in both."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Size
from ..core.boxes import area, match
from ..core.detections import Detections
from ..model.nms import nms

SECOND_SCALE = 0.8
"""Of the first view's. The second is also upside down."""
FAINTEST_SHARE = 0.3
"""Of the model's threshold. A lower score in one view counts as none."""

_SAME_INSECT_IOU = 0.3
_SIZE_WEIGHT = 0.5  # fitted on validation photos


def upside_down(found: Detections, size: Size) -> Detections:
    return found.with_boxes(np.array(size * 2) - found.xyxy[:, [2, 3, 0, 1]])


def averaged(first: Detections, second: Detections, faintest: float, nms_iou: float) -> Detections:
    """Each insect with the mean of its two scores and boxes, and the class of the better."""
    rows, other_rows = (np.flatnonzero(view.score > faintest) for view in (first, second))
    i, j = match(first.xyxy[rows], second.xyxy[other_rows], _SAME_INSECT_IOU)
    i, j = rows[i], len(first) + other_rows[j]
    both = Detections.concatenate([first, second])
    xyxy, score, class_id = both.xyxy.copy(), both.score / 2, both.class_id.copy()
    class_id[i] = class_id[np.where(score[i] >= score[j], i, j)]
    xyxy[i], score[i] = (xyxy[i] + xyxy[j]) / 2, score[i] + score[j]
    joined = Detections(xyxy, score, class_id, both.truncated, first.classes, first.problem)
    return nms(joined[np.delete(np.arange(len(joined)), j)], nms_iou)


def weighed_by_size(found: Detections, typical_side: float) -> Detections:
    """At one score, a box much smaller than the card's insects is less often right than a large one."""
    ratio = np.clip(np.sqrt(area(found.xyxy)) / typical_side, 0.5, 1.6)
    return replace(found, score=np.minimum(found.score * ratio**_SIZE_WEIGHT, 1).astype(np.float32))
