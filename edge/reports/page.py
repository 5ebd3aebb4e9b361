"""A report as one HTML file that needs nothing else: no script, and no request."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from html import escape
from importlib.resources import files

import numpy as np

from ..store.review import CardTotal, card_totals, gallery
from ..store.store import Store
from .formats import (
    alerts_in,
    card_table,
    moment,
    observed_span,
    period_name,
    series_name,
    shown_series,
    table,
)
from .tally import Series, Tally

_CROPS = 120
_COLOURS = ("#1b7f5c", "#d9730d", "#3b6fd4", "#b5379a", "#8a6d1b", "#0f9bb0", "#c73a3a", "#6b54c7")
_WIDTH, _HEIGHT, _AXIS = 900, 200, 44
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_WHAT = {"trap": "New catches", "visits": "Visits", "present": "Mean number in view"}


def html_page(store: Store, tally: Tally) -> str:
    cards = card_totals(store)
    sections = [_section(store, tally, series, cards) for series in shown_series(tally).values()]
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>pestwatch report</title><style>{style}</style></head>
<body><h1>pestwatch report</h1><p class="note">By {tally.by}, in {escape(str(tally.zone))} time.</p>
{_alerts(store, tally)}{"".join(sections) or "<p>Nothing has been observed in this time.</p>"}
</body></html>
"""


def _alerts(store: Store, tally: Tally) -> str:
    items = "".join(f"<li><b>{time}</b> {escape(message)}</li>" for time, message in alerts_in(store, tally))
    return items and f'<section class="alerts"><h2>Alerts</h2><ul>{items}</ul></section>'


def _section(store: Store, tally: Tally, series: list[Series], cards: list[CardTotal]) -> str:
    source, own_cards = series[0].source, [total for total in cards if total.card.source == series[0].source]
    keys = "".join(
        f'<li><i style="background:{_colour(index)}"></i>{escape(series_name(one))}'
        + ("" if one.mode == "present" else f" <b>{np.nansum(one.count):.0f}</b>")
        + "</li>"
        for index, one in enumerate(series)
    )
    if any(one.undated.any() for one in series):
        keys += '<li><i class="undated"></i>paler: of unknown date</li>'
    crops = "".join(_crops(store, tally, source))
    return f"""<section><h2>{escape(source)}</h2><p class="note">{_WHAT[series[0].mode]}</p>
<ul class="key">{keys}<li><i class="gap"></i>not observed</li></ul>{_chart(tally, series)}
{"<h3>Cards</h3>" + _table(card_table(tally, own_cards)) if own_cards else ""}
<details><summary>The figures</summary>{_table(table(tally, series))}</details>
{crops and f'<h3>The latest</h3><div class="crops">{crops}</div>'}</section>"""


def _chart(tally: Tally, series: list[Series]) -> str:
    span = observed_span(series[0])
    highest = max(float(np.nansum([one.count for one in series], axis=0).max()), 1)
    power = 10 ** np.floor(np.log10(highest))
    top = next(power * step for step in (1, 2, 4, 6, 8, 10) if power * step >= highest)
    slot = (_WIDTH - _AXIS) / len(span)
    width = min(0.8 * slot, 60) if slot > 3 else slot
    shapes = []
    for value in (0, top / 2, top):
        y = _HEIGHT * (1 - value / top)
        shapes.append(f'<path class="rule" d="M{_AXIS} {y:.1f}H{_WIDTH}"/>')
        shapes.append(f'<text x="{_AXIS - 8}" y="{y + 4:.1f}" text-anchor="end">{value:g}</text>')
    for column, period in enumerate(span):
        x, y, name = _AXIS + column * slot, float(_HEIGHT), period_name(tally, period)
        if column % -(-len(span) // 5) == 0 and x + slot / 2 < _WIDTH - 60:
            shapes.append(
                f'<text x="{max(x + slot / 2, 70):.1f}" y="{_HEIGHT + 20}" text-anchor="middle">{name}</text>'
            )
        if np.isnan(series[0].count[period]):
            shapes.append(f'<rect class="gap" x="{x:.2f}" width="{slot:.2f}" height="{_HEIGHT}"/>')
            continue
        for index, one in enumerate(series):
            for amount, kind in (
                (one.count[period] - one.undated[period], ""),
                (one.undated[period], "undated"),
            ):
                if amount > 0:
                    y -= (height := _HEIGHT * amount / top)
                    shapes.append(
                        f'<rect class="{kind}" fill="{_colour(index)}" x="{x + (slot - width) / 2:.2f}" '
                        f'y="{y:.1f}" width="{width:.2f}" height="{height:.1f}">'
                        f"<title>{name}: {amount:g} {escape(series_name(one))}</title></rect>"
                    )
    box = f"0 -10 {_WIDTH} {_HEIGHT + 40}"
    return f'<svg viewBox="{box}" role="img" aria-label="Counts by {tally.by}">{"".join(shapes)}</svg>'


def _crops(store: Store, tally: Tally, source: str) -> Iterator[str]:
    for event, label, verdict in gallery(store, source, None, tally.starts[0], tally.ends[-1], limit=_CROPS):
        with suppress(FileNotFoundError):  # pruned
            jpeg = base64.b64encode(store.pictures.path("crops", event.id).read_bytes()).decode()
            when = "date unknown" if event.undated else moment(tally, event.time)
            if verdict != "rejected":
                yield (
                    f'<figure><img alt="{escape(label)}" src="data:image/jpeg;base64,{jpeg}">'
                    f"<figcaption><b>{escape(label)}</b><br>{when}</figcaption></figure>"
                )


def _table(rows: list[list[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    )
    return f'<div class="wide"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]
