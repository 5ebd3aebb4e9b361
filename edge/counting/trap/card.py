"""All that is remembered of one card, and how a photo of it changes that."""

from __future__ import annotations

import io
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Boxes, Floats, Indices, Mask
from ...core.boxes import centres
from ...core.detections import Detections
from ..tables import Table
from . import spots as rules
from .marks import UNKNOWN, Marks
from .registration import Fit, move_boxes, move_points
from .view import View

_BARE = 0.3  # of a spot's contrast
_LEFT = 0.7  # below this, its insect may have moved off it
_FAINT = 0.6
_RECENT_PHOTOS = 3


@dataclass(frozen=True, eq=False)
class Shot:
    """A photo as the counter takes it."""

    view: View
    detections: Detections
    time: float
    source: str = ""
    series: str = ""
    """The same for photos that are probably of one trap."""
    doubtful: bool = False

    @cached_property
    def boxes(self) -> Boxes:
        return self.detections.xyxy * self.view.scale

    @cached_property
    def landmarks(self) -> Floats:
        return self.view.landmarks(self.boxes)

    @cached_property
    def coverage(self) -> float:
        """The share of the picture that lies in boxes."""
        covered = np.zeros_like(self.view.contrast, bool)
        for left, top, right, bottom in np.round(self.boxes).astype(int).tolist():
            covered[top:bottom, left:right] = True
        return float(np.count_nonzero(covered) / covered.size)


@dataclass
class Facts:
    id: int
    source: str
    series: str
    classes: list[str]
    first_time: float
    recent_times: list[float]
    """Of the last few photos."""
    colourfulness: float
    doubtful: bool
    recognised: bool
    """It followed another card without being declared."""
    coverage: float = 0.0

    @property
    def last_time(self) -> float:
        return self.recent_times[-1]


class Comparison:
    """A photo laid over a card. The masks have an entry for each spot."""

    def __init__(self, card: CardMemory, shot: Shot, matrix: Floats, fit: Fit | None) -> None:
        self.card, self.shot, self.matrix, self.fit = card, shot, matrix, fit
        spots, view = card.spots, shot.view
        places = move_boxes(np.linalg.inv(matrix), spots["box"])
        self.boxes = move_boxes(matrix, shot.boxes)
        self.rows, self.found = rules.pair_in_place(spots, self.boxes)
        self.detected = np.isin(np.arange(len(spots)), self.rows)
        self.in_view = ((centres(places) >= 0) & (centres(places) < view.size)).all(axis=1) | self.detected
        self.expected = rules.counted(spots) & (spots["absences"] == 0) & self.in_view
        if shot.time < card.facts.last_time:
            self.expected &= spots["time"] <= max(shot.time, card.facts.first_time)
        self.traced = view.stands_out(places)
        strength, there = (view.levels(places) + 0.5) / (spots["level"] + 0.5), self.expected & self.traced
        all_there = there.sum() >= 2 and self.share(self.traced) >= 0.6
        self.gain = float(np.median(strength[there])) if all_there else 1.0
        """Of the insects' contrast, since they were last detected. A flash halves what daylight gives."""
        self.strength = strength / np.clip(self.gain, _BARE, 1)
        self.shown = self.detected | (self.in_view & (self.strength > _BARE))
        # On a crowded card, a box holds something wherever it is put.
        elsewhere = np.concatenate([places + step for step in (-31, 23, 43)])
        by_level = view.levels(elsewhere) > _BARE * np.tile(spots["level"], 3)
        self._by_chance = (by_level | view.stands_out(elsewhere)).reshape(3, -1).mean(axis=0)

    def share(self, mask: Mask) -> float:
        """Of the insects that the photo should show; 1 if it should show none."""
        return float(mask[self.expected].mean()) if self.expected.any() else 1.0

    def kept(self) -> tuple[float, float]:
        """How many of those insects are still there, beyond chance, and what share that is."""
        if not self.expected.any():
            return 0.0, 1.0
        chance = min(self.share(self._by_chance), 0.9)
        share = max(self.share(self.shown | self.traced) - chance, 0) / (1 - chance)
        return share * int(self.expected.sum()), share

    @property
    def is_faint(self) -> bool:
        return self.gain < _FAINT

    @property
    def is_hazy(self) -> bool:
        """The insects are there, but so faint that the model loses most of them."""
        enough = (0.9 if self.gain < _BARE else 0.5) * self.expected.sum()
        finds_few = len(self.boxes) < enough or self.share(self.detected) < 0.2
        return self.is_faint and finds_few


