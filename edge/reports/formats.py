"""A tally as a table to read, and as CSV or a workbook."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from ..store.records import Statement
from ..store.review import CardTotal, card_totals
from ..store.store import Store
from .counts import Counts, together
from .periods import local_time
from .sheets import Sheet, csv_chunks, workbook
from .summary import Summary, alerts_in, summary, treatments_in
from .tally import Series, Tally, or_none

TRUNCATED_NOTE = "+ is a truncated count: the model reached its cap on boxes, so there may have been more."
UNITS = {"trap": "catches a trap-day", "visits": "visits a day watched", "present": "mean number in view"}

_TREATMENT_NAMES = {"spray": "Spray", "release": "Release", "lure": "Lure changed", "note": "Note"}


def count_sheet(tally: Tally) -> Sheet:
    return Sheet(tally.columns, tally.row_values())


def csv_text(tally: Tally) -> str:
    """The rows of `Tally.rows`. Save it with `newline=""` and in CSV_ENCODING."""
    return "".join(csv_chunks(count_sheet(tally)))


def workbook_bytes(store: Store, tally: Tally) -> bytes:
    """An .xlsx file: the tally's rows, traps by weeks, the alerts and the treatments."""
    sheets, zone = {"Counts": count_sheet(tally)}, tally.zone
    if tally.what == "insects" and (found := summary(store, tally)):
        weeks = [f"{datetime.fromtimestamp(start, zone):%Y-%m-%d}" for start in found.overview.starts]
        sheets["By weeks"] = Sheet(("class", "source", "unit", "threshold", *weeks), _weekly_rows(found))
    sheets["Alerts"] = Sheet(
        ("time", "ended", "source", "kind", "message"),
        (
            (
                local_time(each.time, zone),
                each.ended and local_time(each.ended, zone),
                each.source,
                each.kind,
                each.message,
            )
            for each in alerts_in(store, tally)
        ),
    )
    sheets["Treatments"] = Sheet(
        ("time", "source", "kind", "text"),
        (
            (local_time(each.at or 0, zone), each.source, each.kind, each.text)
            for each in treatments_in(store, tally)
        ),
    )
    return workbook(sheets)


def series_name(series: Series) -> str:
    return " ".join(
        part for part in (series.label, series.place and f"at {series.place}", series.direction) if part
    )


def total_text(counts: Counts) -> str:
    return f"{np.nansum(counts.count):.0f}" + "+" * bool(counts.truncated.any())


def treatment_name(treatment: Statement) -> str:
    """Such as "Spray: neem oil"."""
    return ": ".join(filter(None, (_TREATMENT_NAMES[treatment.kind], treatment.text)))


def shown_series(tally: Tally) -> dict[str, list[Series]]:
    """By source. Classes that were never found are left out, unless nothing was."""
    by_source: dict[str, list[Series]] = {}
    for series in tally.series:
        if not np.isnan(series.count).all():
            by_source.setdefault(series.source, []).append(series)
    return {
        source: [one for one in all_ if np.nansum(one.count)] or all_[:8]
        for source, all_ in by_source.items()
    }


def observed_span(series: Series) -> range:
    """The periods from the first that was observed to the last."""
    seen = np.flatnonzero(~np.isnan(series.count))
    return range(seen[0], seen[-1] + 1)


def table(tally: Tally, of_source: list[Series]) -> list[list[str]]:
    """One source's periods under a row of headings, with a column for each class and a row for each gap."""
    first, total = of_source[0], together(of_source, "")
    counts = np.array([series.count for series in of_source]).round(2)
    extras = {"observed hours": first.observed_hours.round(2 if first.observed_hours.max() > 0.1 else 4)}
    if first.mode == "trap":
        extras["per trap-day"] = total.per_day.round(1)
    if not np.isnan(total.dwell_seconds).all():
        extras["mean dwell s"] = total.dwell_seconds.round(1)
    for heading, values in (("of unknown date", total.undated), ("doubtful time", total.doubtful)):
        if values.any():
            extras[heading] = values
    rows = [[tally.by, *map(series_name, of_source), *extras]]
    figures = np.vstack([counts, *extras.values()]).T.tolist()
    for period in observed_span(first):
        if not math.isnan(figures[period][0]):
            cells = [f"{value:.10g}" if value == value else "" for value in figures[period]]
            if first.truncated[period]:
                cells[: len(of_source)] = [f"{cell}+" for cell in cells[: len(of_source)]]
            rows.append([tally.period_names[period], *cells])
        elif len(rows) == 1 or rows[-1][1] != "gap":
            rows.append([tally.period_names[period], *["gap"] * len(of_source), *[""] * len(extras)])
        else:
            rows[-1][0] = f"{rows[-1][0].partition(' to ')[0]} to {tally.period_names[period]}"
    if first.mode != "present":
        rows.append(["total", *map(total_text, of_source), *[""] * len(extras)])
    return rows


def cards_by_source(store: Store) -> defaultdict[str, list[CardTotal]]:
    cards = defaultdict(list)
    for total in card_totals(store):
        cards[total.card.source].append(total)
    return cards


def card_table(tally: Tally, cards: Iterable[CardTotal]) -> list[list[str]]:
    rows = [["card from", "first photo", "total", "of unknown date", "covered"]]
    for card, total, undated in cards:
        covered = f"{card.coverage:.0%}{', nearly full' if card.saturated else ''}"
        rows.append(
            [
                moment(card.time if card.hung is None else card.hung, tally.zone),
                card.label,
                str(total),
                str(undated),
                covered,
            ]
        )
    return rows


def moment(time: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(time, zone):%Y-%m-%d %H:%M}"


def _weekly_rows(found: Summary) -> Iterator[list[Any]]:
    for pest, mode, rows in found.tables:
        for weeks, limit in rows:
            values = or_none((weeks.count if mode == "present" else weeks.per_day).round(2))
            cells = [
                f"{value:g}+" if value is not None and truncated else value
                for value, truncated in zip(values, weeks.truncated, strict=True)
            ]
            yield [pest, weeks.source, UNITS[mode], limit, *cells]
