"""Whether two engines compute the same network, judged on their raw outputs for one drawn picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Floats, Image, Size
from ..core.boxes import iou
from ..model.decode import OutputLayout, scored_boxes

_BEST_CELLS = 50


@dataclass(frozen=True)
class Drift:
    score: float
    """The largest change in any score."""
    box: float
    """1 - IoU, for the median of the best-scoring boxes."""

    def is_within(self, limit: "Drift") -> bool:
        return self.score <= limit.score and self.box <= limit.box  # false for NaN

    def __str__(self) -> str:
        return f"scores by {self.score:.2g} and boxes by {self.box:.1%}"


LIMITS = {"fp32": Drift(0.02, 0.01), "fp16": Drift(0.05, 0.03), "int8": Drift(0.35, 0.15)}
"""Wide enough for each precision's rounding, and a GPU's TF32. A broken engine is far outside them."""


def measure_drift(reference: Floats, output: Floats, layout: OutputLayout) -> Drift:
    """Both are one input's output, with no batch axis."""
    if output.shape != reference.shape or not np.isfinite(output).all():
        return Drift(np.nan, np.nan)
    (boxes, scores), (other_boxes, other_scores) = (
        scored_boxes(each, layout) for each in (reference, output)
    )
    best = np.argsort(-scores.max(axis=1), kind="stable")[:_BEST_CELLS]
    if not layout.needs_nms:  # its rows are ranked, and near-ties change places
        best = best[scores[best, 0] > 0]
        overlap = iou(boxes[best, None], other_boxes).max(axis=1)
    else:
        overlap = iou(boxes[best], other_boxes[best])
    return Drift(
        float(np.abs(scores - other_scores).max()), float(1 - np.median(overlap)) if len(best) else 0.0
    )


def drawn_card(size: Size) -> Image:
    """A yellow card with dark, legged shapes of many sizes. It is the same at every call."""
    random = np.random.default_rng(0)
    image = np.clip(random.normal((60, 200, 220), 4, (size[1], size[0], 3)), 0, 255).astype(np.uint8)
    for _ in range(max(size[0] * size[1] // 8000, 2)):
        centre, length = random.integers(size), int(random.integers(5, 20))
        colour = random.integers(10, 70, 3).tolist()
        for foot in centre + random.integers(-length, length, (6, 2)):
            cv2.line(image, centre.tolist(), foot.tolist(), colour, 1, cv2.LINE_AA)
        cv2.ellipse(image, centre.tolist(), (length, length // 2), random.uniform(0, 180), 0, 360, colour, -1)
    return cv2.GaussianBlur(image, (3, 3), 0)
