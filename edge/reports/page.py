"""A report as one HTML file that needs nothing else: no script, and no request.

Its front is what a grower prints. Each source's chart and figures follow, on the screen only.
"""

import base64
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from html import escape
from importlib.resources import files

import numpy as np

from ..store.records import Statement
from ..store.review import CardTotal, gallery
from ..store.store import Store
from .chart import Chart, Limit, colour
from .formats import (
    TRUNCATED_NOTE,
    UNITS,
    card_table,
    cards_by_source,
    moment,
    series_name,
    shown_series,
    table,
    total_text,
)
from .front_page import day, front_page, listed, treatment_lines
from .overview import Standing
from .rates import spread_per_day
from .summary import Summary, alerts_in, concerns, summary, treatments_in
from .tally import Series, Tally

_CROPS = 120
_escaped = lru_cache(4096)(escape)  # a table's cells repeat
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CHARTED = {"trap": UNITS["trap"], "visits": "visits", "present": UNITS["present"]}


def html_page(store: Store, tally: Tally, site: str | None = None, crops: bool = False) -> str:
    """`site` is the heading: by default, the station's name."""
    title = escape(site or store.note("name") or ("All stations" if store.is_collector() else "Pest report"))
    alerts, treatments = alerts_in(store, tally), treatments_in(store, tally)
    every_alert = listed(
        "Every alert",
        [f"<b>{moment(each.time, tally.zone)}</b> {escape(each.message)}" for each in alerts[::-1]],
    )
    if found := summary(store, tally):
        last = max(min(found.end - 1, time.time()), found.start)
        dates = f"{day(found.start, tally.zone)} to {day(last, tally.zone)}"
        details = "".join(_sections(store, tally, found, treatments))
        body = f'<p class="note">{dates}, in {escape(str(tally.zone))} time</p>'
        if tally.what == "insects":
            lists = every_alert + listed("Every treatment", treatment_lines(treatments, tally.zone))
            body += f'{front_page(found, alerts, treatments)}<div class="screen">{details}{lists}</div>'
        else:
            body += details
        body += "".join(_appendix(store, tally, source) for source in shown_series(tally)) if crops else ""
    else:
        body = f"<p>Nothing has been observed in this time.</p>{every_alert}"
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{title} - pestwatch report</title><style>{style}</style></head>
<body><h1>{title}</h1>{body}</body></html>
"""


def _sections(store: Store, tally: Tally, found: Summary, treatments: Sequence[Statement]) -> Iterator[str]:
    """Traps share their axes, so that they compare."""
    by_source, cards = shown_series(tally), cards_by_source(store)
    rates = dict(zip(map(id, tally.series), spread_per_day(store, tally), strict=True))
    first, last = tally.starts.searchsorted([found.start, found.end]).tolist()
    names = sorted({series_name(one).casefold() for series in by_source.values() for one in series})
    standings = {each.source: each for each in found.overview.standings if tally.what == "insects"}
    charts = []
    for source, series in by_source.items():
        limit = None
        if source in standings and series[0].mode != "visits":
            series, limit = _with_limit(series, standings[source])
        heights = np.nan_to_num([rates[id(one)] if one.mode == "trap" else one.count for one in series])
        colours = [colour(names.index(series_name(one).casefold())) for one in series]
        own_treatments = [each for each in treatments if concerns(each, source)]
        charts.append(Chart(tally, series, colours, heights, range(first, last), limit, own_treatments))
    highest_trap = max((chart.highest for chart in charts if chart.series[0].mode == "trap"), default=0)
    for chart in charts:
        source, mode = chart.series[0].source, chart.series[0].mode
        drawn = chart.svg(highest_trap if mode == "trap" else chart.highest)
        yield _section(chart, drawn, cards[source])


def _with_limit(series: list[Series], standing: Standing) -> tuple[list[Series], Limit | None]:
    """A class that has a threshold goes to the foot of the stack, where its line can be read."""
    for one in series:
        if value := standing.daily_limit(one.label):
            return [one, *(other for other in series if other is not one)], Limit(one.label, value)
    return series, Limit("all insects", value) if (value := standing.daily_limit()) else None


def _section(chart: Chart, drawn: str, cards: list[CardTotal]) -> str:
    tally, series, first = chart.tally, chart.series, chart.series[0]
    keys = "".join(
        f'<li><i style="background:{fill}"></i>{escape(series_name(one))}'
        + f" <b>{total_text(one)}</b>" * (one.mode != "present")
        + "</li>"
        for one, fill in zip(series, chart.colours, strict=True)
    )
    keys += f'<li><i class="gap"></i>{"no photo" if first.mode == "trap" else "not observed"}</li>'
    keys += f'<li><i class="limit"></i>threshold, {escape(chart.limit.label)}</li>' if chart.limit else ""
    keys += "<li>&#9660; treatment</li>" * bool(chart.treatments)
    notes = [TRUNCATED_NOTE] * bool(first.truncated.any())
    for kind, field in (("unknown", "undated"), ("doubtful", "doubtful")):
        if first.mode == "trap" and (number := sum(getattr(one, field).sum() for one in series)):
            notes.append(f"Of {kind} date, and so in no rate: {number:.0f}.")
    unit = {"zones": "entries", "lines": "crossings"}.get(tally.what) if first.mode == "visits" else None
    return f"""<section>
<h2>{escape(first.source)} <small>{unit or _CHARTED[first.mode]}, by {tally.by}</small></h2>
<ul class="legend">{keys}</ul><div class="wide latest">{drawn}</div><p class="note">{" ".join(notes)}</p>
{f"<details><summary>The cards</summary>{_table(card_table(tally, cards))}</details>" if cards else ""}
<details><summary>The figures</summary>{_table(table(tally, series))}</details></section>"""


def _appendix(store: Store, tally: Tally, source: str) -> str:
    figures = []
    for sighting in gallery(store, source, None, tally.starts[0], tally.ends[-1], limit=_CROPS):
        with suppress(FileNotFoundError):  # pruned
            event = sighting.event
            jpeg = base64.b64encode(store.pictures.path("crops", event.id).read_bytes()).decode()
            when, name = (
                "date unknown" if event.undated else moment(event.time, tally.zone),
                escape(event.name),
            )
            if event.verdict != "rejected":
                figures.append(
                    f'<figure><img alt="{name}" src="data:image/jpeg;base64,{jpeg}">'
                    f"<figcaption><b>{name}</b><br>{when}</figcaption></figure>"
                )
    heading = f"<h2>{escape(source)} <small>the latest insects</small></h2>"
    return f'<section class="appendix">{heading}<div class="crops">{"".join(figures)}</div></section>' * bool(
        figures
    )


def _table(rows: list[list[str]]) -> str:
    def line(row: list[str], tag: str) -> str:
        return f"<tr><{tag}>{f'</{tag}><{tag}>'.join(map(_escaped, row))}</{tag}></tr>"

    lines = [line(rows[0], "th"), *(line(row, "td") for row in rows[1:])]
    return f'<div class="wide"><table>{"".join(lines)}</table></div>'