@dataclass
class CardMemory:
    facts: Facts
    matrix: Floats
    """From the last photo to the card, whose pixels are those of its first."""
    landmarks: Floats
    spots: Table
    marks: Marks

    @classmethod
    def blank(cls, facts: Facts, shot: Shot) -> CardMemory:
        spots = rules.new_spots(0, len(facts.classes))
        return cls(facts, np.eye(3), shot.landmarks, spots, Marks.blank(shot.view.size))

    def take_in(self, comparison: Comparison, margins: Floats) -> tuple[Indices, Indices]:
        """Learn from the card's next photo. Returns the spots that were sighted, and their detections."""
        shot, boxes, is_first = comparison.shot, comparison.boxes, not self.marks.viewed.any()
        self.marks = self.marks.after(shot.view, comparison.matrix, shot.time)
        rows, found = comparison.rows, comparison.found
        bare = comparison.in_view & ~comparison.shown
        # If most have vanished at once, something hides them; and with no fit, the card may be another.
        if (comparison.share(comparison.shown) < 0.5 and bare.sum() > 2) or not comparison.fit:
            self.spots["settled"] |= bare & rules.counted(self.spots)

        strangers = np.setdiff1d(np.arange(len(boxes)), found)
        dates = self.marks.dates(shot.view, comparison.matrix, boxes[strangers])
        left = np.flatnonzero(comparison.in_view & ~comparison.detected & (comparison.strength < _LEFT))
        was, now = rules.pair_crept(self.spots[left], boxes[strangers], dates >= self.facts.recent_times[0])
        rows, found = np.append(rows, left[was]), np.append(found, strangers[now])
        unsighted = ~np.isin(np.arange(len(self.spots)), rows)
        rules.note_misses(self.spots, unsighted & comparison.shown & (not comparison.is_faint))
        rules.note_absences(self.spots, unsighted & bare)

        newcomers = np.delete(np.arange(len(strangers)), now)
        rows = np.append(rows, len(self.spots) + np.arange(len(newcomers)))
        found = np.append(found, strangers[newcomers])
        self.spots = spots = np.concatenate([self.spots, self._born(dates[newcomers], shot.time, is_first)])
        rules.note_sightings(spots, rows, margins[found])
        spots["box"][rows], spots["level"][rows] = boxes[found], shot.view.levels(shot.boxes[found])
        spots["votes"][rows, shot.detections.class_id[found]] += shot.detections.score[found]
        self._remember_view(comparison)
        return rows, found

    def take_in_late(self, comparison: Comparison) -> None:
        """A photo from before the last one adds no insect, but may show that some came earlier."""
        shot, spots, first_time = comparison.shot, self.spots, self.facts.first_time
        self.marks = self.marks.before(shot.view, comparison.matrix, shot.time, first_time)
        there = comparison.detected | (comparison.shown & comparison.traced)
        spots["time"][there] = np.minimum(spots["time"][there], shot.time)
        if shot.time < first_time:
            spots["undated"][comparison.in_view] = there[comparison.in_view]
            self.facts.first_time = shot.time

    def shift_times(self, start: float, seconds: float) -> None:
        """Moves every time from `start` on, when a wrong clock has been put right."""

        def shifted(times: Floats | list[float] | float) -> Floats:
            return np.where(np.greater_equal(times, start), np.add(times, seconds), times)

        self.facts.first_time = float(shifted(self.facts.first_time))
        self.facts.recent_times = shifted(self.facts.recent_times).tolist()
        self.spots["time"] = shifted(self.spots["time"])
        self.marks = replace(self.marks, since=shifted(self.marks.since))

    def use_classes(self, classes: list[str]) -> None:
        """Votes follow their class's name into another model. One that it lacks keeps a place at the end."""
        old, before = self.facts.classes, self.spots
        if old[: len(classes)] == classes:
            return
        self.facts.classes = classes + [name for name in old if name not in classes]
        self.spots = rules.new_spots(len(before), len(self.facts.classes))
        for name in set(before.dtype.names or ()) - {"votes"}:
            self.spots[name] = before[name]
        self.spots["votes"][:, [self.facts.classes.index(name) for name in old]] = before["votes"]

    def to_bytes(self) -> tuple[bytes, bytes]:
        """In two parts, since the second and larger seldom changes."""
        facts = np.frombuffer(json.dumps(asdict(self.facts)).encode(), np.uint8)
        marks = replace(self.marks, pixel=np.diff(self.marks.pixel, prepend=np.int32(0)))
        return _packed(facts, self.matrix, self.landmarks, self.spots), _packed(*vars(marks).values())

    @classmethod
    def from_bytes(cls, first: bytes, second: bytes) -> CardMemory:
        (facts, matrix, landmarks, spots), (viewed, steps, *rest) = _unpacked(first), _unpacked(second)
        marks = Marks(viewed, np.cumsum(steps, dtype=np.int32), *rest)
        return cls(Facts(**json.loads(facts.tobytes())), matrix, landmarks, spots, marks)

    def _born(self, dates: Floats, time: float, is_first: bool) -> Table:
        spots, earlier = rules.new_spots(len(dates), len(self.facts.classes)), self.facts.recent_times
        spots["undated"] = (dates == UNKNOWN) | is_first
        spots["time"] = np.where(spots["undated"], self.facts.first_time, np.nan_to_num(dates, nan=time))
        # Where the picture has not changed, the model has passed over this spot before.
        for photo_time in () if is_first else earlier:
            rules.note_misses(spots, ~(dates > photo_time))
        return spots

    def _remember_view(self, comparison: Comparison) -> None:
        shot, fit = comparison.shot, comparison.fit
        landmarks = shot.landmarks.copy()
        landmarks[:, :2] = move_points(comparison.matrix, landmarks)
        if fit:  # one that has stayed keeps its first position, so that errors do not add up
            stayed = np.abs(landmarks[fit.seen, :2] - self.landmarks[fit.known, :2]).max(axis=1) < 1.5
            landmarks[fit.seen[stayed], :2] = self.landmarks[fit.known[stayed], :2]
        self.matrix, self.landmarks, facts = comparison.matrix, landmarks, self.facts
        facts.recent_times = sorted({*facts.recent_times, shot.time})[-_RECENT_PHOTOS:]
        facts.colourfulness, facts.series = shot.view.colourfulness, shot.series
        facts.coverage = shot.coverage


def _packed(*arrays: Table) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *arrays)
    return buffer.getvalue()


def _unpacked(packed: bytes) -> list[Table]:
    with np.load(io.BytesIO(packed)) as arrays:
        return list(arrays.values())
