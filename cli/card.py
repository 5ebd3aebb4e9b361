"""`pestwatch card`."""

from datetime import datetime
from pathlib import Path

import click

from .console import note
from .report import store_option


@click.command("card")
@click.argument("trap", required=False)
@store_option
@click.option(
    "--at",
    type=click.DateTime(["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S"]),
    metavar="TIME",
    help='In the station\'s time zone, such as "2026-06-01 08:30". Default: now.',
)
def command(trap: str | None, store: Path, at: datetime | None) -> None:
    """Say that a trap's card has been changed.

    TRAP is needed only if the store has several. `run` may be going or not.
    """
    from ..edge.reports.tally import site_zone
    from ..edge.store.review import declare_card_change
    from ..edge.store.store import Store

    with Store(store) as counts:
        zone = site_zone(counts)
        name, time = declare_card_change(counts, trap, at.replace(tzinfo=zone).timestamp() if at else None)
    note(f"{name}: photos after {datetime.fromtimestamp(time, zone):%Y-%m-%d %H:%M:%S} are of a new card.")
