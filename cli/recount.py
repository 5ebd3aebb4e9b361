"""`pestwatch recount`."""

from itertools import count
from pathlib import Path
from typing import Any

import click

from ..edge.core.errors import PestwatchError
from ..edge.engines import ENGINE_NAMES
from . import options
from .console import note, print_table, progress
from .report import store_option


@click.command("recount")
@store_option
@click.option("--source", "only", metavar="NAME", help="Only this camera or trap.")
@options.model_option
@click.option("--engine", type=click.Choice(ENGINE_NAMES), default="auto")
@options.conf_option
@options.tile_option
@options.scale_option
@options.names_option
def command(
    store: Path, only: str | None, model: Path | None, engine: str, names: str | None, **settings: Any
) -> None:
    """Count a store's season again, with this model, these thresholds and today's zones.

    Verdicts are kept. What cannot be done again, since its files are gone, stands and is listed. Stop `run`
    first. If it is interrupted, the old counts stand; run it again.
    """
    from ..edge.station.recount import recount
    from ..edge.store.lessons import give_names
    from ..edge.store.review import sources
    from ..edge.store.store import Store
    from ..edge.store.version_1 import finish_migration

    with Store(store) as counts:
        known = sources(counts)
        if counts.is_collector():
            raise PestwatchError(f"{store} is a collector's, and holds no photos; recount on each station")
    if only is not None and only not in known:
        raise PestwatchError(f"{store} has no source {only!r}; it has: {', '.join(known)}")
    rows, files = [], count(1)
    with (
        Store(store, counting=True) as counts,
        options.open_detector(model, engine, names=names, **settings) as detector,
    ):
        finish_migration(counts)
        if names or not only:
            give_names(counts, detector.namer.examples if detector.namer else None)
        for name in [only] if only else known:
            with progress(name, None) as update:
                done = recount(
                    counts,
                    known[name],
                    detector,
                    settings["conf"] is not None,
                    lambda: update(next(files), "files"),
                )
            rows.append([name, *(["", ""] if known[name].mode == "present" else done[:2])])
            for line in done.left:
                note(f"{name}: {line}")
        if not only:
            counts.set_note("detector settings", {"model": model and str(model.absolute()), **settings})
    print_table(["source", "before", "after"], rows)
