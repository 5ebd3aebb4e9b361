"""Scoring a network while it trains, in a small share of the time."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...edge.core.detections import Detections
from ...edge.core.errors import PestwatchError
from ...edge.detect.detector import Detector
from ..data.photos import LabelledPhoto
from ..evaluation.average_precision import precision_table
from ..evaluation.matching import best_thresholds
from ..evaluation.predictions import candidates, true_boxes
from .recipe import Recipe

TIME_SHARE = 0.1  # of a run, for the validations before its last; and of `minutes`, for any one
# Before this, a network boxes everything, which is slow to score and tells nothing.
FIRST_AFTER_SECONDS, FIRST_AFTER_PROGRESS = 30, 0.1
SHORTEST_ALLOWANCE_SECONDS = 15

_log = logging.getLogger(__name__)


class Validation(NamedTuple):
    map50: float | None
    map50_95: float | None
    thresholds: tuple[float, ...]


class Validator:
    """Says when to validate, and does it. `clock` gives the seconds since the run began."""

    def __init__(self, photos: Sequence[LabelledPhoto], recipe: Recipe, clock: Callable[[], float]) -> None:
        if not any(photo.labels for photo in photos):
            raise PestwatchError("the validation photos have no boxes; check that their labels are in place")
        self._photos, self._clock = photos, clock
        self._every = recipe.validate_every or (1 if recipe.patience else None)
        self._budget_seconds = 60 * (recipe.minutes or math.inf)
        self._last_began: float | None = None
        self._last_seconds = 0.0

    def is_due(self, epoch: int, progress: float) -> bool:
        if progress >= 1 or self._every:
            return progress >= 1 or epoch % (self._every or 1) == 0
        now = self._clock()
        if self._budget_seconds - now < TIME_SHARE * 2 * self._budget_seconds:
            return False  # the last steps, at the lowest rates, gain the most
        if self._last_began is None:
            return now >= FIRST_AFTER_SECONDS or progress >= FIRST_AFTER_PROGRESS
        return TIME_SHARE * (now - self._last_began) >= self._last_seconds

    def score(self, detector: Detector, on_photo: Callable[[], None]) -> Validation:
        began = self._clock()
        if self._last_began is None and self._budget_seconds < math.inf:
            allowance = max(TIME_SHARE * self._budget_seconds, SHORTEST_ALLOWANCE_SECONDS)
            found = self._choose_photos(detector, began + allowance, on_photo)
        else:
            found = candidates(detector, self._photos, on_photo)
        truth, classes = true_boxes(self._photos, detector.classes), detector.classes
        map50, map50_95 = precision_table(truth, found, len(classes)).mean()
        thresholds = best_thresholds(truth, found, len(classes))
        self._last_began, self._last_seconds = began, self._clock() - began
        return Validation(map50, map50_95, thresholds)

    def _choose_photos(
        self, detector: Detector, deadline: float, on_photo: Callable[[], None]
    ) -> list[Detections]:
        """Go through random photos until the deadline, one of each class at least, and keep to those."""
        shuffled = [self._photos[index] for index in np.random.default_rng(0).permutation(len(self._photos))]
        needed = dict.fromkeys({label: photo for photo in shuffled for label in photo.labels}.values())
        order, found = list(needed | dict.fromkeys(shuffled)), []
        for photo in order:
            found += candidates(detector, [photo], on_photo)
            if len(found) >= len(needed) and self._clock() > deadline:
                break
        if len(found) < len(order):
            _log.info("To save time, validation keeps to %d of its %d photos.", len(found), len(order))
        self._photos = order[: len(found)]
        return found
