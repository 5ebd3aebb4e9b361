"""Routes: how every source stands, and the thresholds that it is held against."""

from datetime import tzinfo
from typing import Any

import numpy as np

from ..reports import overview as reports
from ..reports.counts import Counts
from ..reports.periods import local_time
from ..reports.readings import Reading
from ..reports.refresh import refresh
from ..reports.tally import counts_today, or_none
from ..reports.thresholds import (
    Threshold,
    add_threshold,
    page_thresholds,
    remove_threshold,
    thresholds_of,
)
from ..store.records import Statement
from ..store.review import CardTotal, given_names, last_alerts, last_card_changes
from .guard import PHOTO_MEGABYTES
from .routing import AnySource, Nothing, Routes
from .site import Site

route = Routes()

_ALERTS_SHOWN = 50


class Asked(Nothing):
    today_of: str | None = None
    """The only source whose `today` is wanted. That saves a third of the time."""


class _NewThreshold(Nothing):
    threshold: Threshold


class _Key(Nothing):
    key: str


@route("GET", "/api/overview")
def overview(site: Site, asked: Asked) -> Any:
    store, now = site.store, site.clock()
    found = reports.overview(store, now)
    zone, changes = found.zone, last_card_changes(store)
    todays = counts_today(store, now, asked.today_of)
    return {
        "name": site.name,
        "now": local_time(now, zone),
        "collector": site.is_collector(),
        "counts_photos": site.count_photo is not None,
        "largest_upload_bytes": PHOTO_MEGABYTES * 10**6,
        "sources": [
            _standing(each, zone)
            | _card(each.card, changes.get(each.source), zone)
            | (_today(todays[each.source]) if each.source in todays else {})
            for each in found.standings
        ],
        "relabels": given_names(store),
        "alerts": [
            {
                "source": alert.source,
                "time": local_time(alert.time, zone),
                "kind": alert.kind,
                "message": alert.message,
                "ended": alert.ended and local_time(alert.ended, zone),
            }
            for alert in last_alerts(store, _ALERTS_SHOWN)
        ],
    }


@route("GET", "/api/thresholds")
def thresholds(site: Site, _: Nothing) -> Any:
    removable = page_thresholds(site.store)
    return [
        {
            "key": each.key,
            "rule": each.rule,
            "removable": each in removable,
            "threshold": each.model_dump(mode="json", by_alias=True),
        }
        for each in thresholds_of(site.store)
    ]


@route("POST", "/api/thresholds")
def set_threshold(site: Site, asked: _NewThreshold) -> Any:
    AnySource(source=asked.threshold.camera).known(site)
    add_threshold(site.store, asked.threshold)
    refresh(site.store)
    return {"key": asked.threshold.key}


@route("DELETE", "/api/thresholds")
def drop_threshold(site: Site, asked: _Key) -> Any:
    remove_threshold(site.store, asked.key)
    refresh(site.store)
    return {}


def _standing(standing: reports.Standing, zone: tzinfo) -> dict[str, Any]:
    weeks = standing.weekly() if standing.weeks else None
    return {
        "name": standing.source,
        "mode": standing.mode,
        "classes": standing.classes,
        "state": standing.state,
        "last_seen": standing.last_seen and local_time(standing.last_seen, zone),
        "usual_wait_seconds": standing.usual_wait_seconds,
        "overdue": standing.overdue,
        "stale": standing.stale,
        "rates": standing.rates,
        "rate": standing.rate,
        "trend": standing.trend,
        "weeks": or_none((weeks.count if standing.mode == "present" else weeks.per_day).round(3))
        if weeks
        else [],
        "truncated": bool(weeks and weeks.truncated[-2:].any()),
        "doubtful_photos": standing.doubtful_looks,
        "thresholds": [_reading(each) for each in standing.readings],
    }


def _reading(reading: Reading) -> dict[str, Any]:
    threshold = reading.threshold
    return {
        "rule": threshold.rule,
        "class": threshold.label,
        "limit": threshold.limit,
        "value": reading.value,
        "per_day": threshold.per_day_limit,
        "measure": threshold.rule.partition(f" {threshold.label or 'insects'} ")[2],
    }


def _today(series: list[Counts]) -> dict[str, Any]:
    """New insects by class. Those that were on a card when it was first seen are set apart."""
    is_observed = series and not np.isnan(series[0].count[0])
    new = {each.label: round(float(each.count[0] - each.undated[0]), 2) for each in series}
    return {
        "today": new if is_observed else None,
        "today_undated": sum(float(each.undated[0]) for each in series),
        "today_doubtful": sum(float(each.doubtful[0]) for each in series),
    }


def _card(total: CardTotal | None, change: Statement | None, zone: tzinfo) -> dict[str, Any]:
    """A change is pending until a photo of the fresh card comes."""
    described: dict[str, Any] = {"card": None, "card_change": None}
    if total:
        card = total.card
        described["card"] = {
            "since": local_time(card.hung or card.time, zone),
            "total": total.total,
            "undated": total.undated,
            "coverage": card.coverage,
            "saturated": bool(card.saturated),
        }
    if change and change.at and (not total or total.card.time < change.at):
        described["card_change"] = {"time": local_time(change.at, zone), "step": change.step}
    return described
