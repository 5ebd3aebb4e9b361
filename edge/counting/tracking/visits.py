"""Counts visitors: each insect once, with its dwell time, its entries to zones and its crossings of lines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from ...core.arrays import Size
from ...core.detections import Detections
from ...core.regions import Line, Regions, Zone
from ..tables import Table
from .borders import Borders
from .tracker import Tracker


@dataclass(frozen=True)
class _Event:
    visit: int
    time: float
    class_id: int
    """The vote of the sightings so far, weighted by their scores."""


@dataclass(frozen=True)
class VisitBegan(_Event):
    """`time` is the first sighting; the score and box are those of the frame that confirmed it."""

    score: float
    xyxy: tuple[float, float, float, float]


@dataclass(frozen=True)
class VisitEnded(_Event):
    """`time` is the last sighting, and the score is the mean of all of them."""

    score: float
    dwell_seconds: float


@dataclass(frozen=True)
class ZoneEntered(_Event):
    zone: str


@dataclass(frozen=True)
class LineCrossed(_Event):
    line: str
    direction: Literal["in", "out"]


VisitEvent = VisitBegan | VisitEnded | ZoneEntered | LineCrossed


class VisitCounter:
    """Each track that the tracker confirms is a visit. `state` is what `state()` gave, less the tracker's."""

    def __init__(
        self, tracker: Tracker, regions: Regions | None = None, state: dict[str, Any] | None = None
    ) -> None:
        self.regions = regions or Regions()
        """May be replaced between frames."""
        self.visits_in_view: list[int] = []
        """For each detection of the last frame, the number of its visit, or 0 while it is unconfirmed."""
        self._tracker = tracker
        self._borders = Borders(self.regions, state and state["borders"])

    def update(self, detections: Detections, time: float, size: Size) -> list[VisitEvent]:
        step = self._tracker.update(detections, time, size)
        tracks = self._tracker.tracks
        self.visits_in_view = (tracks["id"] * tracks["confirmed"])[step.rows].tolist()
        events = self._endings(step.ended)
        for index in step.confirmed.tolist():
            track, box = tracks[step.rows[index]], tuple(detections.xyxy[index].tolist())
            events.append(VisitBegan(*_heading(track, "first_time"), float(detections.score[index]), box))
        self._borders.regions = self.regions
        changes = self._borders.update(tracks, step.rows, self._tracker.canvas)
        return events + [_passage(region, tracks[row], side) for region, row, side in changes]

    def finish(self) -> list[VisitEvent]:
        """Ends the open visits, as at the end of a video."""
        return self._endings(self._tracker.finish())

    def state(self) -> dict[str, Any]:
        """All that the counter remembers, fit for JSON."""
        return {"tracker": self._tracker.state(), "borders": self._borders.state()}

    def _endings(self, ended: Table) -> list[VisitEvent]:
        events = [_passage(line, ended[row], side) for line, row, side in self._borders.last_crossings(ended)]
        for track in ended:
            score, dwell = track["votes"].sum() / track["sightings"], track["seen_at"] - track["born_at"]
            events.append(VisitEnded(*_heading(track), float(score), float(dwell)))
        return events


def _heading(track: Table, time: str = "last_time") -> tuple[int, float, int]:
    return int(track["id"]), float(track[time]), int(track["votes"].argmax())


def _passage(region: Zone | Line, track: Table, side: int) -> VisitEvent:
    if isinstance(region, Zone):
        return ZoneEntered(*_heading(track), region.name)
    return LineCrossed(*_heading(track), region.name, "in" if side > 0 else "out")
