"""CSV that a spreadsheet opens safely."""

import csv
from collections.abc import Iterable
from typing import TextIO

CSV_ENCODING = "utf-8-sig"  # without the mark, Excel reads names in the local code page


class SpreadsheetWriter:
    """Writes rows in which no text can be taken for a formula. Open its file with `newline=""`."""

    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file)

    def write(self, row: Iterable[object]) -> None:
        self._writer.writerow([_as_text(cell) if isinstance(cell, str) else cell for cell in row])


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(tuple("=+-@")) else cell
