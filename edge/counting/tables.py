"""Structured arrays, a row a track, and their exact form in JSON."""

import base64
import io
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
