"""All that is kept of one photo of a trap. Nothing after it needs the pixels."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...capture.frame import Picture
from ...core.arrays import Floats, Size
from ...core.detections import Detections
from ...core.errors import PestwatchError
from ..tables import Table, pack, unpack
from .contrast import LONG_SIDE, compress_contrast, find_landmarks, measure_contrast

SCORE_FLOOR = 0.1
"""Boxes are kept down to this score, for a recount. Raising it limits how far a threshold can be lowered."""

_VERSION = 1
_PLAIN_FIELDS = ("id", "time", "doubtful", "series", "received", "model", "saturation", "past")
_DATE = r"(?:19|20)\d\d[-_.]?[01]\d.*|\d\d[-_.]\d\d[-_.](?:19|20)\d\d.*"
_DATE_ONWARDS = re.compile(_DATE + r"|\d{3,}$")
_DATE_OR_WEEK = re.compile(_DATE + r"|(?:week|wk|day)[-_ ]?\d+", re.IGNORECASE)


class CardPast(NamedTuple):
    """A version 1 store knew only when a card was first seen."""

    first_seen: float
    key: int | None = None
    hung: float | None = None
    replaces: int | None = None
    coverage: float | None = None


@dataclass(frozen=True, eq=False)
class Observation:
    id: int
    """Rises with the order of arrival."""
    time: float
    """When the photo claims to have been taken."""
    doubtful: bool
    """The time is only its file's."""
    series: str
    """The same for photos that are probably of one trap."""
    received: float
    """The system's clock when it arrived."""
    model: str
    classes: tuple[str, ...]
    thresholds: tuple[float, ...]
    size: Size
    detections: Detections
    landmarks: Floats
    contrast: bytes
    saturation: float
    past: CardPast | None = None
    inherited: Table | None = None
    """Where it stands for a card's earlier photos too: what they said of the card, and of each box."""

    @classmethod
    def of(
        cls,
        picture: Picture,
        detections: Detections,
        classes: Sequence[str],
        thresholds: Sequence[float],
        *,
        time: float,
        id: int = 0,
        doubtful: bool = False,
        series: str = "",
        received: float = math.inf,
        model: str = "",
    ) -> Observation:
        """`detections` may go below the `thresholds`, which are those of the `classes`."""
        contrast, saturation = measure_contrast(picture)
        passed = detections.score > np.array(thresholds, np.float32)[detections.class_id]
        landmarks = find_landmarks(contrast, detections.xyxy[passed] * (LONG_SIDE / max(picture.size)))
        found = Detections(detections.xyxy, detections.score, detections.class_id, detections.truncated)
        return cls(
            id, float(time), bool(doubtful), series, received, model, tuple(classes),
            tuple(map(float, thresholds)), picture.size, found, landmarks, compress_contrast(contrast),
            saturation,
        )  # fmt: skip

    @property
    def card_key(self) -> int:
        """Of the card that it opens, if it does."""
        return self.id if self.past is None or self.past.key is None else self.past.key

    def to_bytes(self) -> bytes:
        found = self.detections
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        header = _VERSION, plain, self.classes, self.thresholds, self.size, bool(found.truncated)
        boxes = np.column_stack([found.xyxy, found.score, found.class_id]).astype(np.float32)
        inherited = () if self.inherited is None else (self.inherited,)
        return pack(header, boxes, self.landmarks, np.frombuffer(self.contrast, np.uint8), *inherited)

    @classmethod
    def from_bytes(cls, packed: bytes) -> Observation:
        (version, *header), tables = unpack(packed)
        if version != _VERSION:
            raise PestwatchError(f"a photo's record is of version {version}; upgrade pestwatch")
        (plain, classes, thresholds, size, truncated), (boxes, landmarks, contrast, *more) = header, tables
        return cls(
            **plain | {"past": plain["past"] and CardPast(*plain["past"])},
            classes=tuple(classes),
            thresholds=tuple(thresholds),
            size=tuple(size),
            detections=Detections(boxes[:, :4], boxes[:, 4], boxes[:, 5].astype(np.int64), truncated),
            landmarks=landmarks,
            contrast=contrast.tobytes(),
            inherited=more[0] if more else None,
        )


def series_of(path: Path) -> str:
    """A photo's folder and name, without their dates and its number."""
    folders = [_DATE_OR_WEEK.sub("", part) for part in path.absolute().parent.parts]
    return ascii([*folders, _DATE_ONWARDS.sub("", path.stem)])
