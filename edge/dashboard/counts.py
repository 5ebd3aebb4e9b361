"""Routes: counts over time, for the charts, the table of weeks and the downloads."""

import codecs
from datetime import date, datetime, timedelta
from typing import IO, Annotated, Any

import numpy as np
from pydantic import Field
from starlette.responses import Response

from ..output.spreadsheet import CSV_ENCODING
from ..reports.formats import csv_text
from ..reports.insects import insects_csv
from ..reports.overview import Standing, overview
from ..reports.page import html_page
from ..reports.periods import DAY, By, local_time, midnight
from ..reports.rates import spread_per_day
from ..reports.tally import What, or_none, site_zone, tally
from ..store.statements import TREATMENTS, standing
from .fieldwork import described
from .routing import AnySource, Nothing, Routes, large_download, saved_as
from .site import Site

route = Routes()

_Date = Annotated[date, Field(ge=date(1960, 1, 1), le=date(9000, 1, 1))]


class _Tally(AnySource):
    by: By = "day"
    what: What = "insects"


class _Report(_Tally):
    crops: bool = False


class _Chart(_Tally):
    days: int = Field(default=30, ge=1, le=731)
    until: _Date | None = None


class _Weeks(Nothing):
    weeks: int = Field(default=12, ge=1, le=53)
    until: _Date | None = None
    label: str | None = Field(default=None, alias="class")


@route("GET", "/api/counts")
def counts(site: Site, asked: _Chart) -> Any:
    """Of the `days` days that end with `until`, which by default is today. Null is a gap."""
    store, zone, source = site.store, site_zone(site.store), asked.known(site)
    until = asked.until or datetime.fromtimestamp(site.clock(), zone).date()
    start, end = (midnight(until + timedelta(offset), zone) for offset in (1 - asked.days, 1))
    found = tally(store, asked.by, asked.what, start, end, source)
    # A zone that nothing has entered has no series, though it was watched.
    watched = found.series or tally(store, asked.by, "insects", start, end, source).series
    return {
        "starts": [local_time(time, zone) for time in found.starts.tolist()],
        "ends": [local_time(time, zone) for time in found.ends.tolist()],
        "observed": (~np.isnan([np.nan * found.starts, *(each.count for each in watched)]))
        .any(axis=0)
        .tolist(),
        "series": [
            {
                "source": each.source,
                "mode": each.mode,
                "class": each.label,
                "place": each.place,
                "direction": each.direction,
                "count": or_none(each.count.round(2)),
                "undated": each.undated.tolist(),
                "doubtful": each.doubtful.tolist(),
                "truncated": each.truncated.tolist(),
                "observed_hours": each.observed_hours.round(3).tolist(),
                "spread_per_day": or_none(rate.round(3)),
            }
            for each, rate in zip(found.series, spread_per_day(store, found), strict=True)
        ],
        "treatments": [described(each, zone) for each in standing(store, TREATMENTS, source)],
    }


@route("GET", "/api/weeks")
def weeks(site: Site, asked: _Weeks) -> Any:
    zone = site_zone(site.store)
    until = midnight(asked.until, zone) + DAY / 2 if asked.until else None
    found = overview(site.store, site.clock(), asked.weeks, until)
    treatments = [
        (
            int(found.starts.searchsorted(each.at or 0, "right")) - 1,
            each.source,
            described(each, zone)["description"],
        )
        for each in standing(site.store, TREATMENTS)
        if found.starts[0] <= (each.at or 0) < found.ends[-1]
    ]

    def row(each: Standing) -> dict[str, Any]:
        counts = each.weekly(asked.label)
        noted: list[list[str]] = [[] for _ in found.starts]
        for week, source, text in treatments:
            noted[week] += [text] if source in ("", each.source) else []
        return {
            "source": each.source,
            "mode": each.mode,
            "limit": each.daily_limit(asked.label),
            "rate": or_none((counts.count if each.mode == "present" else counts.per_day).round(3)),
            "observed": (~np.isnan(counts.count)).tolist(),
            "truncated": counts.truncated.tolist(),
            "treatments": noted,
        }

    return {
        "starts": [local_time(time, zone) for time in found.starts.tolist()],
        "ends": [local_time(time, zone) for time in found.ends.tolist()],
        "rows": [row(each) for each in found.standings if each.weeks],
    }


@route("GET", "/api/counts.csv")
def csv(site: Site, asked: _Tally) -> Response:
    text = csv_text(tally(site.store, asked.by, asked.what, source=asked.known(site)))
    return Response(text.encode(CSV_ENCODING), 200, saved_as(f"counts-by-{asked.by}.csv"), "text/csv")


@route("GET", "/api/insects.csv")
def insects(site: Site, asked: AnySource) -> Response:
    def write(file: IO[bytes]) -> None:
        file.writelines(codecs.iterencode(insects_csv(site.store, asked.known(site)), CSV_ENCODING))

    return large_download(site, "insects.csv", "text/csv", write)


@route("GET", "/api/report.html")
def report(site: Site, asked: _Report) -> Response:
    found = tally(site.store, asked.by, asked.what, source=asked.known(site))
    page = html_page(site.store, found, site=site.name, crops=asked.crops)
    return Response(page, 200, saved_as("report.html"), "text/html")
