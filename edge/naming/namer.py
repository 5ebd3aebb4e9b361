"""Gives a detector's boxes their taught names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..capture.frame import Frame
from ..core.arrays import Boxes, Floats
from ..core.boxes import match
from ..core.detections import Detections
from .examples import Examples
from .features import WIDTH, Features, cut, embed
from .names import Names
from .species import NOT_AN_INSECT

_SAME_INSECT_IOU = 0.2
_FORGET_SECONDS = 1.0
_SIGHTINGS, _SECONDS_BETWEEN_SIGHTINGS = 3, 1.0  # the first may show half an insect, or a blur


class Namer:
    """Threads may share it."""

    def __init__(self, examples: Examples, threads: int | None = None) -> None:
        self.examples, self._threads = examples, threads
        self.names = Names(examples, set(examples.names))

    def classes_after(self, own: tuple[str, ...]) -> tuple[str, ...]:
        """A detector's `own` keep their numbers and their spelling."""
        known = {name.casefold() for name in own}
        return own + tuple(name for name in self.names.species if name.casefold() not in known)

    def name(self, frame: Frame, found: Detections) -> Detections:
        return self.relabel(found, self.names(self.embed(frame, found.xyxy)))

    def for_one_pass(self) -> Callable[[Frame, Detections], Detections]:
        """As `name`, but a video's insects are not embedded again in each frame, which must come in order."""
        in_view = _InView(self)
        return lambda frame, found: (self.name if frame.is_photo else in_view.name)(frame, found)

    def embed(self, frame: Frame, xyxy: Boxes) -> Features:
        return embed(cut(frame.image, xyxy) if len(xyxy) else [], threads=self._threads)

    def relabel(self, found: Detections, names: list[str | None]) -> Detections:
        classes = self.classes_after(found.classes)
        numbers = {name.casefold(): number for number, name in enumerate(classes)} | {NOT_AN_INSECT: -1}
        class_id = np.array(
            [
                numbers[name.casefold()] if name else own
                for name, own in zip(names, found.class_id, strict=True)
            ],
            np.int64,
        )
        return replace(found, class_id=class_id, classes=classes)[class_id >= 0]


@dataclass
class _Insect:
    feature_sums: Floats
    box: Boxes
    seen_at: float = 0.0
    embedded_at: float = -np.inf
    sightings: int = 0
    name: str | None = None


class _InView:
    """A box that overlaps one of the last second is the same insect."""

    def __init__(self, namer: Namer) -> None:
        self._namer, self._source = namer, ""
        self._insects: list[_Insect] = []

    def name(self, frame: Frame, found: Detections) -> Detections:
        now, recent = frame.time, self._insects if frame.source == self._source else []
        recent = [insect for insect in recent if 0 <= now - insect.seen_at <= _FORGET_SECONDS]
        rows, partners = match(
            found.xyxy, np.reshape([each.box for each in recent], (-1, 4)), _SAME_INSECT_IOU
        )
        known = {row: recent[partner] for row, partner in zip(rows.tolist(), partners, strict=True)}
        insects = []
        for row, box in enumerate(found.xyxy):
            if row not in known:
                recent.append(_Insect(np.zeros(WIDTH, np.float32), box))
            insects.append(insect := known.get(row, recent[-1]))
            insect.box, insect.seen_at = box, now
        self._insects, self._source = recent, frame.source

        if due := [
            each
            for each in insects
            if each.sightings < _SIGHTINGS and now - each.embedded_at >= _SECONDS_BETWEEN_SIGHTINGS
        ]:
            features = self._namer.embed(frame, np.array([each.box for each in due]))
            for insect, sighting in zip(due, features, strict=True):
                insect.feature_sums += sighting
                insect.sightings, insect.embedded_at = insect.sightings + 1, now
            means = np.array([each.feature_sums / each.sightings for each in due])
            for insect, name in zip(due, self._namer.names(means), strict=True):
                insect.name = name
        return self._namer.relabel(found, [each.name for each in insects])
