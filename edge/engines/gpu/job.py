"""The structures of kernels.cu, as Python writes and reads them."""

import ctypes
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...core.arrays import Indices, Size

CAPACITY = 16384
"""Candidates in one input that the kernels take. Beyond it the CPU decodes, so no box is lost."""

LISTED_SUPPRESSORS = 32
"""For each candidate: the better boxes that overlap it. Where there are more, all candidates are searched."""

NMS_THREADS = 1024

KERNEL_DEFINES = (f"-D{CAPACITY=}", f"-D{LISTED_SUPPRESSORS=}", f"-D{NMS_THREADS=}")

BOX = np.dtype(
    [("xyxy", "f4", 4), ("score", "f4"), ("class_id", "i4"), ("order", "i4"), ("suppressor_count", "i4")]
)

_ADDRESSES = "pixels columns rows thresholds levels input output candidates suppressors kept kept_count"
_NUMBERS = (
    "row_bytes scaled_width scaled_height left top width height padding_grey input_item_bytes "
    "output_item_bytes cells classes cell_step field_step has_objectness every_class"
)
_FULL_WEIGHT = 2048


class Job(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in _ADDRESSES.split()),
        *((name, ctypes.c_int32) for name in _NUMBERS.split()),
        ("max_iou", ctypes.c_float),
        ("candidate_count", ctypes.c_int32),
    )


@dataclass(frozen=True)
class Resampling:
    columns: Indices
    rows: Indices
    """A Blend for each scaled column and row. The rows' sources count among `needed_rows`."""
    needed_rows: Indices
    """Only these are uploaded: from 4K to 640 pixels, a third of the frame."""


@lru_cache(maxsize=16)
def resampling(frame: Size, scaled: Size) -> Resampling:
    columns, rows = _blends(frame[0], scaled[0]), _blends(frame[1], scaled[1])
    at_edge = columns[:, 0] == columns[:, 1]
    columns[at_edge, 2:] = _FULL_WEIGHT, 0  # OpenCV does this for columns only
    needed_rows = np.unique(rows[:, :2]).astype(np.intp)
    rows[:, :2] = np.searchsorted(needed_rows, rows[:, :2])
    return Resampling(columns, rows, needed_rows)


def _blends(length: int, scaled_length: int) -> Indices:
    position = ((np.arange(scaled_length) + 0.5) * (1 / (scaled_length / length)) - 0.5).astype(np.float32)
    first = np.floor(position)
    weights = np.rint(np.stack([1 - (position - first), position - first], axis=1) * _FULL_WEIGHT)
    sources = np.clip(np.stack([first, first + (weights[:, 1] > 0)], axis=1), 0, length - 1)
    return np.concatenate([sources, weights], axis=1).astype(np.int32)
