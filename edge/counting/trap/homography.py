"""The map between a photo and its card, whose pixels are those of its first photo."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from ...core.arrays import Boxes, Floats
from ...core.boxes import centres, sides
from .contrast import LONG_SIDE

_KNOTS = np.linspace(0, LONG_SIDE, 5)  # of a bend, along each side; more would follow creases, and noise
_KNOT_WIDTH = LONG_SIDE / 3.5
BEND_SHAPE = len(_KNOTS) ** 2, 2
_STIFFNESS = 0.002  # raising it leaves part of a bow unexplained
_INLIER = 2.0  # pixels; raising it lets wrong pairs pull at a fit
_WRONG = 6.0  # pixels; a pair further apart costs no more; raising it lets wrong pairs choose the map
_EXACT = 0.45  # pixels of error that need no freer map; raising it is quicker, and less exact
_BETTER = 0.85  # a freer map must bring the error down to this share; raising it fits noise


@dataclass(frozen=True, eq=False)
class Warp:
    """A smooth bend of the photo, for a card that bows, and then a homography."""

    homography: Floats = field(default_factory=lambda: np.eye(3))
    bend: Floats | None = None

    def to_card(self, points: Floats) -> Floats:
        points = points[:, :2]
        return _project(self.homography, points if self.bend is None else points + _basis(points) @ self.bend)

    def to_photo(self, points: Floats) -> Floats:
        moved = flat = _project(self._inverse, points[:, :2])
        for _ in range(0 if self.bend is None else 2):
            moved = flat - _basis(moved) @ self.bend
        return moved

    def boxes_to_card(self, boxes: Boxes) -> Boxes:
        return _boxes_about(self.to_card(centres(boxes)), self.homography, boxes)

    def boxes_to_photo(self, boxes: Boxes) -> Boxes:
        return _boxes_about(self.to_photo(centres(boxes)), self._inverse, boxes)

    def landmarks_to_card(self, landmarks: Floats) -> Floats:
        """Rows of x, y, size and contrast."""
        sizes = landmarks[:, 2] * self.zoom(landmarks)
        return np.column_stack([self.to_card(landmarks), sizes, landmarks[:, 3]])

    def zoom(self, points: Floats) -> Floats:
        """The card's pixels to one of the photo's, at each of its points."""
        depth = np.maximum(abs(points[:, :2] @ self.homography[2, :2] + self.homography[2, 2]), 1e-9)
        zoom: Floats = np.sqrt(abs(np.linalg.det(self.homography)) / depth**3)
        return zoom

    @cached_property
    def pairs_needed(self) -> int:
        """So many pairs fit a map this free, whatever they are."""
        (a, b, _), (c, d, _), tilt = self.homography.tolist()
        return int(2 + (abs(a - d) + abs(b + c) > 1e-6) + any(tilt[:2]) + 6 * (self.bend is not None))

    def shifted(self, x: float, y: float) -> Warp:
        return Warp(np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ self.homography, self.bend)

    def refitted(self, points: Floats, targets: Floats) -> Warp:
        """As free a map from the points to their targets on the card as they support: a shift, a turn and
        zoom, a tilt, a bow."""

        def error(warp: Warp) -> float:
            """Of the pairs beyond those that such a map always fits."""
            distances = np.sort(np.hypot(*(targets - warp.to_card(points)).T))
            return float(np.minimum(distances[min(warp.pairs_needed - 2, len(points) - 1) :], _WRONG).mean())

        best = self.shifted(*np.median(targets - self.to_card(points), axis=0))
        least = error(best)
        for fewest, fit in ((3, _similarity), (4, _affinity), (7, _homography), (14, None)):
            if len(points) < fewest or least < _EXACT:
                break
            freer = fit(points, targets) if fit else _bent(best.homography, points, targets)
            if freer and freer._is_possible(points) and (its := error(freer)) < _BETTER * least:
                best, least = freer, its
        return best

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.inv(self.homography)

    def _is_possible(self, points: Floats) -> bool:
        """No mirror image, and no view from the card's edge."""
        depth = points @ self.homography[2, :2] + self.homography[2, 2]
        is_upright = bool(np.linalg.det(self.homography) * depth[0] > 0 and np.ptp(depth) < abs(depth).max())
        zoom = self.zoom(points)
        return is_upright and bool(zoom.min() > 1 / 8 and zoom.max() < 8)


def _project(homography: Floats, points: Floats) -> Floats:
    moved = points @ homography[:, :2].T + homography[:, 2]
    projected: Floats = moved[:, :2] / np.where(moved[:, 2:], moved[:, 2:], 1e-9)
    return projected


def _boxes_about(middles: Floats, homography: Floats, boxes: Boxes) -> Boxes:
    """A box keeps its area on the card, and its sides swap as the picture turns."""
    depth = np.maximum(abs(centres(boxes) @ homography[2, :2] + homography[2, 2]), 1e-9)
    jacobian = (homography[:2, :2] - middles[:, :, None] * homography[2, :2]) / depth[:, None, None]
    half = np.sqrt(((jacobian * sides(boxes)[:, None]) ** 2).sum(axis=2)) / 2
    return np.concatenate([middles - half, middles + half], axis=1)


def _similarity(points: Floats, targets: Floats) -> Warp | None:
    matrix, _ = cv2.estimateAffinePartial2D(points, targets, ransacReprojThreshold=_INLIER, maxIters=100)
    return None if matrix is None else Warp(np.vstack([matrix, (0, 0, 1)]))


def _affinity(points: Floats, targets: Floats) -> Warp | None:
    matrix, _ = cv2.estimateAffine2D(points, targets, ransacReprojThreshold=_WRONG, maxIters=100)
    return None if matrix is None else Warp(np.vstack([matrix, (0, 0, 1)]))


def _homography(points: Floats, targets: Floats) -> Warp | None:
    matrix, _ = cv2.findHomography(points, targets, cv2.RANSAC, _INLIER, maxIters=100)
    return None if matrix is None else Warp(matrix)


def _bent(homography: Floats, points: Floats, targets: Floats) -> Warp:
    """Ridge regression of what the homography leaves, reweighted against wrong pairs."""
    basis, left = _basis(points), _project(np.linalg.inv(homography), targets) - points
    weights = np.ones((len(points), 1))
    for _ in range(3):
        weighted = (basis * weights).T
        bend = np.linalg.solve(weighted @ basis + _STIFFNESS * np.eye(len(weighted)), weighted @ left)
        weights = 1 / (1 + ((left - basis @ bend) ** 2).sum(axis=1, keepdims=True) / _INLIER**2)
    return Warp(homography, bend)


def _basis(points: Floats) -> Floats:
    """Gaussians about the knots, so that a bend fades where no landmark holds it."""
    near = np.exp(-0.5 * ((points[:, :, None] - _KNOTS) / _KNOT_WIDTH) ** 2)
    basis: Floats = (near[:, 0, :, None] * near[:, 1, None]).reshape(len(points), len(_KNOTS) ** 2)
    return basis
