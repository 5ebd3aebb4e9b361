"""How long a report over a million events takes.

python -m pestwatch.benchmarks.report [--events N]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np

from ..cli.console import print_table
from ..edge.reports.periods import DAY, By
from ..edge.reports.tally import tally
from ..edge.store.records import Batch, Effort, Event, Source
from ..edge.store.store import Store
from .seasons import START

_DAYS = 180
_CAMERAS = ("north", "south")
_CLASSES = ("whitefly", "thrips", "aphid", "leafminer", "hoverfly")


def fill(store: Store, events: int) -> int:
    """A season of visits, one in a thousand of them rejected. Returns how many count."""
    random, start, batch = np.random.default_rng(0), START.timestamp(), Batch()
    for camera in _CAMERAS:
        batch.records.append(Source(store.new_id(), camera, "visits", json.dumps(_CLASSES)))
        batch.records += [Effort(store.new_id(), camera, start + day * DAY, DAY) for day in range(_DAYS)]
    times = np.sort(random.uniform(start, start + _DAYS * DAY, events)).tolist()
    cameras, labels = (random.choice(names, events).tolist() for names in (_CAMERAS, _CLASSES))
    for number, (camera, at, label) in enumerate(zip(cameras, times, labels, strict=True), 1):
        event = Event(
            store.new_id(), camera, "visit", at, label, 0.8, 9, 9, 30, 30, "0" * 64, dwell_seconds=2.5
        )
        batch.records.append(event if number % 1000 else event._replace(verdict="rejected"))
    store.commit(batch)
    return events - events // 1000


def _rows(store: Store, by: By, expected: int) -> None:
    assert sum(row["count"] for row in tally(store, by).rows()) == expected


def _best_seconds(work: Callable[[], object]) -> str:
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return f"{min(seconds):.2f}"


@click.command()
@click.option("--events", default=1_000_000, show_default=True)
def main(events: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder), counting=True) as store:
        store.set_note("timezone", "Europe/Madrid")
        expected, rows = fill(store, events), []
        for by in ("hour", "day", "week"):
            report = [sys.executable, "-m", "pestwatch.cli", "report", "--store", folder, "--by", by]
            commands = (
                partial(subprocess.run, [*report, "--format", form], stdout=subprocess.DEVNULL, check=True)
                for form in ("json", "html")
            )
            rows.append(
                [by, _best_seconds(partial(_rows, store, by, expected)), *map(_best_seconds, commands)]
            )
    title = f"Seconds for {events:,} events over {_DAYS} days, best of 3"
    print_table(["by", "in process", "command, JSON", "command, HTML"], rows, title)


if __name__ == "__main__":
    main()
