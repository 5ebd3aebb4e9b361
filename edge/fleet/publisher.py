"""A station's side of the fleet.

The store is the outbox: all that is kept besides is the revision that the broker has taken. A broker may
still lose a message, so a collector that finds one missing asks for everything after it again.
"""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from ..core.faults import Faults
from ..reports.tally import today
from ..reports.thresholds import thresholds_of
from ..store.database import WriteFailedError
from ..store.replication import Position, position_at, stretch_after
from ..store.store import Store
from .broker import Broker, Connection
from .messages import Resend, topic_level
from .notices import Notices
from .settings import Mqtt

_BATCH = 100  # revisions, about 40 kB: a few seconds of a poor link
_SAVE_SECONDS = 600.0  # to spare the card; after a kill, the collector drops what comes twice
_FAREWELL_SECONDS = 10.0
_REPLY_SECONDS = 1.0


class Publisher:
    def __init__(
        self, store: Store, station: str, settings: Mqtt, health: Callable[[], dict[str, Any]], faults: Faults
    ) -> None:
        self._store, self._settings, self._health = store, settings, health
        self._topic, self._session = topic_level(station), uuid.uuid4().hex
        self._sender = {"origin": store.identity, "station": station, "session": self._session}
        self._broker = Broker(settings, faults)
        self._notices = Notices(store, station, "the broker")
        self._key = f"sent to {settings.broker} {settings.topic}"
        self._sent = position_at(store, store.note(self._key, 0))
        self._diverged_from: list[Position] = []

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set. What is waiting then has a few seconds more, or goes at the next start."""
        try:
            self._broker.stay_connected(
                f"{self._topic}/resend", lambda connection: self._publish(connection, stopping), stopping
            )
        finally:
            self._save()

    def _publish(self, connection: Connection, stopping: threading.Event) -> None:
        announced, changes_due, health_due, save_due = False, 0.0, 0.0, time.monotonic() + _SAVE_SECONDS
        leave_at = None
        while True:
            now, asked = time.monotonic(), self._rewind(connection)
            if leave_at is None and stopping.is_set():
                leave_at, health_due = now + _FAREWELL_SECONDS, 0
            if now < changes_due and not asked and leave_at is None:
                connection.listen(min(changes_due - now, 0.5))
                continue
            self._notices.send(lambda alert: connection.publish(f"{self._topic}/alerts", alert))
            more = self._send_changes(connection)
            if now >= health_due:
                self._send_health(connection)
                announced, health_due = False, now + self._settings.health_every
            if more or asked:
                announced = False
            if not more and not announced:
                connection.publish(f"{self._topic}/sent", self._progress(self._sent), retain=True)
                announced = True
            if now >= save_due:
                self._save()
                save_due = now + _SAVE_SECONDS
            if leave_at is not None and (now > leave_at or not (more or self._is_asked_soon(connection))):
                return
            changes_due = 0 if more else now + self._settings.send_every

    def _is_asked_soon(self, connection: Connection) -> bool:
        """A run over a folder may be over before a collector has said what it lacks."""
        deadline = time.monotonic() + _REPLY_SECONDS
        while not connection.inbox and (left := deadline - time.monotonic()) > 0:
            connection.listen(left)
        return bool(connection.inbox)

    def _rewind(self, connection: Connection) -> bool:
        """Returns whether a collector asked for anything."""
        asked = False
        while connection.inbox:
            with suppress(ValidationError):
                request = Resend.model_validate_json(connection.inbox.popleft().payload)
                if request.session == self._session:
                    held = [Position(*each) for each in request.held]
                    common = [each for each in held if position_at(self._store, each.revision) == each]
                    if not common:
                        self._diverged_from += held
                    self._sent, asked = min(self._sent, max(common, default=Position())), True
        return asked

    def _send_changes(self, connection: Connection) -> bool:
        """Returns whether there were any."""
        if stretch := stretch_after(self._store, self._sent, _BATCH):
            body = {
                "after": stretch.after.revision,
                "after_mark": stretch.after.mark,
                "diverged_from": self._diverged_from,
                "changes": stretch.revisions,
            }
            connection.publish(f"{self._topic}/changes", self._progress(stretch.upto) | body)
            self._sent, self._diverged_from = stretch.upto, []
        return bool(stretch)

    def _progress(self, position: Position) -> dict[str, Any]:
        return {**self._sender, "upto": position.revision, "mark": position.mark}

    def _send_health(self, connection: Connection) -> None:
        health = self._health()
        extras = {
            "every_seconds": self._settings.health_every,
            "thresholds": [threshold.model_dump(mode="json") for threshold in thresholds_of(self._store)],
        }
        connection.publish(f"{self._topic}/health", {**health, **self._sender, **extras}, retain=True)
        connection.publish(f"{self._topic}/counts", today(self._store, health["time"]).rows(), retain=True)

    def _save(self) -> None:
        with suppress(WriteFailedError):  # then sending matters all the more
            self._store.set_note(self._key, self._sent.revision)
