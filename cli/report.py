"""`pestwatch report`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

import click

from ..edge.core.errors import PestwatchError
from ..edge.core.files import atomic_path
from .console import note, print_table, printable

if TYPE_CHECKING:
    from ..edge.reports.periods import By
    from ..edge.reports.sheets import Sheet
    from ..edge.reports.tally import Tally, What
    from ..edge.store.store import Store

_FORMATS = ("table", "csv", "json", "html", "xlsx")
_NOT_WRITTEN = {
    **dict.fromkeys(("pdf", "doc", "docx", "odt", "png", "jpg"), "save a .html, and print it from a browser"),
    **dict.fromkeys(("xls", "xlsm", "ods", "numbers", "parquet", "zip", "gz"), "save an .xlsx or a .csv"),
}
_DATE = click.DateTime(["%Y-%m-%d"])

store_option = click.option(
    "--store", type=click.Path(path_type=Path), default="pestwatch-store", metavar="DIR", show_default=True
)


@click.command("report")
@store_option
@click.option("--by", type=click.Choice(["hour", "day", "week", "photo", "insect"]), default="day",
              show_default=True, help="What each row is.")  # fmt: skip
@click.option("--format", "form", type=click.Choice(_FORMATS), help="Default: the suffix of --out, or table.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
@click.option("--of", "what", type=click.Choice(["insects", "zones", "lines"]), default="insects",
              help="Insects (the default), entries to zones, or crossings of lines.")  # fmt: skip
@click.option("--source", metavar="NAME", help="Only this camera or trap.")
@click.option("--from", "first", type=_DATE, metavar="DATE", help="The first day, such as 2026-06-01.")
@click.option("--to", "last", type=_DATE, metavar="DATE", help="The last day.")
@click.option("--timezone", metavar="ZONE", help="Default: the station's.")
@click.option("--site", metavar="NAME", help="The HTML page's heading. Default: the station's name.")
@click.option("--crops", is_flag=True, help="Add each source's latest insects to the HTML page.")
def command(
    store: Path,
    by: By | Literal["photo", "insect"],
    form: str | None,
    out: Path | None,
    what: What,
    source: str | None,
    first: datetime | None,
    last: datetime | None,
    timezone: str | None,
    site: str | None,
    crops: bool,
) -> None:
    """Counts by hour, day, week, photo or insect, from the store of `run`."""
    from ..edge.reports import formats, insects, sheets
    from ..edge.reports.periods import midnight, time_zone
    from ..edge.reports.summary import alerts_in
    from ..edge.reports.tally import site_zone, tally
    from ..edge.store.review import sources
    from ..edge.store.store import Store

    form = _format(form, out)
    if first and last and first > last:
        raise click.UsageError("--from is after --to.")
    if by in ("photo", "insect") and (form == "html" or what != "insects"):
        raise click.UsageError(
            f"{'An HTML page' if form == 'html' else f'--of {what}'} is by hour, day or week."
        )
    with Store(store) as counts:
        if source is not None and source not in sources(counts):
            raise PestwatchError(f"{store} has no source {source!r}; it has: {', '.join(sources(counts))}")
        zone = time_zone(timezone) if timezone else site_zone(counts)
        start = midnight(first, zone) if first else None
        end = midnight(last + timedelta(1), zone) if last and last.year < 9999 else None
        if by in ("photo", "insect"):
            sheet = (insects.photo_sheet if by == "photo" else insects.insect_sheet)(
                counts, source, start, end, zone
            )
            if out and form == "xlsx":
                return _save(out, sheets.workbook({f"{by.title()}s": sheet}))
            return _write(sheet, form, out)
        result = tally(counts, by, what, start, end, source, zone)
        if form == "table":
            with _opened(out, form) as file:
                return print_tables(counts, result, file)
        for alert in alerts_in(counts, result):
            if alert.kind == "fault":
                note(alert.message)
        if out and form == "xlsx":
            _save(out, formats.workbook_bytes(counts, result))
        elif form == "html":
            from ..edge.reports.page import html_page

            with _opened(out, form) as file:
                file.write(html_page(counts, result, site, crops))
        else:
            _write(formats.count_sheet(result), form, out)


def print_tables(store: Store, tally: Tally, file: TextIO, latest: int = 0) -> None:
    """Each source's periods and cards, or only the `latest` of them; then the treatments and the alerts."""
    from ..edge.reports.formats import (
        TRUNCATED_NOTE,
        card_table,
        cards_by_source,
        moment,
        shown_series,
        table,
        treatment_name,
    )
    from ..edge.reports.summary import alerts_in, treatments_in

    cards, by_source = cards_by_source(store), shown_series(tally)
    for source, series in by_source.items():
        tables = [(f"{source} ({series[0].mode})", table(tally, series))]
        for title, (headers, *rows) in tables + [("", card_table(tally, cards[source]))] * bool(
            cards[source]
        ):
            print_table(headers, rows[-latest:], title, file)
            print(file=file)
    if any(series.truncated.any() for series in tally.series):
        print(TRUNCATED_NOTE, file=file)
    for each in treatments_in(store, tally)[-latest:]:
        place = each.source.removesuffix("/") or "whole site"
        print(printable(f"{moment(each.at or 0, tally.zone)}  {treatment_name(each)} ({place})"), file=file)
    for alert in alerts_in(store, tally)[-latest:]:
        print(printable(f"ALERT {moment(alert.time, tally.zone)}  {alert.message}"), file=file)
    if not by_source:
        note("Nothing has been observed in this time.")


def _format(form: str | None, out: Path | None) -> str:
    """No file is given a name that says it is something else."""
    suffix = out.suffix[1:].lower() if out else ""
    named = "html" if suffix == "htm" else suffix
    if suffix in _NOT_WRITTEN:
        raise click.UsageError(f"A report cannot be saved as .{suffix}; {_NOT_WRITTEN[suffix]}.")
    form = form or (named if named in _FORMATS else "table")
    if (form == "xlsx") != (suffix == "xlsx"):
        raise click.UsageError("--format xlsx and an --out that ends in .xlsx go together.")
    return form


def _write(sheet: Sheet, form: str, out: Path | None) -> None:
    from ..edge.reports.sheets import csv_chunks, json_chunks

    with _opened(out, form) as file:
        if form == "table":
            print_table(
                sheet.columns,
                (["" if cell is None else cell for cell in row] for row in sheet.rows),
                "",
                file,
            )
        else:
            file.writelines(csv_chunks(sheet) if form == "csv" else json_chunks(sheet))


def _save(out: Path, content: bytes) -> None:
    with atomic_path(out) as partial:
        partial.write_bytes(content)


@contextmanager
def _opened(out: Path | None, form: str) -> Iterator[TextIO]:
    from ..edge.output.spreadsheet import CSV_ENCODING

    if out is None:
        if form in ("csv", "html"):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        yield sys.stdout
        return
    encoding = CSV_ENCODING if form == "csv" else "utf-8"
    with atomic_path(out) as partial, partial.open("w", encoding=encoding, newline="") as file:
        yield file
