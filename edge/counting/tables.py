"""Structured arrays, a row a track or an insect, and their exact forms as text and bytes."""

import base64
import io
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]

Points = NDArray[Any]
"""Positions or velocities as complex numbers, x + iy."""


def table_to_text(table: Table) -> str:
    buffer = io.BytesIO()
    np.save(buffer, table)
    return base64.b64encode(buffer.getvalue()).decode()


def table_from_text(text: str) -> Table:
    table: Table = np.load(io.BytesIO(base64.b64decode(text)))
    return table


def pack(header: object, *tables: Table) -> bytes:
    """Something that JSON can hold, and arrays: compressed, exact and with no pickle."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, np.frombuffer(json.dumps(header).encode(), np.uint8), *tables)
    return buffer.getvalue()


def unpack(packed: bytes) -> tuple[Any, list[Table]]:
    header, *tables = arrays_of(packed)
    return json.loads(header.tobytes()), tables


def arrays_of(packed: bytes) -> list[Table]:
    with np.load(io.BytesIO(packed)) as arrays:
        return list(arrays.values())
