"""`pestwatch demo`."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click

from . import options
from .console import note, print_table, progress


@click.command()
@click.option("--days", type=click.IntRange(1, 30), default=7, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed gives other insects.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="pestwatch-demo",
    show_default=True,
    help="For the report and the last photo.",
)
@click.option("--dashboard/--no-dashboard", default=None, help="Serve it at the end. Default: on a terminal.")
@options.engine_option
def command(days: int, seed: int, out: Path, dashboard: bool | None, engine: str) -> None:
    """Count a simulated trap, beside the truth. It runs the real model, and needs no camera or file."""
    from ..edge.app.demo import Demo
    from ..edge.dashboard.server import serve
    from ..edge.station.services import site_of

    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as store, options.open_detector(None, engine) as detector:
        demo = Demo(Path(store), detector, days, seed)
        with demo.station as station:
            with progress("Counting a simulated trap", 1) as update:
                rows = demo.run(update)
            total = "total", sum(row[1] for row in rows), sum(row[2] for row in rows)
            print_table(
                ["day", "truth", "counted"], [*rows, total], "New catches a day, of simulated insects"
            )
            demo.save(out / "report.html", out / "last-photo.jpg")
            note(f"The report and the last photo, with its boxes, are in {out}.")
            if sys.stdout.isatty() if dashboard is None else dashboard:
                with serve(site_of(station)) as address, suppress(KeyboardInterrupt):
                    note(f"The dashboard is at {address} until you press Ctrl-C.")
                    while True:
                        time.sleep(3600)
