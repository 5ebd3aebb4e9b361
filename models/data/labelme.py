"""LabelMe's own labels: a JSON file of shapes for each photo."""

import math
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field

from .mistakes import Mistakes
from .paths import portable
from .photos import IGNORED, Sheet
from .text import Record, checked, class_name, read_json

BACKGROUND = "_background_"
_NO_AREA = ("point", "points", "line", "linestrip")


class Shape(Record):
    label: str = Field(min_length=1)
    points: list[tuple[float, float]] = Field(min_length=1)
    shape_type: str | None = None
    group_id: str | None = None
    flags: dict[str, Any] | None = None
    difficult: bool = False

    @property
    def outline(self) -> list[tuple[float, float]]:
        if self.shape_type != "circle":
            return self.points
        (x, y), radius = self.points[0], math.dist(self.points[0], self.points[-1])
        return [(x - radius, y - radius), (x + radius, y + radius)]


class Document(Record):
    shapes: list[Any]
    photo: str = Field(default="", alias="imagePath")
    width: float | None = Field(default=None, alias="imageWidth")
    height: float | None = Field(default=None, alias="imageHeight")


class LabelMeFile:
    def __init__(self, path: Path, document: Document) -> None:
        self.path, self._document = path, document

    @classmethod
    def read(cls, path: Path) -> "LabelMeFile | None":
        """None for any other JSON."""
        content = read_json(path)
        return cls(path, checked(Document, content, f"{path}, ")) if "shapes" in content else None

    @property
    def photo_name(self) -> PurePosixPath:
        return portable(self._document.photo)

    def add_to(self, sheet: Sheet, mistakes: Mistakes) -> None:
        sheet.declare_size(self._document.width or 0, self._document.height or 0, str(self.path))
        shapes = {}
        for number, content in enumerate(self._document.shapes):
            where = f"{self.path}, shapes.{number}"
            with mistakes.noted():
                shapes[where] = checked(Shape, content, f"{where}.")
        outlined = {shape.group_id for shape in shapes.values() if shape.shape_type not in _NO_AREA} - {None}
        # The polygons of a group are the visible parts of one insect.
        objects: dict[tuple[str, str], list[str]] = defaultdict(list)
        for where, shape in shapes.items():
            if shape.shape_type not in _NO_AREA:
                is_part = shape.group_id is not None and shape.shape_type in ("polygon", "mask", None)
                hard = shape.difficult or (shape.flags or {}).get("difficult")
                label = IGNORED if hard else class_name(shape.label)
                objects[label, shape.group_id or "" if is_part else where].append(where)
            elif shape.group_id not in outlined:  # or else it is a key point of an insect that has its box
                mistakes.add(f"{where}: a {shape.shape_type} has no area; draw a rectangle or a polygon")
        for (label, _), parts in objects.items():
            xs, ys = zip(*(point for where in parts for point in shapes[where].outline), strict=True)
            if label != BACKGROUND:
                with mistakes.noted():
                    sheet.add(label, (min(xs), min(ys), max(xs), max(ys)), parts[0])
