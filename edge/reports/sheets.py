"""Rows under headings, and how they are saved: as CSV, JSON or an Excel workbook."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from ..core.errors import PestwatchError
from ..output.spreadsheet import SpreadsheetWriter

_CHUNK_ROWS = 1000
_TIME_COLUMNS = ("start", "time", "since", "ended", "card_from")
_EXCEL_ROWS = 2**20


class Sheet(NamedTuple):
    columns: Sequence[str]
    rows: Iterable[Iterable[Any]]
    """They may be read only once. Times are in ISO 8601, and None is missing."""


def csv_chunks(sheet: Sheet) -> Iterator[str]:
    """Save them with `newline=""` and in CSV_ENCODING."""
    rows, chunk = iter(sheet.rows), list[Iterable[Any]]([sheet.columns])
    while chunk:
        writer = SpreadsheetWriter(text := io.StringIO(newline=""))
        for row in chunk:
            writer.write(row)
        yield text.getvalue()
        chunk = list(islice(rows, _CHUNK_ROWS))


def json_chunks(sheet: Sheet) -> Iterator[str]:
    """A list with an object for each row."""
    rows, separator = iter(sheet.rows), ""
    yield "["
    while chunk := [dict(zip(sheet.columns, row, strict=True)) for row in islice(rows, _CHUNK_ROWS)]:
        yield separator + json.dumps(chunk)[1:-1]
        separator = ", "
    yield "]\n"


def workbook(sheets: Mapping[str, Sheet]) -> bytes:
    """An .xlsx file. Text stays text, and times are those of the site's clock, since Excel knows no zones."""
    from xlsxwriter import Workbook

    file = io.BytesIO()
    with Workbook(file, {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        bold = book.add_format({"bold": True})
        for name, (columns, rows) in sheets.items():
            page = book.add_worksheet(name)
            page.freeze_panes(1, 0)
            for column, heading in enumerate(columns):
                page.set_column(column, column, 17 if heading in _TIME_COLUMNS else max(len(heading) + 2, 12))
                page.write_string(0, column, heading, bold)
            for number, row in enumerate(rows, 1):
                if number >= _EXCEL_ROWS:
                    raise PestwatchError(
                        "that is more rows than Excel holds; give fewer days, or save a .csv"
                    )
                for column, (heading, cell) in enumerate(zip(columns, row, strict=True)):
                    if isinstance(cell, str) and heading in _TIME_COLUMNS:
                        page.write_datetime(number, column, datetime.fromisoformat(cell).replace(tzinfo=None))
                    else:
                        (page.write_string if isinstance(cell, str) else page.write)(number, column, cell)
    return file.getvalue()
