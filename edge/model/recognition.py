"""The output layout of a file that does not declare it as ours do. What cannot be told is refused."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.arrays import Size
from .decode import OutputLayout

Shape = Sequence[int | None]
"""A tensor's dimensions, with None for a symbolic one."""

_STRIDES = (4, 8, 16, 32, 64)


def literal(metadata: Mapping[str, str], key: str, default: Any) -> Any:
    """Ultralytics writes its metadata as Python literals."""
    try:
        return ast.literal_eval(metadata[key])
    except (KeyError, SyntaxError, ValueError):
        return default


def recognise(
    metadata: Mapping[str, str], output: Shape, named: int, fixed_shape: Size | None
) -> OutputLayout | None:
    """The metadata decides, and the shape only where it is silent. `named` is the number of class names."""
    _, rows, columns = output
    head, description = metadata.get("head", ""), metadata.get("description", "")
    if head == "RTDETRDecoder":
        return OutputLayout.QUERIES if columns in (6, None) else OutputLayout.QUERY_SCORES
    if not head and re.search("rt-?detr", description, re.IGNORECASE):
        # Older releases wrote a score for each class, which for two classes makes six columns too.
        if columns is None or (columns, named) == (6, 2):
            return None
        return OutputLayout.QUERIES if columns == 6 else OutputLayout.QUERY_SCORES
    grids = _cell_counts(fixed_shape)
    if head and "detect" not in head.lower():  # someone's own head: only a grid of cells speaks for itself
        return OutputLayout.CHANNELS if rows == named + 4 and columns in grids else None
    end_to_end = literal(metadata, "end2end", None)
    if end_to_end is None and re.search("YOLO(v10|26)", description) and rows != named + 4:
        end_to_end = True
    if end_to_end or literal(metadata, "args", {}).get("nms"):
        return OutputLayout.FINAL
    if end_to_end is False or (named and rows == named + 4):
        return OutputLayout.CHANNELS

    # YOLOv5 has three rows for each cell. With one class, it has six columns like final boxes.
    is_yolov5 = rows in {3 * cells for cells in grids} or (rows is None and "task" not in metadata)
    if columns and (is_yolov5 or columns != 6) and columns == named + 5:
        return OutputLayout.OBJECTNESS
    if named:
        return {6: OutputLayout.FINAL, None: OutputLayout.CHANNELS}.get(columns)
    if rows and columns and is_yolov5:
        return OutputLayout.OBJECTNESS
    return OutputLayout.CHANNELS if rows and (columns is None or columns in grids) else None


def _cell_counts(shape: Size | None) -> set[int]:
    """Of a head with two or more successive strides."""
    cells = [shape[0] * shape[1] // stride**2 for stride in _STRIDES] if shape else []
    return {sum(cells[first:end]) for first in range(len(cells)) for end in range(first + 2, len(cells) + 1)}
