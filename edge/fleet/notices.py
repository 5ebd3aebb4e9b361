"""Alerts that have yet to be passed on."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from ..reports.tally import site_zone
from ..store.records import Alert
from ..store.store import Store


class Notices:
    """Remembers, in the store, the last alert that reached one destination."""

    def __init__(self, store: Store, station: str, destination: str) -> None:
        self._store, self._station, self._key = store, station, f"last alert sent to {destination}"
        if store.note(self._key) is None:  # a new destination is not sent the whole season
            store.set_note(self._key, store.query("SELECT coalesce(max(id), 0) FROM alerts")[0][0])
        self._last: int = store.note(self._key)

    def send(self, deliver: Callable[[dict[str, Any]], None]) -> None:
        """In order. If `deliver` raises, the next call starts with the same alert."""
        for alert in self._store.records(Alert, "id > ? ORDER BY id", self._last):
            deliver(
                {
                    "id": f"{self._store.identity}-{alert.id}",
                    "station": self._station,
                    "source": alert.source,
                    "time": datetime.fromtimestamp(alert.time, site_zone(self._store)).isoformat(),
                    "kind": alert.kind,
                    "rule": alert.rule,
                    "text": alert.message,
                }
            )
            self._last = alert.id
            self._store.set_note(self._key, alert.id)
