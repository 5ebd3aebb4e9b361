"""How long the overview of many traps takes, with years of data behind it.

python -m pestwatch.benchmarks.overview [--traps 200] [--years 3] [--photos-a-day 1] [--store DIR]
"""

import json
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from ..edge.reports.overview import overview
from ..edge.reports.periods import DAY
from ..edge.store.records import Card, Event, Look, Record, Source, table_of
from ..edge.store.store import Store

_NOW = 1.79e9
_CATCHES_A_DAY = {"whitefly": 5, "thrips": 2.5, "aphid": 1.5, "leafminer": 0.7, "hoverfly": 0.3}
_THRESHOLDS = [{"class": "whitefly", "per_day": 6, "window": "7d"}, {"count": 20}]


def fill(store: Store, traps: int, years: float, photos_a_day: int) -> None:
    """Each trap has a fresh card every week."""
    random, wait = np.random.default_rng(0), DAY / photos_a_day
    store.set_note("timezone", "Europe/Madrid")
    store.set_note("thresholds", _THRESHOLDS)
    names = [f"trap {number}" for number in range(traps)]
    _add(store, [Source(store.new_id(), name, "trap", json.dumps(list(_CATCHES_A_DAY))) for name in names])
    means = np.array(list(_CATCHES_A_DAY.values())) / photos_a_day
    for week in range(round(52 * years), 0, -1):
        records: list[Record] = []
        for name in names:
            hung = _NOW - 7 * DAY * week
            records.append(card := Card(store.new_id(), name, hung + wait, hung=hung))
            for photo, counts in enumerate(random.poisson(means, (7 * photos_a_day, len(means))).tolist(), 1):
                at = hung + photo * wait
                records.append(Look(store.new_id(), name, at, card.id))
                records += [
                    Event(
                        store.new_id(),
                        name,
                        "catch",
                        at,
                        label,
                        0.8,
                        9,
                        9,
                        30,
                        30,
                        "0" * 64,
                        card.id,
                        since=at - wait,
                    )
                    for label, count in zip(_CATCHES_A_DAY, counts, strict=True)
                    for _ in range(count)
                ]
        _add(store, records)


def _add(store: Store, records: list[Record]) -> None:
    """Many times faster than a commit, which also notes each record for a collector."""

    def work(database: sqlite3.Connection) -> None:
        for kind in (Source, Card, Look, Event):
            sql = f"INSERT INTO {table_of(kind)} VALUES ({', '.join('?' * len(kind._fields))})"
            database.executemany(sql, (record for record in records if isinstance(record, kind)))

    store.write(work)


@click.command()
@click.option("--traps", default=200, show_default=True)
@click.option("--years", default=3.0, show_default=True)
@click.option("--photos-a-day", default=1, show_default=True)
@click.option(
    "--store", "kept", type=click.Path(path_type=Path), help="Keep the store here, and use it again."
)
def main(traps: int, years: float, photos_a_day: int, kept: Path | None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        if not (folder := kept or Path(temporary) / "store").exists():
            with Store(folder, counting=True) as store:
                fill(store, traps, years, photos_a_day)
        with Store(folder) as store:
            seconds = []
            for _ in range(7):
                started = time.perf_counter()
                standings = overview(store, _NOW).standings
                seconds.append(time.perf_counter() - started)
            ((looks, events),) = store.query(
                "SELECT (SELECT count(*) FROM looks), (SELECT count(*) FROM events)"
            )
    rate = statistics.mean(each.rate or 0 for each in standings)
    click.echo(f"{len(standings)} traps, {looks:,} photos, {events:,} catches")
    click.echo(f"mean rate {rate:.1f} a day, of a true {sum(_CATCHES_A_DAY.values()):g}")
    click.echo(
        f"seconds: median {statistics.median(seconds):.3f}, slowest {max(seconds):.3f}, of {len(seconds)}"
    )


if __name__ == "__main__":
    main()
