"""Follows insects from frame to frame.

Boxes need not overlap. A sighting joins a track when that is likelier than its being something new, and a
track is confirmed when its path is too orderly to be a chain of false boxes. Before it counts, it is offered
to the tracks that were lost.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...core.arrays import Floats, Indices, Mask, Size
from ...core.detections import Detections
from ..assignment import best_pairs, pairs_within
from ..tables import Points, Table, table_from_text, table_to_text
from . import motion
from .scene import Scene

LOST_SECONDS = 2.0
MIN_SIGHTINGS = 3
_MIN_EVIDENCE = 7.0  # log of the odds against a chain of false boxes
_MISS_EVIDENCE = 1.5
_MIN_MISSES = 3  # to give a track up, however far apart frames are, as after an outage
_REST_SECONDS = 0.3
_BRIDGED_SECONDS = 0.5
_LONGEST_STEP_SECONDS = 60.0  # an outage or a jump of the clock is not time spent in view
_LONGEST_PATIENCE_SECONDS = 60.0
_SEEN_ODDS = 2.0  # of a sighting just after another. Low, so that a doubtful one waits for more evidence
_UNCONFIRMED_ODDS = 0.5  # factors on those odds
_OUTSIDE_ODDS = 0.015
_MISLED_ODDS = 0.3
_RETURNS_A_SECOND = 1.0  # of a hidden insect
_SIZE_SPREAD = 0.17  # of the logarithm of one insect's size


@dataclass(frozen=True)
class Step:
    """What one frame did. Rows index `Tracker.tracks` as it is after that frame."""

    rows: Indices
    """The track of each detection."""
    confirmed: Indices
    """The detections whose tracks have just been confirmed."""
    ended: Table
    """Confirmed tracks that were given up."""


class Tracker:
    """`tracks` holds the open tracks in order of `id`, in the pixels of the first frame (`canvas`).

    An insect unseen for `lost_seconds` has left. One that stays under `min_seconds` is never confirmed.
    """

    def __init__(
        self,
        class_count: int,
        lost_seconds: float = LOST_SECONDS,
        min_seconds: float = 0.0,
        state: dict[str, Any] | None = None,
    ) -> None:
        self.class_count = class_count
        self._lost_seconds, self._min_seconds = lost_seconds, min_seconds
        fields = [
            *motion.MOTION_FIELDS,
            ("expected", "c16"),  # where it is now, seen or not
            ("perch", "c16"),  # where it has stayed since `perched_at`
            ("former_perch", "c16"),  # where it rested until `left_at`
            *((name, "i8") for name in ("id", "sightings", "misses")),
            *((name, "f8") for name in ("born_at", "seen_at", "perched_at", "left_at")),  # by `clock`
            *((name, "f8") for name in ("first_time", "last_time", "evidence")),
            ("history", "u8"),  # a bit for each recent frame in which it was seen
            ("votes", "f8", (class_count,)),
            ("confirmed", "?"),
            ("outside", "?"),  # it has probably left the frame
        ]
        self.tracks: Table = np.zeros(0, np.dtype(fields, align=True))
        self.clock = 0.0
        """Seconds that only run forward."""
        self._time = 0.0
        self._next_id = 1
        self._scene = Scene(0, 0)
        if state:
            self._restore(state)

    @property
    def frames(self) -> int:
        return self._scene.frames

    @property
    def canvas(self) -> Size:
        return self._scene.width, self._scene.height

    def update(self, detections: Detections, time: float, size: Size) -> Step:
        seconds = min(time - self._time, _LONGEST_STEP_SECONDS) if time > self._time else 0.02
        if not self.frames:
            self._scene, seconds = Scene(*size), 0
        self.clock, self._time = self.clock + seconds, time
        scale = (self.canvas[0] / size[0], self.canvas[1] / size[1])
        left, top, right, bottom = (detections.xyxy * (scale * 2)).T
        seen = (left + right + 1j * (top + bottom)) / 2
        body = np.maximum(right - left + bottom - top, 2) / 2

        rows, confirmed, ended = np.full(len(seen), -1), np.zeros(0, int), self.tracks[:0]
        if len(self.tracks):
            forecast = motion.Forecast(self.tracks, self.clock - self.tracks["seen_at"], self._scene.gait)
            rows = self._follow(forecast, seen, body, detections.score, seconds)
            confirmed = self._confirm(forecast, rows, seconds)
            ended = self._retire(rows)
        strays = np.flatnonzero(rows < 0)
        if len(strays):
            rows[strays] = len(self.tracks) + np.arange(len(strays))
            self._add(seen[strays], body[strays])
        tracks = self.tracks
        tracks["seen_at"][rows], tracks["last_time"][rows] = self.clock, time
        tracks["expected"][rows] = tracks["position"][rows]
        tracks["sightings"][rows] += 1
        tracks["history"] <<= 1
        tracks["history"][rows] |= 1
        tracks["votes"][rows, detections.class_id] += detections.score
        self._scene.learn_frame(seconds, len(strays), tracks["gait"][rows[tracks["confirmed"][rows]]])
        return Step(rows, confirmed, ended)

    def in_view(self) -> Mask:
        """The confirmed tracks that were seen in the last frame, or have only just been missed."""
        tracks = self.tracks
        recent = (tracks["misses"] < _MIN_MISSES) | (self.clock - tracks["seen_at"] <= _BRIDGED_SECONDS)
        in_view: Mask = tracks["confirmed"] & ~tracks["outside"] & recent
        return in_view

    def finish(self) -> Table:
        """Gives up every track, and returns the confirmed ones."""
        ended: Table = self.tracks[self.tracks["confirmed"]]
        self.tracks, self._scene = self.tracks[:0], Scene(0, 0)
        return ended

    def state(self) -> dict[str, Any]:
        numbers = [self.clock, self._time, self._next_id]
        return {"tracks": table_to_text(self.tracks), "scene": asdict(self._scene), "numbers": numbers}

    def _restore(self, state: dict[str, Any]) -> None:
        tracks = table_from_text(state["tracks"])
        if tracks["votes"].shape[1:] == self.tracks["votes"].shape[1:]:
            self.tracks = tracks.astype(self.tracks.dtype)
        self._scene = Scene(**state["scene"])
        self.clock, self._time, self._next_id = state["numbers"]

    def _follow(
        self, forecast: motion.Forecast, seen: Points, body: Floats, score: Floats, seconds: float
    ) -> Indices:
        """Moves the tracks that were seen. Returns the track of each sighting, or -1."""
        tracks = self.tracks
        tracks["expected"] = forecast.expected
        # The forecast hedges on a stop or a turn, so an insect that flies straight on is further out.
        tracks["outside"] = self._scene.depth(1.5 * forecast.expected - 0.5 * tracks["position"]) < 0
        odds = _SEEN_ODDS / (1 + tracks["misses"]) ** 2
        odds[tracks["outside"]] *= _OUTSIDE_ODDS
        odds[~tracks["confirmed"]] *= _UNCONFIRMED_ODDS
        false_density = self._scene.false_density(score)
        new_density = false_density + 2 * seconds * self._scene.rim_density(seen)
        rows, columns = pairs_within(
            forecast.expected, forecast.radius(false_density.min(initial=1) / odds), seen
        )

        density = forecast.density(rows, seen[columns])
        likelihood = density.sum(axis=0) * _likeness(body[columns], tracks["body"][rows])
        gain = np.log(likelihood * odds[rows] / new_density[columns])
        chosen = best_pairs(rows, columns, gain * self._may_be(rows, seen[columns], self.clock))
        rows, columns = rows[chosen], columns[chosen]
        track_of = np.full(len(seen), -1)
        track_of[columns] = rows

        forecast.correct(tracks, rows, seen[columns], density.take(chosen, axis=1))
        tracks["body"][rows] += 0.2 * (body[columns] - tracks["body"][rows])
        tracks["misses"] += 1
        tracks["evidence"] -= _MISS_EVIDENCE
        tracks["evidence"][rows] += _MISS_EVIDENCE + np.log(likelihood[chosen] / false_density[columns])
        tracks["misses"][rows], tracks["outside"][rows] = 0, False
        moved = np.abs(tracks["position"] - tracks["perch"]) > tracks["body"]
        rested = moved & (tracks["seen_at"] - tracks["perched_at"] >= _REST_SECONDS)
        tracks["former_perch"][rested], tracks["left_at"][rested] = tracks["perch"][rested], self.clock
        tracks["perch"][moved], tracks["perched_at"][moved] = tracks["position"][moved], self.clock
        return track_of

    def _confirm(self, forecast: motion.Forecast, track_of: Indices, seconds: float) -> Indices:
        """Returns the sightings that confirm a new insect. A lost insect's return goes to its old track."""
        tracks = self.tracks
        ready = (
            ~tracks["confirmed"]
            & (tracks["misses"] == 0)
            & (tracks["sightings"] + 1 >= MIN_SIGHTINGS)
            & (tracks["evidence"] >= _MIN_EVIDENCE)
        )
        if not ready.any():
            return track_of[:0]
        sightings = np.flatnonzero(ready[track_of] & (track_of >= 0))
        new = tracks.take(track_of[sightings])
        # Where it would have been shortly before its first sighting tells whether it came over the edge.
        before = new["position"] - new["velocity"] * (self.clock - new["born_at"] + 1.5 * seconds)
        over_edge = self._scene.depth(before) < 2 * new["body"]

        rows, columns = self._returns(forecast, new, over_edge)
        if len(rows):
            self._hand_over(track_of[sightings[columns]], rows)
            track_of[sightings[columns]] = rows

        arrived = new["born_at"] <= self.clock - self._min_seconds
        arrived[columns] = False
        tracks["confirmed"][track_of[sightings[arrived]]] = True
        if self.frames > 2 * MIN_SIGHTINGS:  # those that were there from the start did not arrive
            self._scene.learn_arrivals(over_edge[arrived])
        return sightings[arrived]

    def _returns(self, forecast: motion.Forecast, new: Table, over_edge: Mask) -> tuple[Indices, Indices]:
        """Pairs the rows of lost tracks with the indices in `new` of those that are their return."""
        tracks = self.tracks
        lost = np.flatnonzero(tracks["confirmed"] & (tracks["misses"] > 0))
        if not len(lost):
            return lost, lost
        arrival_density = self._scene.arrival_density(over_edge)
        returns = np.where(tracks["outside"], _OUTSIDE_ODDS, 1) * _RETURNS_A_SECOND
        radius = forecast.radius(arrival_density.min() / returns)
        # One that had only just left its perch may have followed a false box, and be there still.
        misled = tracks["seen_at"] - tracks["left_at"] <= _REST_SECONDS
        radius[misled] = np.inf
        rows, columns = pairs_within(forecast.expected[lost], radius[lost], new["position"])
        rows = lost[rows]
        likelihood = forecast.density(rows, new["position"][columns]).sum(axis=0)
        body = tracks["body"][rows]
        at_perch = np.abs(new["position"][columns] - tracks["former_perch"][rows]) < body
        likelihood += (misled[rows] & at_perch) * _MISLED_ODDS / (np.pi * body**2)
        likelihood *= _likeness(new["body"][columns], body) * returns[rows]
        together = tracks["history"][rows] & new["history"][columns]
        apart = together & (together - 1) == 0  # seen side by side at most once, which may be a false box
        apart &= self._may_be(rows, new["position"][columns], new["born_at"][columns])
        chosen = best_pairs(rows, columns, apart * np.log(likelihood / arrival_density[columns]))
        return rows[chosen], columns[chosen]

    def _may_be(self, rows: Indices, seen: Points, at: Floats | float) -> Mask:
        """After `lost_seconds` unseen, as in an outage, only an insect still in its place is the same."""
        tracks = self.tracks
        possible: Mask = at - tracks["seen_at"][rows] <= self._lost_seconds
        if not possible.all():
            possible |= np.abs(seen - tracks["position"][rows]) < tracks["body"][rows]
        return possible

    def _hand_over(self, new: Indices, old: Indices) -> None:
        """The old tracks go on from where the new ones are. The new ones are left to be dropped."""
        tracks = self.tracks
        for name, *_ in (*motion.MOTION_FIELDS, ("misses",), ("outside",)):
            tracks[name][old] = tracks[name][new]
        for name in ("votes", "sightings"):
            tracks[name][old] += tracks[name][new]
        tracks["history"][old] |= tracks["history"][new]
        tracks["misses"][new], tracks["evidence"][new] = _MIN_MISSES, -1

    def _retire(self, track_of: Indices) -> Table:
        """Drops the tracks that are lost, and renumbers `track_of`. Returns the confirmed among them."""
        tracks = self.tracks
        # An insect that has sat for long and vanishes without moving is more likely missed than gone.
        perched = np.minimum((tracks["seen_at"] - tracks["perched_at"]) / 4, _LONGEST_PATIENCE_SECONDS)
        overdue = self.clock - tracks["seen_at"] > np.maximum(perched, self._lost_seconds)
        doubted = ~tracks["confirmed"] & (tracks["evidence"] < 0)
        lost: Mask = (tracks["misses"] >= _MIN_MISSES) & (overdue | doubted)
        if not lost.any():
            return tracks[:0]
        self.tracks = tracks.compress(~lost)
        track_of -= np.cumsum(lost)[track_of] * (track_of >= 0)
        return tracks.compress(lost & tracks["confirmed"])

    def _add(self, seen: Points, body: Floats) -> None:
        before = self.tracks
        self.tracks = np.zeros(len(before) + len(seen), before.dtype)
        self.tracks.view("u1")[: before.nbytes] = before.view("u1")  # far quicker than field by field
        new = self.tracks[len(before) :]
        motion.start(new, seen, body, self._scene.gait)
        new["id"] = self._next_id + np.arange(len(new))
        new["perch"], new["first_time"] = seen, self._time
        new["left_at"] = -np.inf
        new["born_at"] = new["perched_at"] = self.clock
        self._next_id += len(new)


def _likeness(body: Floats, other: Floats) -> Floats:
    """Near 1 for sizes that one insect can show, with a long tail for spread wings."""
    likeness: Floats = (1 + np.log(body / other) ** 2 / (4 * _SIZE_SPREAD**2)) ** -2
    return likeness
