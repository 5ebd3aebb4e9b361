"""Passing each alert on, in order, until it is accepted."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from ..core.backoff import Backoff
from ..core.faults import Faults
from ..reports.tally import site_zone
from ..store.alerts import last_alert_id, own_alerts_after
from ..store.database import WriteFailedError
from ..store.records import Alert
from ..store.store import Store

Notice = dict[str, Any]
"""An alert as JSON."""

_POLL_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 300.0


class DeliveryError(Exception):
    """Its message holds no secret."""


class Notices:
    """Remembers, in the store, the last alert that reached one destination."""

    def __init__(self, store: Store, station: str, destination: str) -> None:
        self._store, self._station, self._key = store, station, f"last alert sent to {destination}"
        if store.note(self._key) is None:  # a new destination is not sent the whole season
            store.set_note(self._key, last_alert_id(store))
        self._last: int = store.note(self._key)
        self._held_key = f"alerts withheld from {destination}"
        self._held: list[int] = store.note(self._held_key, [])
        """Those that were withdrawn before they could go. One that comes back is sent then."""

    def send(self, deliver: Callable[[Notice], None]) -> None:
        """In order. If `deliver` raises, the next call starts with the same alert."""
        for alert in own_alerts_after(self._store, self._last, self._held):
            if alert.withdrawn and alert.id in self._held:
                continue
            if alert.withdrawn:
                self._held.append(alert.id)
            else:
                deliver(self._notice(alert))
                self._held = [number for number in self._held if number != alert.id]
            self._last = max(self._last, alert.id)
            with suppress(WriteFailedError):  # then alerts matter all the more
                self._store.set_note(self._held_key, self._held)
                self._store.set_note(self._key, self._last)

    def _notice(self, alert: Alert) -> Notice:
        return {
            "id": f"{self._store.identity}-{alert.id}",
            "station": self._station,
            "source": alert.source,
            "time": datetime.fromtimestamp(alert.time, site_zone(self._store)).isoformat(),
            "kind": alert.kind,
            "rule": alert.rule,
            "text": alert.message,
        }


class AlertSender:
    """Serves one destination. `deliver` raises DeliveryError unless the alert was accepted."""

    def __init__(
        self, store: Store, station: str, name: str, deliver: Callable[[Notice], None], faults: Faults
    ) -> None:
        self.name, self._deliver, self._faults = name, deliver, faults
        self._notices = Notices(store, station, f"the {name}")

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set, and then once more."""
        backoff = Backoff(_POLL_SECONDS, _LONGEST_RETRY_SECONDS)
        while True:
            last_try = stopping.wait(backoff.next_pause())
            try:
                self._notices.send(self._deliver)
            except DeliveryError as error:
                self._faults.set(self.name, f"{error}; the alert is kept and will be sent again")
            else:
                self._faults.clear(self.name)
                backoff.reset()
            if last_try:
                return
