"""Alerts, and the thresholds that raise them."""

import json
import sqlite3
import time
from collections.abc import Callable
from typing import Any

from .figures import sources_in
from .records import Alert, Card
from .rows import note, select, set_note
from .statements import mark_stale
from .store import Store

_Fields = list[dict[str, Any]]
_OWN = "id NOT IN (SELECT id FROM received)"  # a collector leaves its stations' alerts to them
_PAGE_NOTE = "thresholds set on the page"


def last_alert_id(store: Store) -> int:
    return int(store.query("SELECT coalesce(max(id), 0) FROM alerts")[0][0])


def own_alerts_after(store: Store, number: int, and_these: list[int]) -> list[Alert]:
    condition = f"(id > ? OR id IN (SELECT value FROM json_each(?))) AND {_OWN} ORDER BY id"
    return store.records(Alert, condition, number, json.dumps(and_these))


def own_alerts(database: sqlite3.Connection, source: str, kind: str) -> list[Alert]:
    """In the order in which they were raised."""
    return select(database, Alert, f"source = ? AND kind = ? AND {_OWN} ORDER BY id", source, kind)


def standing_alerts(store: Store) -> list[Alert]:
    """All that have not been withdrawn, in order of time."""
    return store.records(Alert, "NOT withdrawn ORDER BY time, id")


def saturated_cards(database: sqlite3.Connection, source: str) -> list[Card]:
    return select(database, Card, f"source = ? AND saturated AND NOT withdrawn AND {_OWN}", source)


def is_collector(database: sqlite3.Connection) -> bool:
    return bool(note(database, "collector"))


def stored_thresholds(database: sqlite3.Connection) -> tuple[_Fields, _Fields]:
    """Those of the settings, and those set on the page."""
    return note(database, "thresholds", []), note(database, _PAGE_NOTE, [])


def change_page_thresholds(store: Store, change: Callable[[_Fields], _Fields]) -> None:
    """In one transaction, so that of two browsers neither loses its change. Alerts are left stale."""

    def work(database: sqlite3.Connection) -> None:
        set_note(database, _PAGE_NOTE, change(stored_thresholds(database)[1]))
        for source in sources_in(database):
            mark_stale(database, source.source, time.time())

    store.write(work)
