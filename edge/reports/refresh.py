"""Draws conclusions and alerts again after a statement."""

import logging
import sqlite3
from contextlib import suppress

from ..store.figures import sources_in
from ..store.records import Alert
from ..store.statements import any_stale, take_replays, take_stale
from ..store.store import Store, StoreInUseError
from ..store.version_1 import finish_migration
from .alerts import update_alerts
from .tally import site_zone

_log = logging.getLogger(__name__)


def refresh(store: Store) -> None:
    """If a station is counting in another process, it is left to that, which does it within seconds."""
    if store.read_only or not any_stale(store):
        return
    zone, is_collector = site_zone(store), store.is_collector()

    def work(database: sqlite3.Connection) -> list[Alert]:
        raised, replays = [], take_replays(database)
        for name, since in take_stale(database).items():
            is_trap = any(source.mode == "trap" for source in sources_in(database, name))
            if name in replays and is_trap and not is_collector:
                # These load OpenCV, which a verdict does without.
                from ..store.learning import NamingAtOnce
                from ..store.traps import TrapKeeper

                naming = NamingAtOnce(store, database)
                since = min(since, TrapKeeper(store, name, zone).update(database).revised_from or since)
                naming.name_revised()
            raised += update_alerts(database, name, store.new_id, since)
        return raised

    with suppress(StoreInUseError), store.counting():
        finish_migration(store)
        log_alerts(store.write(work))


def log_alerts(raised: list[Alert]) -> None:
    for alert in raised:
        _log.warning("ALERT %s", alert.message)
