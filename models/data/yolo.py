"""YOLO labels: a text file for each photo, and a box or a polygon on each line."""

import re
from pathlib import Path, PurePosixPath

from ...edge.core.errors import PestwatchError
from .mistakes import Mistakes
from .paths import split_named
from .photos import Sheet
from .text import read_text


class YoloFile:
    photo_name = PurePosixPath()  # it gives none

    def __init__(self, path: Path, classes: list[str]) -> None:
        self.path, self._classes = path, classes

    @staticmethod
    def holds_labels(path: Path) -> bool:
        """Empty, or starting with a row of numbers: not a README, a list of photos or the class names."""
        if path.name.lower() == "classes.txt" or split_named(path.stem):
            return False
        return bool(re.match(rb"[\s\x80-\xff]*(\Z|\d[\d.]*([ \t]+-?[\d.]+){2})", path.read_bytes()))

    def add_to(self, sheet: Sheet, mistakes: Mistakes) -> None:
        for number, line in enumerate(read_text(self.path).splitlines(), 1):
            if line.strip():
                with mistakes.noted():
                    _add_line(sheet, line, self._classes, f"{self.path}, line {number}")


def _add_line(sheet: Sheet, line: str, classes: list[str], where: str) -> None:
    try:
        class_id, *values = map(float, line.split())
    except ValueError as error:
        raise PestwatchError(f"{where}: {error}; write numbers with a point, apart by spaces") from error
    if class_id not in range(len(classes)):
        raise PestwatchError(f"{where}: there is no class {class_id:g}; use 0 to {len(classes) - 1}")
    if len(values) < 4 or len(values) % 2:
        raise PestwatchError(
            f"{where}: {len(values) + 1} numbers; write 'class x y width height', or a class and x y pairs"
        )
    if not all(abs(value) < 1.5 for value in values):
        raise PestwatchError(f"{where}: coordinates must lie in 0-1; divide pixels by the photo's size")
    xs, ys = values[0::2], values[1::2]
    if len(values) == 4:
        left, right, top, bottom = (middle + side * half for middle, side in (xs, ys) for half in (-0.5, 0.5))
    else:
        left, right, top, bottom = min(xs), max(xs), min(ys), max(ys)
    box = left * sheet.width, top * sheet.height, right * sheet.width, bottom * sheet.height
    sheet.add(classes[int(class_id)], box, where)
