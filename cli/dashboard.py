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
    """Open a store in a browser, with no camera."""
    from ..edge.dashboard.server import serve
    from ..edge.dashboard.settings import Dashboard
    from ..edge.dashboard.site import Site
    from ..edge.store.store import Store

    stopping = threading.Event()
    on_stop_signal(stopping.set)
    with (
        Store(store) as opened,
        serve(Site(opened, store.resolve().name), Dashboard().at(host, port)) as address,
    ):
        note(f"Dashboard: {address}")
        stopping.wait()
