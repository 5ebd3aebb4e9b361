"""Telling live insects from marks, in a fixed camera's video, by what moves.

A box counts once the picture in it has changed, so dust and stuck insects do not. A small thing that travels
over a calm background counts too, though the model knows no such insect.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..core.arrays import Boxes, Floats, Image, Mask, Size
from ..core.boxes import area, centres, iou, match, overlapping_pairs, sides
from ..core.detections import Detections
from ..core.interpreter import SMALL_CALLS
from ..core.resizing import scaled_size
from .card import is_sticky_coloured

WORKING_SIDE = 640
_CHANGED_LEVELS = 20  # of 255, beyond what a pixel's shake would explain
_CHANGED_SHARE = 0.03  # of a box
_UPHEAVAL_SHARE = 0.15  # of the picture: the camera or the light has changed, and no insect did it
_RESTLESS_SECONDS = 1.0  # of upheaval on end; motion then tells nothing, and the model's boxes stand
_SECONDS_BETWEEN_LOOKS = 0.4  # for calm, while the picture is restless
_BACKGROUND_SECONDS = 2.0
_SAME_MARK_IOU = 0.6

# An insect may rest for a whole clip. Only a few, plain to see and on no sticky card, are taken to.
_RESTING_SCORE = 0.5
_RESTING_SIDE = 24  # the frame's pixels
_MOST_RESTING = 3

_MOST_BLOBS = 16  # more than this are wind, rain or shaking
_LARGEST_BLOB = 0.2  # of the picture's long side
_JOURNEY = 1.5  # its own lengths, which a swaying leaf's tip does not travel
_FRAGMENT_SHARE = 0.4  # of the area of an insect that was just there; a smaller blob is its wing or leg
_REMEMBERED_SECONDS = 1.0
_BLOB_SCORE = 0.5
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_NO_BOXES: Boxes = np.zeros((0, 4), np.float32)


class Movers:
    """Give it each frame of one video, in order. Its own boxes are in the pixels of a small grey copy."""

    def __init__(self, frame: Size) -> None:
        self._scale = min(WORKING_SIDE / max(frame), 1)
        self._size = scaled_size(frame, self._scale)
        self._background: _Background | None = None
        self._calm_at, self._looked_at = 0.0, -math.inf
        self._marks = self._resting = self._followed = _NO_BOXES
        self._lately_alive, self._alive_at = _NO_BOXES, np.zeros(0)
        self._starts: Floats = np.zeros((0, 2), np.float32)
        """Where each followed thing was first seen; infinite once it is known to be alive."""

    def among(self, found: Detections, image: Image, time: float) -> Detections:
        """Those of the model's boxes that are alive, and the movers that it missed."""
        if 0 <= time - self._looked_at < _SECONDS_BETWEEN_LOOKS:
            return found
        grey = cv2.blur(cv2.cvtColor(cv2.resize(image, self._size), cv2.COLOR_BGR2GRAY), (3, 3))
        if self._looked_at > -math.inf:  # the next frame is compared with this one
            self._background, self._looked_at = _Background(grey, time), -math.inf
            return found
        with SMALL_CALLS:
            return self._among(found, image, grey, time)

    def _among(self, found: Detections, image: Image, grey: Image, time: float) -> Detections:
        boxes = found.xyxy * np.float32(self._scale)
        if self._background is None:
            self._background, self._calm_at = _Background(grey, time), time
            self._resting = boxes[_are_resting(found, image)]
        background = self._background
        changed = background.changes(grey)
        is_calm = changed is not None
        if changed is None:
            background = self._background = _Background(grey, time)
            changed, self._marks = np.zeros_like(grey), _NO_BOXES
            self._resting = boxes[_overlap(boxes, self._followed[np.isinf(self._starts[:, 0])], 0.3)]
        else:
            self._calm_at = time

        alive = self._alive(boxes, changed)
        blobs = self._without_fragments(background.blobs(grey, changed, boxes), boxes[alive], time)
        travellers = blobs[self._have_travelled(boxes[alive], blobs)]
        if not 0 <= time - background.time < _BACKGROUND_SECONDS:
            background.refresh(grey, time, self._followed)
        if not is_calm and time - self._calm_at > _RESTLESS_SECONDS:
            self._looked_at = time
            return found
        if not len(travellers):
            return found[alive]
        return Detections(
            np.concatenate([found.xyxy[alive], travellers / np.float32(self._scale)]),
            np.concatenate([found.score[alive], np.full(len(travellers), _BLOB_SCORE, np.float32)]),
            np.concatenate([found.class_id[alive], np.zeros(len(travellers), np.int64)]),
            found.truncated,
            found.classes,
        )

    def _alive(self, boxes: Boxes, changed: Image) -> Mask:
        # A mark keeps its first box, so that an insect passing over does not wake it, and a creep adds up.
        on_a_mark, marks = match(boxes, self._marks, _SAME_MARK_IOU)
        alive: Mask = _counts(changed, boxes) > _CHANGED_SHARE * area(boxes)
        alive[on_a_mark] = False
        is_new_mark = ~alive
        is_new_mark[on_a_mark] = False
        self._marks = np.concatenate([self._marks[marks], boxes[is_new_mark]])
        return alive | _overlap(boxes, self._resting, 0.3)

    def _without_fragments(self, blobs: Boxes, insects: Boxes, time: float) -> Boxes:
        """Where the model misses a slow insect for a moment, only parts of it differ from the background."""
        kept = np.abs(time - self._alive_at) < _REMEMBERED_SECONDS
        kept &= ~_overlap(self._lately_alive, insects, 0.3)
        missed = self._lately_alive[kept]
        self._lately_alive = np.concatenate([missed, insects])
        self._alive_at = np.concatenate([self._alive_at[kept], np.full(len(insects), time)])
        i, j = overlapping_pairs(blobs, _grown(missed, 0.25))
        return np.delete(blobs, i[area(blobs[i]) < _FRAGMENT_SHARE * area(missed[j])], axis=0)

    def _have_travelled(self, insects: Boxes, blobs: Boxes) -> Mask:
        """Which blobs have. One that takes an insect's place, where the model has lost it, need not."""
        things = np.concatenate([insects, blobs])
        starts = centres(things)
        if len(blobs):
            now, before = match(_grown(things, 2), _grown(self._followed, 2), 0.05)
            starts[now] = self._starts[before]
        starts[: len(insects)] = np.inf
        starts[np.hypot(*(centres(things) - starts).T) > _JOURNEY * sides(things).max(axis=1)] = np.inf
        self._followed, self._starts = things, starts
        travelled: Mask = np.isinf(starts[len(insects) :, 0])
        return travelled


