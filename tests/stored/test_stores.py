"""Stores that version 1 wrote.

store-1.db has three photos of a drawn card (3, 5 and 8 dots, 12 hours apart), with one catch rejected and one
relabelled. The other two were stopped halfway across the last of three walkers.
"""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from stations import (
    HOUR,
    JUNE,
    detector,
    live_frame,
    records,
    rows,
    run,
    save_photo,
    scatter,
    station,
    total,
    walkers,
)

from pestwatch.edge.station.recount import recount
from pestwatch.edge.store.records import Event, Source, Statement
from pestwatch.edge.store.statements import undo
from pestwatch.edge.store.store import Store

DOOR = {"lines": [{"name": "door", "start": [0.45, 1], "end": [0.45, 0]}]}


def resumed(folder, mode, first_frame, **camera):
    shutil.copy(Path(__file__).with_name(f"store-1-{mode}.db"), folder / "pestwatch.db")
    frames = [live_frame(JUNE + number / 10, dots) for number, dots in enumerate(walkers(4))]
    run(folder, frames=frames[first_frame:], camera={"count": mode, **camera}, clock=lambda: JUNE)


def test_an_open_visit_goes_on(tmp_path):
    resumed(tmp_path, "visits", 51, **DOOR)
    ((visits, dwell),) = [(row["count"], row["dwell_seconds"]) for row in rows(tmp_path)]
    assert (visits, dwell) == (4, pytest.approx(1.9))
    assert total(tmp_path, what="lines") == 4


def test_an_open_sample_of_numbers_present_goes_on(tmp_path):
    resumed(tmp_path, "present", 60)
    ((mean, hours),) = [(row["count"], row["observed_hours"]) for row in rows(tmp_path)]
    assert (mean, 3600 * hours) == (1, pytest.approx(5 + 1.9, abs=0.01))


@pytest.fixture
def trap_store(tmp_path):
    (tmp_path / "store").mkdir()
    return Path(
        shutil.copy(Path(__file__).with_name("store-1.db"), tmp_path / "store" / "pestwatch.db")
    ).parent


def by_name(store):
    return {
        name: sum(row["count"] for row in rows(store) if row["class"] == name) for name in ("dot", "thrips")
    }


def test_corrections_become_statements_and_catches_get_their_intervals(trap_store):
    assert [event.since and (event.since - JUNE) / HOUR for event in records(trap_store, Event)] == [
        None
    ] * 3 + [0] * 2 + [12] * 3
    assert by_name(trap_store) == {"dot": 6, "thrips": 1}
    with Store(trap_store) as store:
        for statement in store.records(Statement):
            undo(store, statement.step)
    assert by_name(trap_store) == {"dot": 8, "thrips": 0}


def test_its_photos_are_not_counted_twice_and_can_be_counted_again(trap_store, tmp_path):
    for hour, count in ((0, 3), (12, 5), (24, 8), (36, 10)):
        save_photo(tmp_path / "trap", hour, scatter(count))
    assert run(trap_store, tmp_path / "trap").cameras["trap"].frames == 1
    before = rows(trap_store), [event.id for event in records(trap_store, Event)]
    with Store(trap_store, counting=True) as store:
        assert recount(store, store.records(Source)[0], detector()) == (9, 9, [])
    assert (rows(trap_store), [event.id for event in records(trap_store, Event)]) == before


def test_a_camera_that_was_named_with_its_secret_loses_it_and_keeps_its_history(tmp_path):
    address = "http://127.0.0.1:9/snap.cgi?u=admin&p=SECRET"
    with (
        closing(
            sqlite3.connect(
                shutil.copy(Path(__file__).with_name("store-1-visits.db"), tmp_path / "pestwatch.db")
            )
        ) as old,
        old,
    ):
        for table in ("sources", "efforts", "events"):
            old.execute(f"UPDATE {table} SET source = ?", (address,))
        old.execute("UPDATE memory SET owner = 'visits:' || ?", (address,))
        old.execute("UPDATE notes SET key = 'regions of ' || ? WHERE key = 'regions of cam'", (address,))
    with station(tmp_path, address) as running:
        (name,) = running.cameras
    assert [(row["source"], row["count"]) for row in rows(tmp_path)] == [(name, 3)]
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.iterdir() if file.is_file())


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_that_cannot_be_written_is_reported_on(trap_store, version):
    """The folder is read-only for the child process alone, which holds even for root."""
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    read_only = ["unshare", "-rm", "sh", "-c", script, trap_store]
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"], capture_output=True).returncode:
        pytest.skip("a read-only folder cannot be mounted here")
    if version == 2:
        Store(trap_store).close()
    report, card = (
        subprocess.run(
            [*read_only, sys.executable, "-m", "pestwatch.cli", command, "--store", trap_store],
            capture_output=True,
            text=True,
        )
        for command in ("report", "card")
    )
    assert report.returncode == 0 and ["total", "6", "1"] in [
        line.split() for line in report.stdout.splitlines()
    ]
    assert card.returncode == 1 and "can only be read" in card.stderr
