"""`pestwatch collect`."""

import os
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from .console import note
from .dashboard import host_option, port_option
from .signals import on_stop_signal

_SITE = "All stations"
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("collect")
@click.argument("broker")
@click.option(
    "--store", type=click.Path(path_type=Path), default="pestwatch-fleet", metavar="DIR", show_default=True
)
@click.option("--username", help="The password is taken from PESTWATCH_MQTT_PASSWORD.")
@click.option(
    "--ca-file", type=_FILE, help="Who signed the broker's certificate. Default: the system's list."
)
@click.option("--cert-file", type=_FILE, help="A client certificate, if the broker wants one.")
@click.option("--key-file", type=_FILE, help="Its key.")
@click.option("--topic", default="pestwatch", show_default=True, help="The same as the stations'.")
@click.option("--timezone", metavar="ZONE", help="For days in reports. Default: this machine's.")
@click.option("--retire", multiple=True, metavar="STATION", help="Its silence is no fault. Its counts stay.")
@host_option
@port_option
@click.option("--no-dashboard", is_flag=True)
def command(
    store: Path,
    timezone: str | None,
    retire: tuple[str, ...],
    host: str | None,
    port: int | None,
    no_dashboard: bool,
    **mqtt: Any,
) -> None:
    """Gather every station's counts into one store.

    BROKER is an address such as mqtts://host. The dashboard and `pestwatch report` cover them all. A silent
    station raises an alert, which is sent to the Apprise addresses in PESTWATCH_NOTIFY.
    """
    from pydantic import TypeAdapter, ValidationError

    from ..edge.core.validation import first_problem
    from ..edge.dashboard.server import serve
    from ..edge.dashboard.settings import Dashboard
    from ..edge.dashboard.site import Site
    from ..edge.fleet.collector import Collector
    from ..edge.fleet.settings import Mqtt, Notify
    from ..edge.reports.periods import time_zone
    from ..edge.store.store import Store

    if mqtt["username"]:
        mqtt["password"] = os.environ.get("PESTWATCH_MQTT_PASSWORD")
    try:
        settings = Mqtt(**mqtt)
    except ValidationError as error:
        raise click.UsageError(f"{first_problem(error)}.") from None
    try:
        addresses = TypeAdapter[Notify](Notify).validate_python(
            os.environ.get("PESTWATCH_NOTIFY", "").split()
        )
    except ValidationError as error:
        raise click.UsageError(f"PESTWATCH_NOTIFY: {first_problem(error).partition(': ')[2]}.") from None
    zone, stopping = time_zone(timezone), threading.Event()
    on_stop_signal(stopping.set)
    with Store(store, counting=True) as opened, ExitStack() as serving:
        collector = Collector(opened, settings)
        for name in retire:
            collector.retire(name)
        opened.set_note("timezone", timezone or opened.note("timezone") or zone.key)
        note(f"Collecting from {settings.broker}, into {store}.")
        if addresses:
            from ..edge.fleet.notify import notify_senders

            for sender in notify_senders(opened, _SITE, addresses, collector.faults):
                (thread := threading.Thread(target=sender.run, args=(stopping,))).start()
                serving.callback(thread.join)
                serving.callback(stopping.set)
        if not no_dashboard:
            site = Site(opened, _SITE, stations=collector.stations, faults=collector.faults)
            note(f"Dashboard: {serving.enter_context(serve(site, Dashboard().at(host, port)))}")
        collector.run(stopping)
