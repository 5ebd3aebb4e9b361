"""A station's side of the fleet.

The store is the outbox: all that is kept besides is the revision that the broker has taken. A broker may
still lose a message, so a collector that finds one missing asks for everything after it again.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from ..core.faults import Faults
from ..reports.tally import today
from ..store.database import DiskFullError
from ..store.replication import changes_after
from ..store.store import Store
from .broker import Broker, Connection
from .messages import Resend, topic_level
from .notices import Notices
from .settings import Mqtt

_BATCH = 100  # changes, about 35 kB: a few seconds of a poor link
_SAVE_SECONDS = 600.0  # to spare the card; after a kill, the collector drops what comes twice
_FAREWELL_SECONDS = 10.0


class Publisher:
    def __init__(
        self, store: Store, station: str, settings: Mqtt, health: Callable[[], dict[str, Any]], faults: Faults
    ) -> None:
        self._store, self._settings, self._health = store, settings, health
        self._sender, self._topic = {"origin": store.identity, "station": station}, topic_level(station)
        self._broker = Broker(settings, f"pw-{store.identity[:20]}", faults)
        self._notices = Notices(store, station, "the broker")
        self._key = f"sent to {settings.broker} {settings.topic}"
        self._sent: int = store.note(self._key, 0)

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set. What is waiting then has a few seconds more, or goes at the next start."""
        try:
            self._broker.stay_connected(
                f"{self._topic}/resend", lambda connection: self._session(connection, stopping), stopping
            )
        finally:
            self._save()

    def _session(self, connection: Connection, stopping: threading.Event) -> None:
        told, changes_due, health_due, save_due = False, 0.0, 0.0, time.monotonic() + _SAVE_SECONDS
        leave_at = None
        while True:
            now, rewound = time.monotonic(), self._rewind(connection)
            if leave_at is None and stopping.is_set():
                leave_at, health_due = now + _FAREWELL_SECONDS, 0
            if now < changes_due and not rewound and leave_at is None:
                connection.listen(min(changes_due - now, 0.5))
                continue
            self._notices.send(lambda alert: connection.publish(f"{self._topic}/alerts", alert))
            more = self._send_changes(connection)
            if now >= health_due:
                self._send_health(connection)
                told, health_due = False, now + self._settings.health_every
            if more:
                told = False
            elif not told:
                connection.publish(f"{self._topic}/sent", {**self._sender, "upto": self._sent}, retain=True)
                told = True
            if now >= save_due:
                self._save()
                save_due = now + _SAVE_SECONDS
            if leave_at is not None and (not more or now > leave_at):
                return
            changes_due = 0 if more else now + self._settings.send_every

    def _rewind(self, connection: Connection) -> bool:
        before = self._sent
        while connection.inbox:
            with suppress(ValidationError):
                request = Resend.model_validate_json(connection.inbox.popleft().payload)
                if request.origin == self._store.identity:
                    self._sent = min(self._sent, request.after)
        return self._sent < before

    def _send_changes(self, connection: Connection) -> bool:
        """Returns whether there were any."""
        if changes := changes_after(self._store, self._sent, _BATCH):
            span = {"after": self._sent, "upto": changes[-1].revision}
            records = [change.to_json() for change in changes]
            connection.publish(f"{self._topic}/changes", {**self._sender, **span, "changes": records})
            self._sent = span["upto"]
        return bool(changes)

    def _send_health(self, connection: Connection) -> None:
        health = self._health()
        extras = {
            "every_seconds": self._settings.health_every,
            "thresholds": self._store.note("thresholds", []),
        }
        connection.publish(f"{self._topic}/health", {**health, **self._sender, **extras}, retain=True)
        connection.publish(f"{self._topic}/counts", today(self._store, health["time"]).rows(), retain=True)

    def _save(self) -> None:
        with suppress(DiskFullError):  # then sending matters all the more
            self._store.set_note(self._key, self._sent)
