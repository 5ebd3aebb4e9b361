"""The numbers on the page: today at a glance, and series for the charts."""

import json
import sqlite3
from collections import defaultdict
from datetime import date, datetime, timedelta, tzinfo
from typing import Any

import numpy as np

from ..reports.alerts import Threshold, thresholds_of
from ..reports.periods import By, midnight
from ..reports.tally import Series, What, or_none, site_zone, tally
from ..store.records import Alert, Source
from ..store.review import CardTotal, Sighting, card_totals, sources
from .site import Site

_ALERTS_SHOWN = 50
_LAST_SEEN = """SELECT max(time) FROM (
    SELECT max(time) AS time FROM looks WHERE source = ?1 AND problem = ''
    UNION ALL
    SELECT * FROM (SELECT time + seconds FROM efforts WHERE source = ?1 ORDER BY time DESC LIMIT 1))"""


def local_time(time: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(time, zone).isoformat(timespec="seconds")


def overview(site: Site) -> dict[str, Any]:
    store, now = site.store, site.clock()
    zone, thresholds = site_zone(store), thresholds_of(store)
    today: dict[str, list[Series]] = defaultdict(list)
    for series in tally(store, start=now, end=now + 0.001).series:
        today[series.source].append(series)
    cards = {total.card.source: total for total in card_totals(store)}
    with store.reading() as database:
        listed = [
            {
                "name": name,
                "mode": source.mode,
                "classes": json.loads(source.classes),
                "last_seen": _last_seen(database, name, zone),
                "today": _today(today[name]),
                "card": _card(cards[name], zone) if name in cards and source.mode == "trap" else None,
                "thresholds": _standings(database, thresholds, source, now),
            }
            for name, source in sources(store).items()
        ]
    alerts = [
        {
            "source": alert.source,
            "time": local_time(alert.time, zone),
            "kind": alert.kind,
            "message": alert.message,
            "ended": None if alert.ended is None else local_time(alert.ended, zone),
        }
        for alert in store.records(Alert, "1 ORDER BY id DESC LIMIT ?", _ALERTS_SHOWN)
    ]
    heading = {"name": site.name, "now": local_time(now, zone), "collector": site.is_collector()}
    relabels = store.query("SELECT DISTINCT label FROM corrections WHERE label IS NOT NULL ORDER BY label")
    return {**heading, "sources": listed, "relabels": [label for (label,) in relabels], "alerts": alerts}


def counts(
    site: Site, by: By, what: What, source: str | None, days: int, until: date | None
) -> dict[str, Any]:
    """Of the `days` days that end with `until`, which by default is today. Null is a gap."""
    zone = site_zone(site.store)
    until = until or datetime.fromtimestamp(site.clock(), zone).date()
    start, end = (midnight(until + timedelta(offset), zone) for offset in (1 - days, 1))
    found = tally(site.store, by, what, start, end, source)
    series = [
        {
            "source": each.source,
            "mode": each.mode,
            "class": each.label,
            "place": each.place,
            "direction": each.direction,
            "count": or_none(each.count.round(2)),
            "undated": each.undated.tolist(),
            "observed_hours": each.observed_hours.round(3).tolist(),
        }
        for each in found.series
    ]
    return {"starts": [local_time(time, zone) for time in found.starts.tolist()], "series": series}


def catch(sighting: Sighting, zone: tzinfo) -> dict[str, Any]:
    event = sighting.event
    return {
        "id": event.id,
        "source": event.source,
        "time": local_time(event.time, zone),
        "class": sighting.label,
        "model_class": event.label,
        "score": round(event.score, 3),
        "verdict": sighting.verdict,
        "undated": bool(event.undated),
        "dwell_seconds": event.dwell_seconds,
    }


def _last_seen(database: sqlite3.Connection, source: str, zone: tzinfo) -> str | None:
    (time,) = database.execute(_LAST_SEEN, (source,)).fetchone()
    return None if time is None else local_time(time, zone)


def _today(series: list[Series]) -> dict[str, float] | None:
    """New insects by class: those that were on a card when it was first seen are left out."""
    if not series or np.isnan(series[0].count[0]):
        return None
    return {each.label: round(float(each.count[0] - each.undated[0]), 2) for each in series}


def _card(total: CardTotal, zone: tzinfo) -> dict[str, Any]:
    card = total.card
    return {
        "since": local_time(card.time, zone),
        "total": total.total,
        "undated": total.undated,
        "coverage": card.coverage,
        "saturated": bool(card.saturated),
    }


def _standings(
    database: sqlite3.Connection, thresholds: list[Threshold], source: Source, now: float
) -> list[dict[str, Any]]:
    return [
        {"rule": each.describe(each.limit), "limit": each.limit, "value": each.measure(database, source, now)}
        for each in thresholds
        if each.applies_to(source)
    ]
