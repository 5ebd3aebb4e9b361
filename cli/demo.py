"""`pestwatch demo`."""

import shlex
import sys
import threading
from pathlib import Path

import click

from . import options
from .console import note, print_table, progress
from .dashboard import host_option, port_option
from .signals import on_stop_signal


@click.command()
@click.option("--days", type=click.IntRange(1, 30), default=21, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed gives other insects.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="pestwatch-demo",
    show_default=True,
    help="For the store, the report and the last photo.",
)
@click.option(
    "--dashboard/--no-dashboard",
    default=None,
    help="Serve it at the end. Default: on a terminal, or with --port.",
)
@host_option
@port_option
@options.engine_option
def command(
    days: int, seed: int, out: Path, dashboard: bool | None, host: str | None, port: int | None, engine: str
) -> None:
    """Count four simulated traps, beside the truth. It runs the real model, and needs no camera or file."""
    from ..edge.app.demo import Demo
    from ..edge.dashboard.server import serve
    from ..edge.dashboard.settings import Dashboard
    from ..edge.reports.refresh import refresh
    from ..edge.station.services import site_of
    from ..edge.store.learning import learning
    from ..edge.store.store import DEFAULT_FOLDER

    settings, store = Dashboard().at(host, port), out / DEFAULT_FOLDER
    if dashboard is None:
        dashboard = sys.stdout.isatty() or port is not None or host is not None
    if dashboard:
        settings.checked_token()  # before the wait
    with options.open_detector(None, engine) as detector:
        demo = Demo(store, detector, days, seed)
        with demo.station as station:
            with progress("Counting simulated traps", 1) as update:
                rows = demo.run(update)
            total = "total", sum(row[1] for row in rows), sum(row[2] for row in rows)
            print_table(["trap", "truth", "counted"], [*rows, total], "Catches of simulated insects")
            demo.save(out / "report.html", out / "last-photo.jpg")
            note(f"The report and the last photo, with its boxes, are in {out}.")
            note(f"Try: pestwatch report --store {shlex.quote(str(store))}")
            if dashboard:
                stopping = threading.Event()
                on_stop_signal(stopping.set)
                with (
                    learning(station.store, station.faults, refresh),
                    serve(site_of(station), settings) as address,
                ):
                    note(f"Dashboard: {address}")
                    note("Press Ctrl-C to stop.")
                    stopping.wait()
