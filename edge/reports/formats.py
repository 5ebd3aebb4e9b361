"""A tally as a table and as CSV."""

import io
from collections.abc import Iterable
from datetime import datetime

import numpy as np

from ..output.spreadsheet import SpreadsheetWriter
from ..store.alerts import standing_alerts
from ..store.review import CardTotal
from ..store.store import Store
from .tally import Series, Tally


def csv_text(tally: Tally) -> str:
    """The rows of `Tally.rows`. Save it with `newline=""` and in CSV_ENCODING."""
    text = io.StringIO(newline="")
    writer = SpreadsheetWriter(text)
    writer.write(tally.columns)
    for row in tally.rows():
        writer.write(row.values())
    return text.getvalue()


def period_name(tally: Tally, period: int) -> str:
    start = datetime.fromtimestamp(tally.starts[period], tally.zone)
    return f"{start:%Y-%m-%d %H:%M %Z}" if tally.by == "hour" else f"{start:%Y-%m-%d}"


def series_name(series: Series) -> str:
    return " ".join(
        part for part in (series.label, series.place and f"at {series.place}", series.direction) if part
    )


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
    first = of_source[0]
    counts = np.array([series.count for series in of_source])
    extras = {"observed hours": first.observed_hours.round(2 if first.observed_hours.max() > 0.1 else 4)}
    if first.mode == "trap":
        extras["per trap-day"] = sum(series.per_day for series in of_source).round(1)  # type: ignore[union-attr]
    dwells = np.array([series.dwell_seconds for series in of_source])
    if not np.isnan(dwells).all():
        weights = np.where(np.isnan(dwells), 0, counts).sum(axis=0)
        extras["mean dwell s"] = (
            np.nansum(dwells * counts, axis=0) / np.where(weights, weights, np.nan)
        ).round(1)
    for heading, name in (("of unknown date", "undated"), ("doubtful time", "doubtful")):
        if (values := np.sum([getattr(series, name) for series in of_source], axis=0)).any():
            extras[heading] = values
    rows = [[tally.by, *map(series_name, of_source), *extras]]
    for period in observed_span(first):
        if not np.isnan(counts[0, period]):
            values = (*counts[:, period].round(2), *(column[period] for column in extras.values()))
            rows.append([period_name(tally, period), *map(_number, values)])
        elif rows[-1][1] != "gap":
            rows.append([period_name(tally, period), *["gap"] * len(of_source), *[""] * len(extras)])
        else:
            rows[-1][0] = f"{rows[-1][0].partition(' to ')[0]} to {period_name(tally, period)}"
    if first.mode != "present":
        rows.append(["total", *map(_number, np.nansum(counts, axis=1)), *[""] * len(extras)])
    return rows


def card_table(tally: Tally, cards: Iterable[CardTotal]) -> list[list[str]]:
    rows = [["card from", "first photo", "total", "of unknown date", "covered"]]
    for card, total, undated in cards:
        covered = f"{card.coverage:.0%}{', nearly full' if card.saturated else ''}"
        rows.append([moment(tally, card.time), card.label, str(total), str(undated), covered])
    return rows


def alerts_in(store: Store, tally: Tally) -> list[tuple[str, str]]:
    """The time and message of each alert on the tally's sources and days, and of every fault."""
    sources = {series.source for series in tally.series}
    return [
        (moment(tally, alert.time), alert.message)
        for alert in standing_alerts(store)
        if alert.kind == "fault"
        or (alert.source in sources and tally.starts[0] <= alert.time < tally.ends[-1])
    ]


def moment(tally: Tally, time: float) -> str:
    return f"{datetime.fromtimestamp(time, tally.zone):%Y-%m-%d %H:%M}"


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.10g}"