class _Background:
    """The scene as it was a moment ago, and under a live insect, as it was before the insect came."""

    def __init__(self, grey: Image, time: float) -> None:
        self.time = time
        self._set(grey)

    def changes(self, grey: Image) -> Image | None:
        """255 where the picture differs; None after an upheaval."""
        gain = float(np.median((grey[::16, ::16] + 8.0) / (self._grey[::16, ::16] + 8.0)))
        if abs(gain - 1) > 0.03:
            self._set(cv2.convertScaleAbs(self._grey, alpha=gain, beta=8 * (gain - 1)))
        changed = self._outside(grey)
        count = cv2.countNonZero(changed)
        is_upheaval = count > _UPHEAVAL_SHARE * changed.size or (count and self._has_shifted(grey, changed))
        return None if is_upheaval else changed

    def blobs(self, grey: Image, changed: Image, known: Boxes) -> Boxes:
        """The small things that have come, away from the known boxes."""
        outlines = _outlines(changed)
        corners = np.array([cv2.boundingRect(outline) for outline in outlines], np.float32).reshape(-1, 4)
        corners[:, 2:] += corners[:, :2]
        corners = corners[~_overlap(corners, _grown(known, 0.25), 0)]
        if len(corners) > _MOST_BLOBS:
            return _NO_BOXES
        corners = corners[sides(corners).max(axis=1) < _LARGEST_BLOB * max(grey.shape)]
        return np.compress([self._has_come(grey, changed, box) for box in corners], corners, axis=0)

    def refresh(self, grey: Image, time: float, insects: Boxes) -> None:
        fresh = grey.copy()
        for box in _grown(insects, 0.25):
            fresh[_window(box)] = self._grey[_window(box)]
        self.time = time
        self._set(fresh)

    def _set(self, grey: Image) -> None:
        self._grey = grey
        self._darkest = cv2.subtract(cv2.erode(grey, _NEIGHBOURS), np.full_like(grey, _CHANGED_LEVELS))
        self._lightest = cv2.add(cv2.dilate(grey, _NEIGHBOURS), np.full_like(grey, _CHANGED_LEVELS))

    def _outside(self, grey: Image) -> Image:
        return cv2.bitwise_not(cv2.inRange(grey, self._darkest, self._lightest))

    def _has_shifted(self, grey: Image, changed: Image) -> bool:
        """Whether one shift of the camera explains changes that lie all over the picture."""
        if max(cv2.boundingRect(changed)[2:]) < max(grey.shape) / 3 or len(_outlines(changed)) < 6:
            return False
        halves = (cv2.pyrDown(image).astype(np.float32) for image in (self._grey, grey))
        x, y = 2 * np.array(cv2.phaseCorrelate(*halves)[0])
        if math.hypot(x, y) < 1:
            return False
        back = np.array([[1, 0, -x], [0, 1, -y]])
        restored = cv2.warpAffine(grey, back, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        return cv2.countNonZero(self._outside(restored)) < 0.4 * cv2.countNonZero(changed)

    def _has_come(self, grey: Image, changed: Image, box: Boxes) -> bool:
        """It stands out now, and did not before. The place that an insect has left differs too."""
        around = _window(_grown(box, 0.5))
        inside = changed[around] > 0
        if not 4 <= np.count_nonzero(inside) < 0.6 * inside.size:
            return False
        now, before = (
            abs(part[inside].mean() - np.median(part[~inside])) for part in (grey[around], self._grey[around])
        )
        return bool(now > before + _CHANGED_LEVELS / 2)


def _are_resting(found: Detections, image: Image) -> Mask:
    plain: Mask = (found.score > _RESTING_SCORE) & (area(found.xyxy) > _RESTING_SIDE**2)
    return plain & (np.count_nonzero(plain) <= _MOST_RESTING and not is_sticky_coloured(image))


def _outlines(changed: Image) -> list[Floats]:
    if not cv2.countNonZero(changed):
        return []
    joined = cv2.dilate(changed, np.ones((5, 5), np.uint8))  # a body and its wings are one thing
    return list(cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])


