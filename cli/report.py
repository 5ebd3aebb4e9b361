"""`pestwatch report`."""

from __future__ import annotations

import json
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from ..edge.core.errors import PestwatchError
from ..edge.core.files import atomic_path
from .console import note, print_table, printable

if TYPE_CHECKING:
    from ..edge.reports.periods import By
    from ..edge.reports.tally import Tally, What
    from ..edge.store.store import Store

_FORMATS = ("table", "csv", "json", "html")
_DATE = click.DateTime(["%Y-%m-%d"])

store_option = click.option(
    "--store", type=click.Path(path_type=Path), default="pestwatch-store", metavar="DIR", show_default=True
)


@click.command("report")
@store_option
@click.option("--by", type=click.Choice(["hour", "day", "week"]), default="day", show_default=True)
@click.option("--format", "form", type=click.Choice(_FORMATS), help="Default: the suffix of --out, or table.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
@click.option("--of", "what", type=click.Choice(["insects", "zones", "lines"]), default="insects",
              help="Insects (the default), entries to zones, or crossings of lines.")  # fmt: skip
@click.option("--source", metavar="NAME", help="Only this camera or trap.")
@click.option("--from", "first", type=_DATE, metavar="DATE", help="The first day, such as 2026-06-01.")
@click.option("--to", "last", type=_DATE, metavar="DATE", help="The last day.")
@click.option("--timezone", metavar="ZONE", help="Default: the station's.")
def command(
    store: Path,
    by: By,
    form: str | None,
    out: Path | None,
    what: What,
    source: str | None,
    first: datetime | None,
    last: datetime | None,
    timezone: str | None,
) -> None:
    """Counts by hour, day or week, from the store of `run`."""
    from ..edge.output.spreadsheet import CSV_ENCODING
    from ..edge.reports.periods import midnight, time_zone
    from ..edge.reports.tally import site_zone, tally
    from ..edge.store.review import sources
    from ..edge.store.store import Store

    if first and last and first > last:
        raise click.UsageError("--from is after --to.")
    suffix = out.suffix[1:].lower() if out else ""
    form = form or (suffix if suffix in _FORMATS else "table")
    with Store(store) as counts:
        if source is not None and source not in sources(counts):
            raise PestwatchError(f"{store} has no source {source!r}; it has: {', '.join(sources(counts))}")
        zone = time_zone(timezone) if timezone else site_zone(counts)
        start = midnight(first, zone) if first else None
        end = midnight(last + timedelta(1), zone) if last and last.year < 9999 else None
        result = tally(counts, by, what, start, end, source, zone)
        if out is None:
            if form in ("csv", "html"):
                sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
            return _write(counts, result, form, sys.stdout)
        encoding = CSV_ENCODING if form == "csv" else "utf-8"
        with atomic_path(out) as partial, partial.open("w", encoding=encoding, newline="") as file:
            _write(counts, result, form, file)


def print_tables(store: Store, tally: Tally, file: TextIO, latest: int = 0) -> None:
    """Each source's periods and cards, or only the `latest` of them, and then the alerts."""
    from ..edge.reports.formats import alerts_in, card_table, shown_series, table
    from ..edge.store.review import card_totals

    cards, by_source = card_totals(store), shown_series(tally)
    for source, series in by_source.items():
        own_cards = [total for total in cards if total.card.source == source]
        tables = [(f"{source} ({series[0].mode})", table(tally, series))]
        for title, (headers, *rows) in tables + [("", card_table(tally, own_cards))] * bool(own_cards):
            print_table(headers, rows[-latest:], title, file)
            print(file=file)
    for time, message in alerts_in(store, tally)[-latest:]:
        print(printable(f"ALERT {time}  {message}"), file=file)
    if not by_source:
        note("Nothing has been observed in this time.")


def _write(store: Store, tally: Tally, form: str, file: TextIO) -> None:
    from ..edge.reports.formats import csv_text
    from ..edge.reports.page import html_page
    from ..edge.store.records import Alert

    if form == "table":
        return print_tables(store, tally, file)
    for fault in store.records(Alert, "kind = 'fault'"):
        note(fault.message)
    if form == "json":
        print(json.dumps(tally.rows()), file=file)
    else:
        file.write(csv_text(tally) if form == "csv" else html_page(store, tally))
