"""A photo and its boxes, in one upright frame."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from ...edge.capture.photo import read_header
from ...edge.core.arrays import Boxes, Indices, Mask
from ...edge.core.boxes import area, intersection
from ...edge.core.errors import PestwatchError

# Labelling tools round, and let a box overhang a little. Past this share of a side, it is a mistake.
OVERHANG = 0.05
IGNORED = "__ignore__"
"""The label of a region that is to be ignored, as LabelMe spells it."""


@dataclass(frozen=True, eq=False)
class LabelledPhoto:
    path: Path
    width: int
    height: int
    xyxy: Boxes
    labels: tuple[str, ...]  # class names
    ignored: Boxes = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    """Regions to neither learn nor score."""
    only_boxed: frozenset[str] | None = None
    """Insects of any other class may be there with no box. None where every insect has one."""

    def class_ids(self, classes: Sequence[str]) -> Indices:
        return np.array([classes.index(label) for label in self.labels], np.int64)

    def exhaustive(self, classes: Sequence[str]) -> Mask:
        """For each class, whether a place with no box is known to hold none of it."""
        return np.array([self.only_boxed is None or name in self.only_boxed for name in classes], bool)

    def excuses(self, xyxy: Boxes, labels: Sequence[str]) -> Mask:
        """Which of a detector's boxes are not to count as false, should they match no label."""
        inside = area(intersection(xyxy[:, None], self.ignored)) > area(xyxy)[:, None] / 2
        excused: Mask = inside.any(axis=1) | ~self.exhaustive(labels)
        return excused

    def ignoring(self, classes: Collection[str]) -> "LabelledPhoto":
        """With the boxes of these classes as ignored regions."""
        kept = np.array([label not in classes for label in self.labels], bool)
        ignored = np.concatenate([self.ignored, self.xyxy[~kept]])
        return replace(self, xyxy=self.xyxy[kept], labels=tuple(compress(self.labels, kept)), ignored=ignored)


class Sheet:
    """Collects and checks one photo's boxes, whichever format they come from."""

    def __init__(self, path: Path) -> None:
        header = read_header(path)
        self.path, self._upright, self._orientation = path, header.size, header.orientation
        self._stored = header.size[::-1] if header.orientation in (5, 6, 7, 8) else header.size
        self.width, self.height = self._upright  # of the frame that the boxes are given in
        self._boxes: list[tuple[str, tuple[float, ...]]] = []

    def declare_size(self, width: float, height: float, where: str) -> None:
        """Some tools label the pixels as stored, some the photo as shown; the declared size tells which."""
        if (width, height) == self._stored:
            self.width, self.height = self._stored
        elif (width, height) not in (self._upright, (0, 0)):
            raise PestwatchError(
                f"{where} declares {width:g}x{height:g}, but {self.path.name} is {self.width}x{self.height}; "
                "restore the photo that was labelled, or correct the size and the boxes"
            )

    def add(self, label: str, box: tuple[float, float, float, float], where: str, degrees: float = 0) -> None:
        """A box that is turned about its centre becomes the upright one around it."""
        left, top, right, bottom = box
        if not (right > left and bottom > top):
            raise PestwatchError(f"{where}: the box has no width or height; correct or remove it")
        shares = left / self.width, top / self.height, right / self.width, bottom / self.height
        visible = shares[0] < 1 and shares[1] < 1 and shares[2] > 0 and shares[3] > 0
        if not visible or min(shares) < -OVERHANG or max(shares) > 1 + OVERHANG:
            raise PestwatchError(
                f"{where}: the box lies outside the {self.width}x{self.height} photo; correct or remove it"
            )
        if degrees % 180:
            cos, sin = (abs(turn(math.radians(degrees))) for turn in (math.cos, math.sin))
            width, height = right - left, bottom - top
            wider = (width * cos + height * sin - width) / 2 / self.width
            taller = (width * sin + height * cos - height) / 2 / self.height
            shares = shares[0] - wider, shares[1] - taller, shares[2] + wider, shares[3] + taller
        self._boxes.append((label, shares))

    def finish(self) -> LabelledPhoto:
        boxes = list(dict.fromkeys(self._boxes))  # a row saved twice is one object
        corners = np.array([shares for _, shares in boxes]).reshape(-1, 2, 2).clip(0, 1)
        if (self.width, self.height) != self._upright:
            corners = corners[..., ::-1]
            mirrored = np.array([self._orientation in (6, 7), self._orientation in (7, 8)])
            corners = np.sort(np.where(mirrored, 1 - corners, corners), 1)
        xyxy = (corners * self._upright).reshape(-1, 4).astype(np.float32)
        labels = tuple(label for label, _ in boxes)
        return LabelledPhoto(self.path, *self._upright, xyxy, labels).ignoring([IGNORED])