def _counts(changed: Image, boxes: Boxes) -> Floats:
    """Of the changed pixels in each box."""
    if not len(boxes) or not cv2.countNonZero(changed):
        return np.zeros(len(boxes))
    sums = cv2.integral(changed)
    left, top, right, bottom = np.round(boxes).astype(int).clip(0, changed.shape[::-1] * 2).T
    counts: Floats = (sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]) / 255
    return counts


def _overlap(boxes: Boxes, others: Boxes, least_iou: float) -> Mask:
    """Which boxes overlap any of the others by more than that."""
    overlapping = np.zeros(len(boxes), bool)
    if len(boxes) and len(others):
        i, j = overlapping_pairs(boxes, others)
        overlapping[i[iou(boxes[i], others[j]) > least_iou]] = True
    return overlapping


def _grown(boxes: Boxes, share: float) -> Boxes:
    """By a share of each one's length, on every side."""
    margin = share * sides(boxes).max(axis=-1, keepdims=True)
    return np.concatenate([boxes[..., :2] - margin, boxes[..., 2:] + margin], axis=-1)


def _window(box: Boxes) -> tuple[slice, slice]:
    left, top, right, bottom = np.maximum(box, 0).astype(int).tolist()
    return slice(top, bottom + 1), slice(left, right + 1)
