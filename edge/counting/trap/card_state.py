"""What one card's photos, taken in order, add up to."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.arrays import Boxes, Floats, Indices, Mask
from ...core.boxes import area, iou
from ..tables import Table, pack, unpack
from . import insects as rules
from .alignment import Landmarks
from .comparison import WORSE, Comparison
from .conclusions import Card, Catch, CatchKey
from .dating import PastPhoto, date_marks
from .homography import BEND_SHAPE, Warp
from .photo import Photo

_LEFT = 0.7  # of its contrast, below which an insect may have crept off; raising it takes newcomers for it
_REFERENCE_SECONDS = 3 * 86400.0  # worse photos become the norm after this; till then no walker is withdrawn
_HOLD_SECONDS = 2 * 3600.0  # that a newcomer among shadows must stay; raising it delays alerts on sunny days
_UNMOVED_IOU = 0.55  # raising it takes the jitter of a box for movement
_CLEARER = 1.15  # a photo so much clearer becomes the reference; lowering it makes all others seem worse
_LANDMARKS = 500  # raising it slows registration
_STAYED = 1.5  # pixels within which a landmark keeps its first position, so that errors do not add up
_NOWHERE = -1e6


class Reference(NamedTuple):
    """The best of a card's recent photos, which the others are judged by."""

    time: float
    resolution: float
    saturation: float
    model: str
    clarity: float = 1.0
    last_good: int = 0
    """The card's latest photo that was no worse."""


