"""What one card's photos, taken in order, add up to."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.arrays import Boxes
from ..tables import Table, pack, unpack
from . import insects as rules
from .conclusions import Card, Catch, CatchKey
from .homography import BEND_SHAPE, Warp
from .photo import Photo
from .registration import Landmarks
from .statements import Box

_PLAIN_FIELDS = ("key", "hung", "first_seen", "unsure", "week", "coverage", "classes")


class PastPhoto(NamedTuple):
    observation: int
    time: float
    clarity: float
    quality: float
    """Both on one scale for all of a card's photos. Quality is 0 where the warp no longer holds."""
    warp: Warp


class Reference(NamedTuple):
    """The best of a card's recent photos, which the others are judged by."""

    time: float
    resolution: float
    saturation: float
    model: str
    clarity: float = 1.0
    last_good: int = 0
    """The card's latest photo that was no worse."""

    @classmethod
    def of(cls, photo: Photo) -> Reference:
        return cls(photo.time, 1 / photo.scale, photo.observation.saturation, photo.observation.model)


@dataclass
class CardState:
    load: Callable[[int], Photo]
    """Gives one of its earlier photos."""
    key: int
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
        first_seen = seen.past.first_seen if seen.past else photo.time
        return cls(load, seen.card_key, hung, first_seen, Reference.of(photo), photo.unsure)

    @property
    def warp(self) -> Warp:
        return self.photos[-1].warp if self.photos else Warp()

    def card(self) -> Card:
        last = self.photos[-1]
        return Card(self.key, self.hung, self.first_seen, last.time, self.coverage, last.observation)

    def catches(self) -> dict[CatchKey, Catch]:
        fields = ["key", "label", "counted_score", "since", "time", "counted_on", "counted_box", "inherited"]
        counted, card = self.insects[rules.counted(self.insects)], self.key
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
        insects, left = self.insects[rules.counted(self.insects)], np.arange(len(boxes))
        boxes = self.photos[photo].warp.boxes_to_card(boxes)
        for place in ("box", "first_box"):  # it may have crept since
            rows, found = rules.pair_in_place(insects, boxes[left], place)
            for at, key in zip(left[found].tolist(), insects["key"][rows].tolist(), strict=True):
                keys[at] = key[0], key[1]
            insects, left = np.delete(insects, rows), np.delete(left, found)
        return keys

    def in_view(self, newest: Photo) -> dict[CatchKey, Box]:
        """The catches on its newest photo. One that the model missed there keeps an earlier box."""
        there = self.insects[rules.counted(self.insects) & (self.insects["absences"] == 0)]
        boxes = self.warp.boxes_to_photo(there["box"])
        inside = newest.holds(boxes)
        xyxy = np.clip(boxes[inside] / newest.scale, 0, newest.observation.size * 2)
        carried = zip(map(tuple, there["key"][inside].tolist()), xyxy.tolist(), strict=True)
        if newest.observation.past:  # its boxes are not all on its photo
            return {key: tuple(box) for key, box in carried}
        boxed = zip(self.keys_at(-1, newest.boxes), newest.xyxy.tolist(), strict=True)
        return {key: tuple(box) for key, box in (*carried, *boxed) if key}

    def to_bytes(self) -> bytes:
        header = {name: getattr(self, name) for name in _PLAIN_FIELDS}, self.reference
        rows, warps = np.array([past[:-1] for past in self.photos]), [past.warp for past in self.photos]
        homographies = np.array([warp.homography for warp in warps])
        bends = np.array([np.zeros(BEND_SHAPE) if warp.bend is None else warp.bend for warp in warps])
        return pack(header, self.insects, self.landmarks.rows, rows, homographies, bends)

    @classmethod
    def from_bytes(cls, load: Callable[[int], Photo], packed: bytes) -> CardState:
        (plain, reference), (insects, landmarks, rows, homographies, bends) = unpack(packed)
        state = cls(
            load, reference=Reference(*reference), insects=insects, landmarks=Landmarks(landmarks), **plain
        )
        for (id, time, clarity, quality), homography, bend in zip(
            rows.tolist(), homographies, bends, strict=True
        ):
            warp = Warp(homography, bend if bend.any() else None)
            state.photos.append(PastPhoto(int(id), time, clarity, quality, warp))
        return state
