"""The printed part of the HTML report: where to act, traps by weeks, the alerts and the treatments."""

from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from html import escape

import numpy as np

from ..store.records import Alert, Statement
from .formats import UNITS, total_text, treatment_name
from .overview import Overview, Standing
from .summary import PestTable, Row, Summary, concerns

_LISTED = 16  # alerts, and treatments; the details have them all
_NAMED = 20  # sources in a sentence
_ROOMY_ROWS = 70  # more need smaller print
_SIDE_BY_SIDE_WEEKS = 8
_SHADES = 4
_KEY = (
    '<span class="over">over the threshold</span> <span class="gap">&ndash;</span> not observed &middot; '
    "(18) insects found, but no rate: they are of unknown or doubtful date, or of too short a time &middot; "
    "+ truncated: there may have been more &middot; <sup>S R L N</sup> spray, release, lure change, note. "
    "A week has the catches that its photos found, over the days in which they came."
)


def front_page(found: Summary, alerts: Sequence[Alert], treatments: Sequence[Statement]) -> str:
    weeks, zone = found.overview, found.overview.zone
    layout = "narrow" if len(weeks.starts) <= _SIDE_BY_SIDE_WEEKS and len(found.tables) > 1 else ""
    layout += " dense" * (sum(len(table.rows) + 3 for table in found.tables) > _ROOMY_ROWS)
    tables = "".join(_pest_table(table, weeks, treatments) for table in found.tables)
    earlier = f" Only the last {len(weeks.starts)} weeks are shown." * bool(found.start < weeks.starts[0])
    return f"""{_where_to_act(weeks)}<div class="tables {layout}">{tables}</div>
<p class="note key">{_KEY}{earlier}</p>
{listed("Alerts", _alert_lines(alerts, zone), _LISTED) or '<h2>Alerts</h2><p class="note">None.</p>'}
{listed("Treatments", treatment_lines(treatments, zone), _LISTED)}"""


def day(time: float, zone: tzinfo) -> str:
    date = datetime.fromtimestamp(time, zone)
    return f"{date.day} {date:%b %Y}"


def listed(heading: str, lines: list[str], most: int | None = None) -> str:
    """`lines` are HTML, newest first."""
    more = [f"and {len(lines) - most + 1} earlier"] if most and len(lines) > most else []
    items = "".join(f"<li>{line}</li>" for line in (lines[: (most or 0) - 1] + more if more else lines))
    return items and f'<h2>{heading}</h2><ul class="list">{items}</ul>'


def treatment_lines(treatments: Sequence[Statement], zone: tzinfo) -> list[str]:
    """Newest first. The same treatment of several traps on one day is one line."""
    places: dict[tuple[str, str], list[str]] = {}
    for each in reversed(treatments):
        place = each.source.removesuffix("/") or "whole site"
        places.setdefault((day(each.at or 0, zone), treatment_name(each)), []).append(place)
    return [
        f"<b>{date}</b> {escape(name)} ({_few(sorted(set(at)), 3)})" for (date, name), at in places.items()
    ]


def _alert_lines(alerts: Sequence[Alert], zone: tzinfo) -> list[str]:
    """The latest of each kind at each source, newest first."""
    alike: dict[tuple[str, str], list[Alert]] = {}
    for alert in reversed(alerts):
        alike.setdefault((alert.source, alert.kind if alert.kind == "saturated" else alert.rule), []).append(
            alert
        )
    return [
        f"<b>{day(last.time, zone)}</b> {escape(last.message)}" + f" ({len(earlier)} before)" * bool(earlier)
        for last, *earlier in alike.values()
    ]


def _where_to_act(weeks: Overview) -> str:
    def over(each: Standing) -> str:
        threshold, value = each.readings[0]
        return f"{each.source} ({threshold.describe(value or 0)})"

    standings = weeks.standings
    groups = {
        "Over the threshold": [over(each) for each in standings if each.state == "over"],
        "No photo lately": [
            f"{each.source} (last {day(each.last_seen or 0, weeks.zone)})"
            for each in standings
            if each.overdue
        ],
        "Card nearly full": [each.source for each in standings if each.full],
    }
    lines = "".join(
        f"<p><b>{heading}:</b> {_few(names, _NAMED)}.</p>" for heading, names in groups.items() if names
    )
    return lines and f'<div class="act">{lines}</div>'


def _pest_table(table: PestTable, weeks: Overview, treatments: Sequence[Statement]) -> str:
    dates = [datetime.fromtimestamp(start, weeks.zone) for start in weeks.starts]
    months = [date.month for date in dates]
    headings = "".join(
        f"<th>{f'{date:%b}' * (month != before)}<br>{date.day}</th>"
        for date, month, before in zip(dates, months, [0, *months], strict=False)
    )
    limits = {row.limit for row in table.rows}
    shared = f"; threshold {_short(limit)}" if len(limits) == 1 and (limit := min(limits, key=bool)) else ""
    # One scale for all traps, so that their shades compare.
    highest = max(float(np.nan_to_num(_values(row)).max()) for row in table.rows)
    rows = "".join(
        f'<tr><th scope="row">{escape(row.weeks.source)}</th>'
        + "".join(_cells(row, highest, weeks, treatments))
        + f"<td>{total_text(row.weeks)}</td>" * (table.mode != "present")
        + f"<td>{_short(row.limit) if row.limit else ''}</td>" * (len(limits) > 1)
        + "</tr>"
        for row in table.rows
    )
    ends = '<th class="end">total</th>' * (table.mode != "present") + '<th class="end">limit</th>' * (
        len(limits) > 1
    )
    return f"""<div class="pest">
<h2>{escape(table.pest)} <small>{UNITS[table.mode]}{shared}</small></h2>
<div class="wide latest"><table class="weeks"><thead><tr><th>week of</th>{headings}{ends}</tr></thead>
<tbody>{rows}</tbody></table></div></div>"""


def _cells(row: Row, highest: float, weeks: Overview, treatments: Sequence[Statement]) -> Iterator[str]:
    marks = [set[str]() for _ in weeks.starts]
    for each in treatments:
        if concerns(each, row.weeks.source) and weeks.starts[0] <= (at := each.at or 0) < weeks.ends[-1]:
            marks[weeks.starts.searchsorted(at, "right") - 1].add(each.kind[0].upper())
    for value, count, truncated, letters in zip(
        _values(row), row.weeks.count, row.weeks.truncated, marks, strict=True
    ):
        if np.isnan(count):
            kind, text = "gap", "&ndash;"
        elif np.isnan(value):
            kind, text = "unrated", f"({count:.0f}{'+' * bool(truncated)})"
        else:
            shade = int(np.ceil(_SHADES * value / highest)) if value else 0
            kind, text = (
                "over" if row.limit and value >= row.limit else f"shade{shade}",
                _short(value) + "+" * bool(truncated),
            )
        yield (
            f'<td class="{kind}">{text}' + f"<sup>{''.join(sorted(letters))}</sup>" * bool(letters) + "</td>"
        )


def _values(row: Row) -> list[float]:
    values: list[float] = (
        (row.weeks.count if row.weeks.mode == "present" else row.weeks.per_day).round(6).tolist()
    )
    return values


def _short(value: float) -> str:
    """Anything that was caught stays above 0."""
    return f"{value:.0f}" if value >= 9.95 else f"{round(value, 1) or float(f'{value:.1g}'):g}"


def _few(names: list[str], most: int) -> str:
    return escape("; ".join(names[:most])) + f" and {len(names) - most} more" * (len(names) > most)
