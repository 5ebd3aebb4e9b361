"""Stores that version 1 wrote, each stopped halfway across the last of three walkers."""

import shutil
from pathlib import Path

import pytest
from stations import JUNE, live_frame, rows, run, total, walkers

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
