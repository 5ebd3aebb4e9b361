"""`pestwatch dashboard`."""

import threading
from pathlib import Path

import click

from .console import note
from .report import store_option
from .signals import on_stop_signal

host_option = click.option(
    "--host", metavar="ADDRESS", help="The dashboard's. Default: 127.0.0.1; any other needs PESTWATCH_TOKEN."
)
port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The dashboard's. Default: 8765, if it is free.",
)


@click.command("dashboard")
@store_option
@host_option
@port_option
def command(store: Path, host: str | None, port: int | None) -> None:
    """Open a store in a browser, with no camera. Photos of traps can be handed in there."""
    from ..edge.dashboard.server import serve
    from ..edge.dashboard.settings import Dashboard
    from ..edge.dashboard.site import Site
    from ..edge.reports.periods import time_zone
    from ..edge.reports.refresh import refresh
    from ..edge.station.uploads import PhotoCounter
    from ..edge.store.learning import learning
    from ..edge.store.store import Store

    settings, stopping = Dashboard().at(host, port), threading.Event()
    settings.checked_token()  # before anything is made
    on_stop_signal(stopping.set)
    if not store.exists():
        with Store(store, counting=True) as created:
            created.set_note("timezone", time_zone(None).key)
        note(f"Began a new store, {store}.")
    with Store(store) as opened:
        folder = store.resolve().name
        name = opened.note("name") or ("Traps and cameras" if folder.endswith("store") else folder)
        count_photo = None if opened.read_only or opened.is_collector() else PhotoCounter(opened)
        site = Site(opened, name, count_photo=count_photo)
        with learning(opened, site.faults, refresh), serve(site, settings) as address:
            note(f"Dashboard: {address}")
            stopping.wait()
