"""Draws conclusions and alerts again after a statement."""

import logging
import sqlite3
from contextlib import suppress

from ..store.figures import sources_in
from ..store.records import Alert
from ..store.statements import any_stale, take_stale
from ..store.store import Store, StoreInUseError
from .alerts import update_alerts
from .tally import site_zone

_log = logging.getLogger(__name__)


def refresh(store: Store) -> None:
    """If a station is counting in another process, it is left to that, which does it within seconds."""
    if store.read_only or not any_stale(store):
        return
    from ..store.traps import TrapKeeper  # it loads OpenCV, which a report does without
    from ..store.version_1 import finish_migration

    zone, is_collector = site_zone(store), store.is_collector()

    def work(database: sqlite3.Connection) -> list[Alert]:
        raised = []
        for name, since in take_stale(database).items():
            if not is_collector and any(source.mode == "trap" for source in sources_in(database, name)):
                since = min(since, TrapKeeper(store, name, zone).update(database).revised_from or since)
            raised += update_alerts(database, name, store.new_id, since)
        return raised

    with suppress(StoreInUseError), store.counting():
        finish_migration(store)
        log_alerts(store.write(work))


def log_alerts(raised: list[Alert]) -> None:
    for alert in raised:
        _log.warning("ALERT %s", alert.message)