@dataclass
class CardState:
    load: Callable[[int], Photo]
    """Gives one of its earlier photos."""
    hung: float | None
    first_seen: float
    reference: Reference
    unsure: bool
    """None of its photos has a sound time."""
    week: float = -math.inf
    """When the week of its newest photo began."""
    coverage: float = 0.0
    classes: list[str] = field(default_factory=list)
    insects: Table = field(default_factory=lambda: rules.new_insects(0, 0))
    landmarks: Landmarks = field(default_factory=lambda: Landmarks(np.zeros((0, 5), np.float32)))
    """With a fifth column: whether it was seen on a good photo."""
    photos: list[PastPhoto] = field(default_factory=list)

    @classmethod
    def blank(cls, load: Callable[[int], Photo], photo: Photo, hung: float | None = None) -> CardState:
        seen = photo.observation
        reference = Reference(photo.time, 1 / photo.scale, seen.saturation, seen.model)
        return cls(
            load, hung, photo.time if seen.first_seen is None else seen.first_seen, reference, photo.unsure
        )

    @property
    def warp(self) -> Warp:
        return self.photos[-1].warp if self.photos else Warp()

    def card(self) -> Card:
        first, last = self.photos[0], self.photos[-1]
        return Card(first.observation, self.hung, self.first_seen, last.time, self.coverage, last.observation)

    def catches(self) -> dict[CatchKey, Catch]:
        fields = ["key", "label", "counted_score", "since", "time", "counted_on", "counted_box", "inherited"]
        counted, card = self.insects[rules.counted(self.insects)], self.photos[0].observation
        return {
            (key[0], key[1]): Catch(
                (key[0], key[1]), card, self.classes[label], score, None if math.isnan(since) else since,
                time, observation, tuple(box), None if event < 0 else event,
            )
            for key, label, score, since, time, observation, box, event in zip(
                *(counted[name].tolist() for name in fields), strict=True
            )
        }  # fmt: skip

    def keys_at(self, photo: int, boxes: Boxes) -> list[CatchKey | None]:
        """The catch at each of these boxes on one of its photos."""
        keys: list[CatchKey | None] = [None] * len(boxes)
        insects, boxes = (
            self.insects[rules.counted(self.insects)],
            self.photos[photo].warp.boxes_to_card(boxes),
        )
        left = np.arange(len(boxes))
        for place in ("box", "first_box"):  # it may have crept since
            rows, found = rules.pair_in_place(insects, boxes[left], place)
            for at, key in zip(left[found].tolist(), insects["key"][rows].tolist(), strict=True):
                keys[at] = key[0], key[1]
            insects, left = np.delete(insects, rows), np.delete(left, found)
        return keys

    def take(self, comparison: Comparison, week: float) -> None:
        """Learns from the card's next photo, of the week that began at `week`."""
        photo, is_good = comparison.photo, comparison.quality >= WORSE
        if is_new_week := week > self.week:
            rules.close_week(self.insects)
        self.week, self.unsure = week, self.unsure and photo.unsure
        if unknown := [name for name in dict.fromkeys(photo.classes) if name not in self.classes]:
            self.classes += unknown
            self.insects = rules.with_classes(self.insects, len(self.classes))
        if photo.observation.model != self.reference.model:  # one model is no evidence against another
            self.insects["settled"] = rules.counted(self.insects)
        clarity = self.reference.clarity * max(comparison.clarity, 0.01)
        quality = clarity * comparison.detail
        now = PastPhoto(photo.observation.id, photo.time, comparison.warp, clarity, quality)

        rows, found = self._match(comparison, now)
        self._note_unsighted(comparison, rows, is_good)
        self._note_sighted(comparison, rows, found, is_good)
        if is_new_week:
            rules.admit_overdue(
                self.insects, rows, photo.margin[found], comparison.expected & comparison.shown
            )
        self._note_catches(photo, rows, found)
        self._judge_reference(comparison, rows, found, now)
        self._note_landmarks(comparison, is_good)
        self.photos.append(now)
        self.insects = self.insects[rules.worth_keeping(self.insects)]

    def lay_out_anew(self, photo: Photo) -> Comparison:
        """For a photo that is said to show this card, and does not fit: only a rise in number is new."""
        insects = self.insects = self.insects[rules.counted(self.insects)]
        old = np.argsort(-area(insects["box"]), kind="stable")[: len(photo.boxes)]
        new = np.argsort(-area(photo.boxes), kind="stable")[: len(old)]
        insects["settled"], insects["box"] = True, np.add((0, 0, 1, 1), _NOWHERE)
        insects["box"][old], insects["level"][old] = photo.boxes[new], photo.contrast.levels(photo.boxes[new])
        insects["mark"], self.landmarks = insects["box"], Landmarks(self.landmarks.rows[:0])
        self.reference = CardState.blank(self.load, photo).reference
        self.photos = [past._replace(quality=0.0) for past in self.photos]
        return Comparison(self, photo, Warp())

    def to_bytes(self) -> bytes:
        header = (
            self.hung,
            self.first_seen,
            self.reference,
            self.unsure,
            self.week,
            self.coverage,
            self.classes,
        )
        rows = [(past.observation, past.time, past.clarity, past.quality) for past in self.photos]
        homographies = np.array([past.warp.homography for past in self.photos])
        bends = [np.zeros(BEND_SHAPE) if past.warp.bend is None else past.warp.bend for past in self.photos]
        return pack(header, self.insects, self.landmarks.rows, np.array(rows), homographies, np.array(bends))

    @classmethod
    def from_bytes(cls, load: Callable[[int], Photo], packed: bytes) -> CardState:
        header, (insects, landmarks, rows, homographies, bends) = unpack(packed)
        hung, first_seen, reference, unsure, week, coverage, classes = header
        photos = [
            PastPhoto(
                int(observation), time, Warp(homography, bend if bend.any() else None), clarity, quality
            )
            for (observation, time, clarity, quality), homography, bend in zip(
                rows.tolist(), homographies, bends, strict=True
            )
        ]
        return cls(
            load, hung, first_seen, Reference(*reference), unsure, week, coverage, classes, insects,
            Landmarks(landmarks), photos,
        )  # fmt: skip

    def _match(self, comparison: Comparison, now: PastPhoto) -> tuple[Indices, Indices]:
        """Gives each box an insect: one that lay there, one that has crept there, or a new one."""
        strangers = np.setdiff1d(np.arange(len(comparison.boxes)), comparison.found)
        without, first = date_marks(comparison, strangers, self.photos, now, self.load)
        has_left = comparison.in_view & ~comparison.detected & (comparison.strength < _LEFT)
        left = np.flatnonzero(has_left & ~self.insects["held"] & (not comparison.is_cluttered))
        is_recent = (without >= 0) & (first >= len(self.photos) - rules.CREEP_PHOTOS)
        was, crept = rules.pair_crept(self.insects[left], comparison.boxes[strangers], is_recent)
        new = np.delete(np.arange(len(strangers)), crept)
        rows = np.concatenate([comparison.rows, left[was], len(self.insects) + np.arange(len(new))])
        born = self._born(comparison, now, strangers[new], without[new], first[new])
        self.insects = np.concatenate([self.insects, born])
        return rows, np.concatenate([comparison.found, strangers[crept], strangers[new]])

    def _born(
        self, comparison: Comparison, now: PastPhoto, found: Indices, without: Indices, first: Indices
    ) -> Table:
        photo, count = comparison.photo, len(self.photos)
        born = rules.new_insects(len(found), len(self.classes))
        if not len(found):
            return born
        if count and not self.photos[-1].quality:
            without = np.full_like(without, count - 1)
        times = np.array([*(past.time for past in self.photos), photo.time])
        born["key"][:, 0], born["key"][:, 1] = photo.observation.id, photo.rows[found]
        born["first_box"], born["arrival"] = comparison.boxes[found], first
        # What a knock brings into view may have been there all along.
        hung = np.where(first == 0, np.nan if self.hung is None else self.hung, np.nan)
        born["since"] = np.where(without >= 0, times[without], hung)
        born["time"] = np.where(without >= 0, times[first], self.first_seen)
        born["overdue"] = (born["time"] < self.week) & (count > 0) & ~photo.by_user[found]
        born["held"] = comparison.is_cluttered & (without >= 0)
        for index in range(max(count - rules.CREEP_PHOTOS, 0), count):
            if self.photos[index].quality >= WORSE * now.quality:
                rules.note_misses(born, first <= index)  # the model has passed over this mark before
        return born

    def _note_unsighted(self, comparison: Comparison, rows: Indices, is_good: bool) -> None:
        insects = self.insects[: len(comparison.shown)]
        unsighted = comparison.in_view & ~np.isin(np.arange(len(insects)), rows)
        bare = unsighted & ~comparison.shown
        # If most have vanished at once, something hides them; and with no fit, the card may be another.
        if (comparison.share(comparison.shown) < 0.5 and bare.sum() > 2) or not comparison.fit:
            insects["settled"] |= bare & rules.counted(insects)
        # A worse photo speaks only of what came after the last good one.
        judged = unsighted & (is_good | (insects["arrival"] > self.reference.last_good))
        rules.note_misses(insects, judged & ~bare)
        rules.note_absences(insects, judged & bare)

    def _note_sighted(self, comparison: Comparison, rows: Indices, found: Indices, is_good: bool) -> None:
        insects, photo = self.insects, comparison.photo
        insects["box"][rows] = comparison.boxes[found]
        # Nor does a worse photo overrule the better ones that passed over a mark.
        is_heard: Mask = (
            is_good | (insects["arrival"][rows] > self.reference.last_good) | photo.by_user[found]
        )
        is_heard |= rules.counted(insects)[rows]
        rows, found = rows[is_heard], found[is_heard]
        rules.note_sightings(insects, rows, photo.margin[found])
        # Shadows move, and insects stay.
        has_stayed = (insects["sightings"][rows] > rules.CREEP_PHOTOS) & (
            photo.time - insects["time"][rows] >= _HOLD_SECONDS
        )
        has_stayed &= iou(insects["first_box"][rows], insects["box"][rows]) > _UNMOVED_IOU
        insects["held"][rows] &= comparison.is_cluttered & ~has_stayed & ~photo.by_user[found]
        labels = np.array([self.classes.index(name) for name in photo.classes])[photo.class_id[found]]
        insects["votes"][rows, labels] += photo.score[found]
        open_rows = rows[~insects["final"][rows]]
        insects["label"][open_rows] = insects["votes"][open_rows].argmax(axis=1)
        given = photo.by_user[found]
        if (inherited := photo.observation.inherited) is not None:
            given = np.ones(len(found), bool)
            kept = ~photo.by_user[found]
            for name in ("inherited", "since", "time"):
                insects[name][rows[kept]] = inherited[name][photo.rows[found[kept]]]
        insects["label"][rows[given]], insects["overdue"][rows[given]] = labels[given], False
        insects["settled"][rows[given]] = insects["final"][rows[given]] = True

    def _note_catches(self, photo: Photo, rows: Indices, found: Indices) -> None:
        insects = self.insects
        counts = rules.counted(insects)[rows]
        rows, found = rows[counts], found[counts]
        # Its own week's figure stands, and it is no catch of this one: it joins the total, undated.
        late = rows[insects["overdue"][rows]]
        insects["since"][late], insects["time"][late] = np.nan, photo.time
        insects["overdue"][late], insects["settled"][late] = False, True
        first = (insects["counted_on"][rows] < 0) | photo.by_user[found]
        insects["counted_on"][rows[first]] = photo.observation.id
        insects["counted_box"][rows[first]] = photo.xyxy[found[first]]
        insects["counted_score"][rows[first]] = photo.score[found[first]]

    def _judge_reference(self, comparison: Comparison, rows: Indices, found: Indices, now: PastPhoto) -> None:
        insects, photo, old, seen = (
            self.insects,
            comparison.photo,
            self.reference,
            comparison.photo.observation,
        )
        is_good = comparison.quality >= WORSE
        is_stale = photo.time - old.time > _REFERENCE_SECONDS or seen.model != old.model
        if is_stale or (is_good and comparison.clarity > _CLEARER):
            if not is_good:
                insects["settled"] = rules.counted(insects)
            insects["level"] *= comparison.clarity
            self.reference = Reference(
                photo.time,
                comparison.resolution,
                seen.saturation,
                seen.model,
                now.clarity,
                len(self.photos),
            )
            clarity = 1.0
        else:
            if is_good:
                self.reference = old._replace(
                    resolution=max(old.resolution, comparison.resolution),
                    saturation=max(old.saturation, seen.saturation),
                    last_good=len(self.photos),
                )
            moved = iou(insects["mark"][rows], insects["box"][rows]) < _UNMOVED_IOU
            rows, found, clarity = rows[moved], found[moved], max(comparison.clarity, 0.1)
        insects["mark"][rows] = insects["box"][rows]
        insects["level"][rows] = photo.contrast.levels(photo.boxes[found]) / clarity

    def _note_landmarks(self, comparison: Comparison, is_good: bool) -> None:
        photo, fit, warp, old = comparison.photo, comparison.fit, comparison.warp, self.landmarks.rows
        seen = photo.landmarks.rows
        new: Floats = np.column_stack(
            [warp.to_card(seen), seen[:, 2] * warp.zoom(seen), seen[:, 3], np.full(len(seen), is_good)]
        )
        kept = (old[:, 4] > 0) & ((not is_good) | ~photo.holds(np.tile(warp.to_photo(old), 2)))
        if fit:
            stayed = abs(new[fit.seen, :2] - old[fit.known, :2]).max(axis=1, initial=0) < _STAYED
            new[fit.seen[stayed], :2] = old[fit.known[stayed], :2]
            if not is_good:
                new[fit.seen, 2:] = old[fit.known, 2:]
            kept[fit.known] = False
        self.landmarks = Landmarks(np.concatenate([new, old[kept]])[:_LANDMARKS].astype(np.float32))
        self.coverage = round(photo.coverage, 2)
