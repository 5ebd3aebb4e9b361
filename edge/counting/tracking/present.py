"""A steady estimate of how many insects are in view, by class and zone.

Tracks bridge missed boxes, drop false ones and settle flickering classes. A running median does the rest.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from ...core.arrays import Indices, Size
from ...core.boxes import centres
from ...core.detections import Detections
from ...core.regions import Regions
from ..tables import Points
from .borders import depth_in
from .tracker import MIN_SIGHTINGS, Tracker

_MEDIAN_SECONDS = 1.0
_UNRELATED_SECONDS = 5.0  # frames further apart are counted like photos

Presence = dict[str | None, list[int]]
"""The number of each class: in the whole view under None, and in each zone under its name."""


class PresentCounter:
    def __init__(
        self, tracker: Tracker, regions: Regions | None = None, state: dict[str, Any] | None = None
    ) -> None:
        self.regions = regions or Regions()
        """May be replaced between frames."""
        self._tracker = tracker
        self._recent: deque[tuple[float, Indices]] = deque()
        if state:
            self._recent.extend((time, np.array(counts)) for time, counts in state["recent"])

    def update(self, detections: Detections, time: float, size: Size) -> Presence:
        """The estimate after one more frame of a video."""
        if self._recent and abs(time - self._recent[-1][0]) > _UNRELATED_SECONDS:
            self._tracker.finish()
        self._tracker.update(detections, time, size)
        tracks = self._tracker.tracks
        # Until tracks can have been confirmed, the boxes are taken at their word.
        in_view = self._tracker.in_view() if self._tracker.frames > MIN_SIGHTINGS else tracks["misses"] == 0
        classes, canvas = tracks["votes"][in_view].argmax(axis=1), self._tracker.canvas
        counts = self._count(tracks["expected"][in_view], classes, canvas)

        recent = self._recent
        while recent and (abs(time - recent[0][0]) > _MEDIAN_SECONDS or recent[0][1].shape != counts.shape):
            recent.popleft()
        recent.append((time, counts))
        return self._named(np.sort([counts for _, counts in recent], axis=0)[len(recent) // 2])

    def count_photo(self, detections: Detections, size: Size) -> Presence:
        """The count in a picture that has nothing to do with the one before."""
        points = centres(detections.xyxy) @ np.array([1, 1j])
        return self._named(self._count(points, detections.class_id, size))

    def state(self) -> dict[str, Any]:
        """All that the counter remembers, fit for JSON."""
        recent = [[time, counts.tolist()] for time, counts in self._recent]
        return {"tracker": self._tracker.state(), "recent": recent}

    def _count(self, points: Points, class_id: Indices, canvas: Size) -> Indices:
        groups = [class_id, *(class_id[depth_in(zone, points, canvas) >= 0] for zone in self.regions.zones)]
        return np.array([np.bincount(group, minlength=self._tracker.class_count) for group in groups])

    def _named(self, counts: Indices) -> Presence:
        return dict(zip([None, *(zone.name for zone in self.regions.zones)], counts.tolist(), strict=True))
