"""`run`, `report` and `card`, as a user calls them."""

import csv
import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import av
import numpy as np
import pytest
from dots import card
from rtsp import RtspCamera, wait_until
from stations import SIZE, model, records, rows, run, save_photo, scatter, total, walkers
from videos import write_video

from pestwatch.edge.store.records import Card, Event


@contextmanager
def start(source, store, *options):
    command = [sys.executable, "-m", "pestwatch.cli", "run", source, "--store", store, "--model", model()]
    options = ("--timezone", "UTC", "--no-dashboard", *options)
    process = subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    with process:
        try:
            assert any(line.startswith("Counting") for line in process.stderr)
            yield process
        finally:
            process.kill()


def test_from_photos_to_every_form_of_report(pestwatch, tmp_path):
    for hour, count in ((10, 3), (23, 5), (30, 9)):
        save_photo(tmp_path / "north", hour, scatter(count))
    (tmp_path / "station.yaml").write_text(
        f"timezone: Asia/Tokyo\nmodel: {model()}\ncameras:\n  - source: north\nthresholds:\n  - count: 6\n"
    )
    done = pestwatch("run", "--config", "station.yaml", "--no-dashboard", cwd=tmp_path)
    assert done.returncode == 0 and "ALERT north: 6 insects in 1 day" in done.stderr
    assert ["total", "9"] in [line.split() for line in done.stdout.splitlines()]

    def report(*options):
        return pestwatch("report", *options, cwd=tmp_path).stdout

    found = [
        (row["start"], row["source"], row["class"], row["count"])
        for row in json.loads(report("--format", "json"))
    ]
    assert found == [
        ("2026-06-01T00:00:00+09:00", "north", "dot", 5),
        ("2026-06-02T00:00:00+09:00", "north", "dot", 4),
    ]
    in_utc = report("--format", "csv", "--timezone", "UTC", "--from", "2026-06-01", "--to", "2026-06-01")
    assert [(row["count"], row["observed_hours"]) for row in csv.DictReader(in_utc.splitlines())] == [
        ("9", "20.0")
    ]
    report("--out", "season.html", "--by", "week", "--crops")
    assert (tmp_path / "season.html").read_text().count("data:image/jpeg") == 9

    assert (
        "north: photos after 2026-06-02 07:00"
        in pestwatch("card", "--at", "2026-06-02 07:00", cwd=tmp_path).stderr
    )
    save_photo(tmp_path / "north", 32, scatter(9))
    run(tmp_path / "pestwatch-store", tmp_path / "north", timezone=None)
    assert len(records(tmp_path / "pestwatch-store", Card)) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run"], 2, "either a SOURCE or --config"),
        (["run", "0", "--interval", "10"], 2, "--interval: '10' is no duration"),
        (["run", "0", "--timezone", "Europe/Madird"], 2, "such as Europe/Madrid"),
        (["run", "nowhere"], 1, "nowhere: no such file"),
        (["report"], 1, "holds no counts"),
        (["card"], 1, "holds no counts"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(pestwatch, tmp_path, arguments, status, message):
    done = pestwatch(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (status, 1, [])
    assert message in done.stderr


@pytest.mark.parametrize("kind", ["photos", "video"])
def test_killed_at_random_moments_a_run_ends_with_the_same_counts(tmp_path, kind):
    if kind == "photos":
        source = tmp_path / "trap"
        for hour in range(40):
            save_photo(source, hour, scatter(hour % 20 * 2, hour // 20))
    else:
        source = write_video(
            tmp_path / "a_20260601_0900.mp4", (card(dots, SIZE) for dots in walkers(14)), fps=10
        )
    run(tmp_path / "clean", source)
    store, random, committed = tmp_path / "store", np.random.default_rng(0), 0
    for _ in range(3):
        with start(source, store) as process:
            wait_until(lambda: total(store) > committed or process.poll() is not None)  # noqa: B023
            committed = total(store)
            time.sleep(random.uniform(0, 0.1))
        assert total(store) >= committed
    run(store, source)
    assert rows(store, "hour") == rows(tmp_path / "clean", "hour")
    assert all((store / "crops" / "0" / f"{event.id}.jpg").exists() for event in records(store, Event))


def test_sigterm_drains_a_live_camera_and_its_password_is_nowhere(pestwatch, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", (card(dots, SIZE) for dots in walkers(3)), fps=10)
    store = tmp_path / "store"
    camera = RtspCamera(clip, tmp_path, "admin", "hunter2")
    with camera, start(camera.url.replace("//", "//admin:hunter2@"), store) as process:
        wait_until(lambda: total(store) >= 1)
        second = pestwatch("run", clip, "--store", store, "--model", model(), "--no-dashboard")
        process.send_signal(signal.SIGTERM)
        output = "".join(process.communicate(timeout=60))
    assert (second.returncode, "already counting" in second.stderr) == (1, True)
    assert process.returncode == 0 and "total" in output and "hunter2" not in output
    assert not any(b"hunter2" in file.read_bytes() for file in store.rglob("*") if file.is_file())


def test_a_trap_camera_is_sampled_and_sigterm_ends_the_wait(tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [card(scatter(7), SIZE)] * 20, fps=10)
    with (
        RtspCamera(clip, tmp_path) as camera,
        start(camera.url, tmp_path / "store", "--count", "trap") as process,
    ):
        wait_until(lambda: total(tmp_path / "store") == 7)
        process.terminate()
        assert process.wait(30) == 0


def test_a_recount_and_an_undone_card_change(pestwatch, tmp_path):
    for hour, count in ((0, 4), (24, 7)):
        save_photo(tmp_path / "north", hour, scatter(count))
    run(store := tmp_path / "pestwatch-store", tmp_path / "north")
    for options, expected in ((["--at", "2026-06-01 12:00"], 11), (["--undo"], 7)):
        assert (pestwatch("card", *options, cwd=tmp_path).returncode, total(store)) == (0, expected)
    assert "no such declared change" in pestwatch("card", "--undo", cwd=tmp_path).stderr
    done = pestwatch("recount", "--model", model(), "--conf", "1", cwd=tmp_path)
    assert (done.stdout.split()[-3:], total(store)) == (["north", "7", "0"], 0)


def test_a_video_is_saved_with_its_boxes(pestwatch, tmp_path):
    clip = write_video(tmp_path / "hive.mp4", (card(dots, SIZE) for dots in walkers(1)), fps=10)
    done = pestwatch("run", clip, "--save", "seen", "--model", model(), "--no-dashboard", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    with av.open(str(tmp_path / "seen" / "hive.mp4")) as saved:
        frames = [frame.to_ndarray(format="bgr24") for frame in saved.decode()]
    assert len(frames) == 20 and frames[10][30, 104, 1] < 150 < frames[10][30, 104, 2]
