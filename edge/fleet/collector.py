"""Gathers every station's records in one store, each exactly once."""

import logging
import sqlite3
import threading
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from paho.mqtt.client import MQTTMessage

from ..core.errors import PestwatchError, first_line
from ..core.faults import Faults
from ..store.database import DiskFullError
from ..store.records import FED
from ..store.replication import apply_changes
from ..store.store import Store
from .broker import Broker, Connection
from .messages import Changes, Health, Resend, Sent
from .settings import Mqtt

_log = logging.getLogger(__name__)
_KINDS: dict[str, type[Sent | Health]] = {"changes": Changes, "sent": Sent, "health": Health}
_NOTE = "station "
_ASK_AGAIN_SECONDS = 20.0
_SILENT_REPORTS = 3


@dataclass(frozen=True)
class _Station:
    name: str
    complete_upto: int = 0
    """No change up to this revision is missing."""
    health: dict[str, Any] | None = None
    heard: float = 0.0


class Collector:
    def __init__(self, store: Store, settings: Mqtt) -> None:
        self.faults = Faults()
        if not store.note("collector") and not store.damage and store.query("SELECT 1 FROM sources"):
            raise PestwatchError(f"{store.folder} is a station's store; give the collector another --store")
        store.set_note("collector", True)
        if store.damage:
            self.faults.set("damage", store.damage)
            store.write(_start_over)
        self._store = store
        self._broker = Broker(settings, f"pw-{store.identity[:20]}", self.faults)
        self._asked: dict[str, tuple[int, float]] = {}
        keys = store.query("SELECT key FROM notes WHERE key GLOB ?", (f"{_NOTE}*",))
        self._stations = {key.removeprefix(_NOTE): _Station(**store.note(key)) for (key,) in keys}

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set. What could not be stored meanwhile is asked for again."""
        while not stopping.is_set():
            try:
                self._broker.stay_connected(
                    "+/+", lambda connection: self._session(connection, stopping), stopping
                )
            except DiskFullError as error:
                self.faults.set("broker", str(error))
                stopping.wait(_ASK_AGAIN_SECONDS)

    def stations(self) -> list[dict[str, Any]]:
        """Each station's last health. One that has fallen silent is not in order."""
        reports = []
        for station in sorted(self._stations.copy().values(), key=lambda station: station.name):
            if station.health:
                report = {**station.health, "station": station.name}
                del report["thresholds"]
                if time.time() - station.heard > _SILENT_REPORTS * report["every_seconds"]:
                    silence = {"link": f"{station.name} has stopped reporting; these are its last figures"}
                    report |= {"ok": False, "faults": report["faults"] | silence}
                reports.append(report)
        return reports

    def _session(self, connection: Connection, stopping: threading.Event) -> None:
        self._asked.clear()
        while not stopping.is_set():
            if connection.inbox:
                self._receive(connection, connection.inbox.popleft())
            else:
                connection.listen(0.5)

    def _receive(self, connection: Connection, delivery: MQTTMessage) -> None:
        *_, level, kind = delivery.topic.split("/")
        if kind not in _KINDS or not delivery.payload:  # an empty one clears what the broker retains
            return
        try:
            message = _KINDS[kind].model_validate_json(delivery.payload)
            changes = message.parsed() if isinstance(message, Changes) else []
        except ValueError as error:
            _log.warning("%s: not a station's message, so ignored (%s)", delivery.topic, first_line(error))
            return
        station = self._station(message)
        if isinstance(message, Health):
            self._keep_health(station, message, heard=message.time if delivery.retain else time.time())
        elif isinstance(message, Changes):
            apply_changes(self._store, message.origin, station.name, changes)
            if message.after <= station.complete_upto < message.upto:
                self._keep(message.origin, replace(station, complete_upto=message.upto))
        elif message.upto > station.complete_upto:
            revision, at = self._asked.get(message.origin, (-1, 0))
            if revision != station.complete_upto or time.monotonic() - at > _ASK_AGAIN_SECONDS:
                request = Resend(origin=message.origin, after=station.complete_upto)
                connection.publish(f"{level}/resend", request.model_dump())
                self._asked[message.origin] = request.after, time.monotonic()

    def _station(self, message: Sent | Health) -> _Station:
        if message.origin not in self._stations:
            name = message.station
            # Two boards that were both left with their maker's host name must not add up.
            if any(name == station.name for station in self._stations.values()):
                name = f"{name}-{message.origin[:6]}"
            self._keep(message.origin, _Station(name))
            _log.info("Collecting from %s.", name)
        return self._stations[message.origin]

    def _keep_health(self, station: _Station, message: Health, heard: float) -> None:
        health = message.model_dump(mode="json", exclude={"origin"})
        health["thresholds"] = [
            {**threshold.model_dump(mode="json"), "camera": f"{station.name}/{camera.name}"}
            for camera in message.cameras
            for threshold in message.thresholds
            if threshold.camera in (None, camera.name)
        ]
        self._keep(message.origin, replace(station, health=health, heard=heard))
        if health["thresholds"] != (station.health["thresholds"] if station.health else []):
            reports = (each.health for each in self._stations.values() if each.health)
            self._store.set_note("thresholds", [rule for report in reports for rule in report["thresholds"]])

    def _keep(self, origin: str, station: _Station) -> None:
        self._store.set_note(f"{_NOTE}{origin}", asdict(station))
        self._stations[origin] = station


def _start_over(database: sqlite3.Connection) -> None:
    """After damage, all is asked for again. A record whose origin was lost would then be there twice."""
    for table in FED:
        database.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM received)")
    database.execute("UPDATE received SET revision = 0")
    database.execute(
        "UPDATE notes SET value = json_set(value, '$.complete_upto', 0) WHERE key GLOB ?", (f"{_NOTE}*",)
    )
