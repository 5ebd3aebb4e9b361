"""Average precision, from the COCO evaluator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from ...edge.core.arrays import Floats
from ...edge.core.boxes import area, sides
from ...edge.core.detections import Detections

# COCO's bands of box area, in the photo's pixels.
SIZES = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}


@dataclass(frozen=True)
class PrecisionTable:
    precision: Floats
    """(IoU from 0.5 to 0.95, recall from 0 to 1, class, size). It is -1 where there is nothing to find."""

    def mean(self, size: str = "all", class_id: int | None = None) -> tuple[float | None, float | None]:
        """AP50 and AP50-95 of one class, or their means over the classes that are present."""
        table = self.precision[..., list(SIZES).index(size)]
        table = table if class_id is None else table[..., class_id]
        if not (table >= 0).any():
            return None, None
        return float(table[0][table[0] >= 0].mean()), float(table[table >= 0].mean())

    def curve(self, class_id: int) -> Floats:
        """Precision at IoU 0.5, for 101 recalls."""
        return self.precision[0, :, class_id, 0]


def precision_table(truth: Sequence[Detections], found: Sequence[Detections], classes: int) -> PrecisionTable:
    evaluator = COCOeval_faster(_as_coco(truth, classes), _as_coco(found, classes), "bbox")
    evaluator.params.maxDets = [max(1, *map(len, found))]
    evaluator.params.areaRng = [list(band) for band in SIZES.values()]
    evaluator.evaluate()
    evaluator.accumulate()
    return PrecisionTable(np.array(evaluator.eval["precision"])[..., 0])


def _as_coco(photos: Sequence[Detections], classes: int) -> Any:
    boxes = Detections.concatenate(photos)
    columns = {
        "id": range(1, len(boxes) + 1),
        "image_id": np.repeat(np.arange(len(photos)), [len(photo) for photo in photos]).tolist(),
        "category_id": boxes.class_id.tolist(),
        "bbox": np.hstack([boxes.xyxy[:, :2], sides(boxes.xyxy)]).tolist(),
        "area": area(boxes.xyxy).tolist(),
        "score": boxes.score.tolist(),
        "iscrowd": [0] * len(boxes),
    }
    return COCO(
        {
            "images": [{"id": number} for number in range(len(photos))],
            "categories": [{"id": number} for number in range(classes)],
            "annotations": [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ],
        }
    )
