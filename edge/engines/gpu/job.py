"""The structures of kernels.cu, as Python writes and reads them."""

import ctypes
from typing import Any

import numpy as np

from ...core.arrays import Indices

CAPACITY = 16384
"""Candidates in one input that the kernels take. Beyond it the CPU decodes, so no box is lost."""

LISTED_SUPPRESSORS = 32
"""For each candidate: the better boxes that overlap it. Where there are more, all candidates are searched."""

NMS_THREADS = 1024

KERNEL_DEFINES = (f"-D{CAPACITY=}", f"-D{LISTED_SUPPRESSORS=}", f"-D{NMS_THREADS=}")

BOX = np.dtype(
    [("xyxy", "f4", 4), ("score", "f4"), ("class_id", "i4"), ("order", "i4"), ("suppressor_count", "i4")]
)

_FULL_WEIGHT = 2048


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Source(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_uint64, "pixels u v columns rows chroma_rows thresholds"),
        *_fields(ctypes.c_int32, "row_bytes chroma_row_bytes chroma_step"),
        *_fields(ctypes.c_int32, "black luma_gain blue_by_u green_by_u green_by_v red_by_v"),
        *_fields(ctypes.c_int32, "scaled_width scaled_height every_class"),
        ("max_iou", ctypes.c_float),
    )


class Job(ctypes.Structure):
    _fields_ = (
        ("source", Source),
        *_fields(ctypes.c_uint64, "levels input output candidates suppressors kept kept_count"),
        *_fields(ctypes.c_int32, "left top width height padding_grey input_item_bytes output_item_bytes"),
        *_fields(ctypes.c_int32, "cells classes cell_step field_step has_objectness candidate_count"),
    )


def colour_factors(shares: tuple[float, float], full_range: bool) -> dict[str, int]:
    """A Source's fields that turn YUV into BGR, from red's and blue's shares of luma (H.273)."""
    red, blue = shares
    luma, chroma = (1, 1) if full_range else (255 / 219, 255 / 224)
    blue_by_u, red_by_v = 2 * (1 - blue) * chroma, 2 * (1 - red) * chroma
    factors = {
        "luma_gain": luma,
        "blue_by_u": blue_by_u,
        "green_by_u": -blue_by_u * blue / (1 - red - blue),
        "green_by_v": -red_by_v * red / (1 - red - blue),
        "red_by_v": red_by_v,
    }
    return {"black": 0 if full_range else 16} | {name: round(65536 * each) for name, each in factors.items()}


def column_blends(width: int, scaled_width: int) -> Indices:
    columns = _blends(width, scaled_width)
    columns[columns[:, 0] == columns[:, 1], 2:] = _FULL_WEIGHT, 0  # OpenCV does this for columns only
    return columns


def row_blends(height: int, scaled_height: int, rows_each: int = 1) -> tuple[Indices, Indices]:
    """Blends whose sources count among the needed rows, and those rows: from 4K to 640 pixels, a third.

    `rows_each` is how many of the frame's rows one row of this plane serves.
    """
    rows = _blends(height, scaled_height)
    rows[:, :2] //= rows_each
    needed = np.unique(rows[:, :2]).astype(np.intp)
    rows[:, :2] = np.searchsorted(needed, rows[:, :2])
    return rows, needed


def _blends(length: int, scaled_length: int) -> Indices:
    position = ((np.arange(scaled_length) + 0.5) * (1 / (scaled_length / length)) - 0.5).astype(np.float32)
    first = np.floor(position)
    weights = np.rint(np.stack([1 - (position - first), position - first], axis=1) * _FULL_WEIGHT)
    sources = np.clip(np.stack([first, first + (weights[:, 1] > 0)], axis=1), 0, length - 1)
    return np.concatenate([sources, weights], axis=1).astype(np.int32)
