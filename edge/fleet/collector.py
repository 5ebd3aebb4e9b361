"""Gathers every station's records in one store, each exactly once."""

import logging
import sqlite3
import threading
import time
from dataclasses import replace
from datetime import datetime
from typing import Any

from paho.mqtt.client import MQTTMessage

from ..core.errors import PestwatchError, first_line
from ..core.faults import Faults
from ..reports.alerts import update_alerts
from ..reports.tally import site_zone
from ..reports.thresholds import page_thresholds
from ..store.alerts import own_alerts
from ..store.database import WriteFailedError
from ..store.figures import sources_in
from ..store.records import Alert, Batch
from ..store.replica import apply_revisions, drop_unattributed
from ..store.restored import drop_what_was_counted_again
from ..store.store import Store
from .broker import Broker, Connection
from .histories import Histories, History
from .messages import Health, Resend, Revisions, Sent, checked_revision, topic_level
from .settings import Mqtt

_log = logging.getLogger(__name__)
_KINDS: dict[str, type[Sent | Health]] = {"changes": Revisions, "sent": Sent, "health": Health}
_ASK_AGAIN_SECONDS = 20.0
_SILENT_REPORTS = 3
_WATCH_SECONDS = 1.0
_ADVICE = "check its power and its network"


class Collector:
    def __init__(self, store: Store, settings: Mqtt) -> None:
        self.faults = Faults()
        with store.reading() as database:
            if not store.is_collector() and not store.damage and sources_in(database):
                raise PestwatchError(
                    f"{store.folder} is a station's store; give the collector another --store"
                )
        store.set_note("collector", True)
        self._store, self._broker, self._histories = store, Broker(settings, self.faults), Histories(store)
        if store.damage:
            self.faults.set("damage", store.damage)
            drop_unattributed(store)
            self._histories.start_over()
        self._asked: dict[tuple[str, ...], tuple[object, float]] = {}
        self._settled: dict[str, int] = {}
        """The revision at which each history's alerts were last judged."""
        self._alerted: dict[str, bool] = {}
        """Whether each station's silence has an alert."""

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set. What could not be stored meanwhile is asked for again."""
        while not stopping.is_set():
            try:
                self._broker.stay_connected(
                    "+/+", lambda connection: self._listen(connection, stopping), stopping
                )
            except WriteFailedError as error:
                self.faults.set("broker", str(error))
                stopping.wait(_ASK_AGAIN_SECONDS)

    def stations(self) -> list[dict[str, Any]]:
        """Each station's last health. One that has fallen silent is not in order."""
        reports = []
        for history in self._histories.current():
            if history.health and not history.retired:
                report = {
                    "faults_since": {},
                    **history.health,
                    "station": history.name,
                    "heard": history.heard,
                }
                del report["thresholds"]
                if _is_silent(history):
                    silence = f"{history.name} has stopped reporting, so its figures are old; {_ADVICE}"
                    report["ok"] = False
                    report["faults"] = report["faults"] | {"link": silence}
                    report["faults_since"] = report["faults_since"] | {"link": history.heard}
                reports.append(report)
        return reports

    def retire(self, name: str) -> None:
        """Its counts stay. Its silence is no fault, until it is heard again."""
        known = {history.name: history for history in self._histories.current()}
        if name not in known:
            raise PestwatchError(
                f"there is no station {name!r}; the stations are: {', '.join(known) or 'none'}"
            )
        self._histories.keep(replace(known[name], retired=True))

    def _listen(self, connection: Connection, stopping: threading.Event) -> None:
        self._asked.clear()
        connected, watch_due = time.time(), 0.0
        while not stopping.is_set():
            if connection.inbox:
                self._receive(connection, connection.inbox.popleft())
            else:
                connection.listen(0.5)
            if time.monotonic() >= watch_due:
                self._watch_for_silence(connected)
                watch_due = time.monotonic() + _WATCH_SECONDS

    def _receive(self, connection: Connection, delivery: MQTTMessage) -> None:
        *_, level, kind = delivery.topic.split("/")
        if kind not in _KINDS or not delivery.payload:  # an empty one clears what the broker retains
            return
        try:
            message = _KINDS[kind].model_validate_json(delivery.payload)
            if topic_level(message.station) != level:
                raise ValueError("it names another station")
        except ValueError as error:
            _log.warning("%s: not this station's message, so ignored (%s)", delivery.topic, first_line(error))
            return
        history = self._histories.of(message, delivery.retain)
        if isinstance(message, Health):
            if history:
                self._keep_health(history, message, delivery.retain)
        elif history is None or message.start.revision > history.complete_upto:
            self._ask(connection, message, [history] if history else self._histories.candidates(message))
        elif isinstance(message, Revisions):
            if message.upto > history.complete_upto:
                self._apply(history, message)
        elif message.upto == history.complete_upto != self._settled.get(history.key):
            self._settle(history)

    def _apply(self, history: History, message: Revisions) -> None:
        revisions = []
        for value in message.changes:
            try:
                revisions.append(checked_revision(value))
            except ValueError as error:
                fault = f"{history.name} sent a senseless record, which was left out ({first_line(error)})"
                self.faults.set(f"records of {history.name}", fault)
        apply_revisions(
            self._store, self._histories.replica(history), revisions, version_1=not message.session
        )
        self._histories.keep(history.at(message.end))

    def _ask(self, connection: Connection, message: Sent, histories: list[History]) -> None:
        sender, held = (
            (message.origin, message.station, message.session),
            [each.position for each in histories],
        )
        last_held, at = self._asked.get(sender, (None, 0))
        if last_held != held or time.monotonic() - at > _ASK_AGAIN_SECONDS:
            request = Resend(
                origin=message.origin, session=message.session, after=held[0].revision, held=held
            )
            connection.publish(f"{topic_level(message.station)}/resend", request.model_dump())
            self._asked[sender] = held, time.monotonic()

    def _settle(self, history: History) -> None:
        """The collector has all that the station has."""
        if (replica := self._histories.replica(history)).replaces:
            drop_what_was_counted_again(self._store, replica)

        def judge(database: sqlite3.Connection) -> None:
            for source in sources_in(database):
                if source.source.startswith(f"{history.name}/"):
                    update_alerts(database, source.source, self._store.new_id)

        if page_thresholds(self._store):
            self._store.write(judge)
        self._settled[history.key] = history.complete_upto

    def _keep_health(self, history: History, message: Health, retained: bool) -> None:
        health = message.model_dump(mode="json", exclude={"origin", "session"})
        health["thresholds"] = [
            {**threshold.model_dump(mode="json"), "camera": f"{history.name}/{camera.name}"}
            for camera in message.cameras
            for threshold in message.thresholds
            if (threshold.camera or camera.name).casefold() == camera.name.casefold()
        ]
        # The broker may have held it for long, and the station's clock may be wrong.
        is_old = history.health is not None and history.health["time"] == message.time
        heard = time.time() if not retained else history.heard if is_old else min(message.time, time.time())
        self._histories.keep(
            replace(history, health=health, heard=heard, retired=history.retired and retained)
        )
        if health["thresholds"] != (history.health["thresholds"] if history.health else []):
            reports = (each.health for each in self._histories.current() if each.health)
            self._store.set_note("thresholds", [rule for report in reports for rule in report["thresholds"]])

    def _watch_for_silence(self, connected: float) -> None:
        """Raises one alert for each silence: a station that is down can send none of its own."""
        for history in self._histories.current():
            silent = _is_silent(history)
            # While the collector was away, it could have heard nothing.
            if silent == self._alerted.get(history.name) or (silent and not _is_silent(history, connected)):
                continue
            with self._store.reading() as database:
                unended = [each for each in own_alerts(database, history.name, "fault") if each.ended is None]
            if not silent:
                self._store.commit(Batch([alert._replace(ended=time.time()) for alert in unended]))
            elif not unended:
                since = datetime.fromtimestamp(history.heard, site_zone(self._store))
                message = f"{history.name} has not reported since {since:%Y-%m-%d %H:%M}; {_ADVICE}"
                self._store.commit(
                    Batch(
                        [Alert(self._store.new_id(), history.name, time.time(), "fault", "silent", message)]
                    )
                )
            self._alerted[history.name] = silent


def _is_silent(history: History, listening_since: float = 0) -> bool:
    if history.health is None or history.retired:
        return False
    return bool(
        time.time() - max(history.heard, listening_since) > _SILENT_REPORTS * history.health["every_seconds"]
    )
