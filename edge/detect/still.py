"""On a fixed camera, inferring only where the picture changed."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Boxes, Image, Mask
from ..core.boxes import area, intersection
from ..core.detections import Detections
from ..model.layout import Layout
from ..model.manifest import Manifest
from ..model.nms import nms

REFRESH_SECONDS = 10.0
"""The whole frame is inferred at least this often."""

_CHANGED_LEVELS = 12  # of 255, in any colour, after a 3 x 3 mean that takes out sensor noise
_RESTLESS_FRAMES = 12  # after so many whole frames in a row, only two in so many are compared
_CELL = 8
_REGION_SIDE = 256  # one shape for all regions, since each new shape costs a compilation
_REACH = 8  # a change this near a box may change the box


@dataclass(frozen=True)
class Change:
    layout: Layout | None
    """What to infer; None if nothing changed."""
    regions: Boxes | None = None
    """The changed part of each input, in scaled pixels; None if the layout is the whole frame's."""


class ChangeFinder:
    """Compares each frame with the pixels last inferred, not with the last frame, so a creep adds up."""

    def __init__(self, manifest: Manifest, allows_regions: bool) -> None:
        self._stride = manifest.stride
        self._context = manifest.context if allows_regions else None
        self._inferred: Image | None = None
        self._refreshed_at = 0.0
        self._whole_frames = 0
        """In a row."""

    def passes_over(self) -> bool:
        """True if so much keeps changing that the next frame is to be inferred whole, with no comparing."""
        if self._context is None:  # beside such a network, comparing costs nothing
            return False
        if self._whole_frames < _RESTLESS_FRAMES or self._whole_frames % _RESTLESS_FRAMES < 2:
            return False
        self._inferred, self._whole_frames = None, self._whole_frames + 1
        return True

    def find(self, scaled_image: Image, layout: Layout, time: float) -> Change:
        change = self._compare(scaled_image, layout, time)
        self._whole_frames = self._whole_frames + 1 if change.layout is layout else 0
        return change

    def _compare(self, scaled_image: Image, layout: Layout, time: float) -> Change:
        smooth = cv2.blur(scaled_image, (3, 3))
        inferred = self._inferred
        if inferred is not None and inferred.shape == smooth.shape and self._is_fresh(time):
            if cv2.norm(smooth, inferred, cv2.NORM_INF) <= _CHANGED_LEVELS:
                return Change(None)
            if change := self._in_regions(smooth, inferred, layout):
                assert change.regions is not None
                for left, top, right, bottom in change.regions.astype(int).tolist():
                    inferred[top:bottom, left:right] = smooth[top:bottom, left:right]
                return change
        self._inferred, self._refreshed_at = smooth, time
        return Change(layout)

    def _is_fresh(self, time: float) -> bool:
        return 0 <= time - self._refreshed_at < REFRESH_SECONDS

    def _in_regions(self, smooth: Image, inferred: Image, layout: Layout) -> Change | None:
        """None where the whole frame is needed, or is no dearer."""
        if self._context is None or min(layout.shape) < _REGION_SIDE:
            return None
        budget = 0.6 * len(layout.origins) * layout.shape[0] * layout.shape[1] / _REGION_SIDE**2
        regions = _changed_boxes(cv2.absdiff(smooth, inferred))
        if len(regions) > budget:
            return None
        # On the whole frame's grid of cells and inside its padding, so that the network sees the same.
        low, high = layout.windows[0, :2], layout.windows[-1, 2:]
        centred = (regions[:, :2] + regions[:, 2:] - _REGION_SIDE) / 2
        origins = np.clip(
            np.round((centred - low) / self._stride) * self._stride + low, low, high - _REGION_SIDE
        )
        needed = intersection(_grown(regions, self._context), np.concatenate([low, high]))
        if (needed[:, :2] < origins).any() or (needed[:, 2:] > origins + _REGION_SIDE).any():
            return None
        corners = tuple((x, y) for x, y in origins.astype(int).tolist())
        return Change(Layout(layout.scaled, (_REGION_SIDE, _REGION_SIDE), corners), regions)


def patch(
    known: Detections, per_region: list[Detections], layout: Layout, regions: Boxes, nms_iou: float
) -> Detections | None:
    """The known boxes with those in the changed regions replaced, all in scaled pixels.

    None if an insect there is too large for its region's input, so that the whole frame is needed.
    """
    stale = _touches(known.xyxy, _grown(regions, _REACH))
    parts = [known[~stale]]
    for found, window, region in zip(per_region, layout.windows, regions, strict=True):
        found = found.with_boxes(found.xyxy + window[[0, 1, 0, 1]])
        # A little farther than what was dropped, so that none falls between; NMS removes the doubles.
        found = found[_touches(found.xyxy, _grown(region[None], 1.5 * _REACH))]
        boxes = np.concatenate([found.xyxy, known.xyxy[_touches(known.xyxy, _grown(region[None], _REACH))]])
        inner_edge = np.concatenate([window[:2] > 0, window[2:] < layout.scaled])
        if (inner_edge & ((boxes - window) * (1, 1, -1, -1) < 2 * _REACH)).any():
            return None
        parts.append(found)
    return nms(Detections.concatenate(parts), nms_iou)


def _changed_boxes(difference: Image) -> Boxes:
    height, width, colours = difference.shape
    rows = difference.reshape(height, -1)
    whole = height // _CELL * _CELL
    bands = rows[:whole].reshape(-1, _CELL, width * colours).max(axis=1)
    if whole < height:
        bands = np.vstack([bands, rows[whole:].max(axis=0)])
    spread = cv2.dilate(bands, np.ones((1, _CELL * colours), np.uint8), anchor=(0, 0))
    cells = (spread[:, :: _CELL * colours] > _CHANGED_LEVELS).astype(np.uint8)
    # Grown by a cell, so that the two ends of one moving insect make one region.
    _, _, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(cells, np.ones((3, 3), np.uint8)))
    corner, sides = stats[1:, :2], stats[1:, 2:4]
    return np.concatenate([corner, corner + sides], axis=1).astype(np.float32) * _CELL


def _grown(boxes: Boxes, pixels: float) -> Boxes:
    return boxes + np.array([-pixels, -pixels, pixels, pixels], np.float32)


def _touches(boxes: Boxes, regions: Boxes) -> Mask:
    touching: Mask = (area(intersection(boxes[:, None], regions)) > 0).any(axis=1)  # type: ignore[assignment,unused-ignore]
    return touching
