"""What runs beside the counting: naming, the dashboard, the MQTT publisher, and the senders of alerts."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from ..dashboard.settings import Dashboard
from ..reports.refresh import refresh
from ..station.services import site_of
from ..station.station import Station
from ..store.learning import Learner, learning
from .settings import Settings

_log = logging.getLogger(__name__)


@contextmanager
def services(station: Station, settings: Settings, dashboard: Dashboard | None) -> Iterator[None]:
    """Call `station.run()` inside. What it counts last is still sent."""
    store, faults = station.store, station.faults
    done = threading.Event()
    with ExitStack() as started:
        started.callback(done.set)
        # Each is imported only if it is used, which saves a small board time and memory.
        if dashboard:
            from ..dashboard.server import serve

            _log.info("Dashboard: %s", started.enter_context(serve(site_of(station), dashboard)))
        if settings.mqtt:
            from ..fleet.publisher import Publisher

            publisher = Publisher(store, settings.name, settings.mqtt, station.health, faults)
            station.spawn("broker", lambda: publisher.run(done))
        if settings.webhook:
            from ..fleet.webhook import WebhookSender

            sender = WebhookSender(store, settings.name, settings.webhook, faults)
            station.spawn("webhook", lambda: sender.run(done))
        if settings.notify:
            from ..fleet.notify import notify_senders

            for each in notify_senders(store, settings.name, settings.notify, faults):
                station.spawn(each.name, partial(each.run, done))
        with learning(store, faults, refresh):
            yield
        Learner(store, station.stopping).catch_up()  # so that a finished run reports by name
        refresh(store)
