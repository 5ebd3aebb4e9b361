"""Gives a detector's boxes their taught names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..capture.frame import Frame
from ..core.arrays import Boxes
from ..core.boxes import match
from ..core.detections import Detections
from .clarity import CLEARER, SECONDS_APART, clarities
from .examples import Examples
from .features import Features, cut, embed
from .names import Names
from .species import NOT_AN_INSECT

_SAME_INSECT_IOU = 0.2
_FORGET_SECONDS = 1.0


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
        """As `name`, but in a video from each insect's clearest sighting so far. Frames come in order."""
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
    box: Boxes
    seen_at: float = 0.0
    clarity: float = -1.0
    """Of the sighting that named it."""
    name: str | None = None


class _InView:
    """A box that overlaps one of the last second is the same insect."""

    def __init__(self, namer: Namer) -> None:
        self._namer, self._source = namer, ""
        self._insects: list[_Insect] = []
        self._weighed_at = 0.0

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
                recent.append(_Insect(box))
            insects.append(insect := known.get(row, recent[-1]))
            insect.box, insect.seen_at = box, now
        self._insects, self._source = recent, frame.source

        is_due = len(known) < len(found) or abs(now - self._weighed_at) >= SECONDS_APART
        if insects and is_due:
            self._weighed_at, clarity = now, clarities(frame.image, found.xyxy)
            rows = np.flatnonzero(clarity > [CLEARER * each.clarity for each in insects])
            names = self._namer.names(self._namer.embed(frame, found.xyxy[rows]))
            for row, name in zip(rows.tolist(), names, strict=True):
                insects[row].clarity, insects[row].name = clarity[row], name
        return self._namer.relabel(found, [each.name for each in insects])
