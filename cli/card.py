"""`pestwatch card`."""

from datetime import datetime
from pathlib import Path

import click

from ..edge.core.errors import PestwatchError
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
@click.option("--undo", is_flag=True, help="Take back the last change that was declared.")
def command(trap: str | None, store: Path, at: datetime | None, undo: bool) -> None:
    """Say that a trap's card has been changed, or will be.

    TRAP is needed only if the store has several. `run` may be going or not.
    """
    from ..edge.reports.refresh import refresh
    from ..edge.reports.tally import site_zone
    from ..edge.store import statements
    from ..edge.store.store import Store

    with Store(store) as counts:
        zone = site_zone(counts)
        change = statements.card_change(counts, trap, at.replace(tzinfo=zone).timestamp() if at else None)
        if undo:
            declared = statements.standing(counts, ["card changed"], change.source)
            if not (matching := [each for each in declared if at is None or each.at == change.at]):
                raise PestwatchError(f"{change.source} has no such declared change to take back")
            statements.undo(counts, (change := matching[0]).step)
        else:
            statements.state(counts, change)
        refresh(counts)
    moment = f"{datetime.fromtimestamp(change.at or 0, zone):%Y-%m-%d %H:%M:%S}"
    outcome = f"the change at {moment} is taken back" if undo else f"photos after {moment} are of a new card"
    note(f"{change.source}: {outcome}.")
