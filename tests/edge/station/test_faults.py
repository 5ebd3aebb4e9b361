"""What goes wrong in a field, injected."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from dots import card
from rtsp import RtspCamera, wait_until
from stations import (
    DAY,
    HOUR,
    JUNE,
    SIZE,
    blind,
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
)  # fmt: skip
from videos import write_video

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.app.settings import Settings
from pestwatch.edge.capture.frame import Frame, Gap, Picture
from pestwatch.edge.engines import Engine
from pestwatch.edge.station.clock import Timeline
from pestwatch.edge.station.feed import Feed, Stretch
from pestwatch.edge.station.settings import Camera
from pestwatch.edge.station.station import Station
from pestwatch.edge.station.temperature import temperature
from pestwatch.edge.store.database import WriteFailedError
from pestwatch.edge.store.records import Effort, Event, Look

VISITS = {"count": "visits"}


def walking(start, count):
    return (live_frame(start + index / 10, dots) for index, dots in enumerate([*walkers(count), *[[]] * 25]))


class Failing(Engine):
    """The real engine, except on the calls that are named."""

    name = "failing"

    def __init__(self, fails):
        super().__init__(detector().model)
        self.fails, self.calls = fails, 0

    def detect(self, *arguments):
        self.calls += 1
        if self.fails(self.calls):
            raise RuntimeError("illegal memory access")
        return detector().engine.detect(*arguments)


def failing(fails):
    return Detector(detector().model, Failing(fails))


def test_a_camera_that_is_gone_leaves_a_gap_and_a_fault(tmp_path):
    seen = []

    def frames():
        yield from walking(JUNE, 2)
        yield Gap("camera", "camera: connection refused", live=True)
        seen.append(running.health())
        yield from walking(JUNE + 2 * HOUR, 1)

    with station(tmp_path, frames=frames(), camera=VISITS) as running:
        running.run()
        assert running.health()["ok"]
    assert (seen[0]["cameras"][0]["state"], list(seen[0]["faults"])) == ("away", ["camera cam"])
    assert [(row["start"][11:13], row["count"]) for row in rows(tmp_path, "hour")] == [("00", 2), ("02", 1)]
    assert [round(effort.seconds, 1) for effort in records(tmp_path, Effort)] == [6.4, 4.4]


def test_a_change_of_resolution_is_the_same_visit(tmp_path):
    small, large = card([(100, 100)], SIZE), card([(100, 100)], SIZE).repeat(2, 0).repeat(2, 1)
    pictures = [Picture.of(image) for image in [small] * 10 + [large] * 10]
    run(
        tmp_path,
        frames=[Frame("c", 0, JUNE + n / 10, p, live=True) for n, p in enumerate(pictures)],
        camera=VISITS,
    )
    assert total(tmp_path) == 1


def test_an_insect_that_sits_through_a_restart_is_one_visit(tmp_path):
    def sitting(start):
        yield from (live_frame(start + step / 10, [(90, 90)]) for step in range(20))
        running.stop()
        yield live_frame(start + 2, [(90, 90)])

    for start in (JUNE, JUNE + 20):
        with station(tmp_path, frames=sitting(start), camera=VISITS) as running:
            running.run()
    assert total(tmp_path) == 1


@pytest.mark.parametrize("kind", ["photos", "video"])
def test_an_engine_error_costs_a_file_nothing(tmp_path, kind):
    if kind == "photos":
        source = tmp_path / "trap"
        for hour in range(8):
            save_photo(source, hour, scatter(3 + hour))
    else:
        source = write_video(
            tmp_path / "a_20260601_0900.mp4", (card(dots, SIZE) for dots in walkers(3)), fps=10
        )
    run(tmp_path / "clean", source)
    run(tmp_path / "store", source, own_detector=failing(lambda call: call in (3, 7, 33)))
    assert rows(tmp_path / "store", "hour") == rows(tmp_path / "clean", "hour")


def test_an_engine_that_stays_broken_is_an_error_and_keeps_what_was_counted(tmp_path):
    for hour in range(4):
        save_photo(tmp_path / "trap", hour, scatter(3 + hour))
    with pytest.raises(PestwatchError, match="trap: RuntimeError: illegal memory access"):
        run(tmp_path, tmp_path / "trap", own_detector=failing(lambda call: call > 2))
    assert total(tmp_path) >= 3
    run(tmp_path, tmp_path / "trap")
    assert total(tmp_path) == 6


def test_a_failing_camera_does_not_stop_the_others(tmp_path):
    class Broken:
        def __iter__(self):
            return self

        def __next__(self):
            raise OSError("unplugged")

    cameras = [Camera(name=name, source="drawn", count="visits") for name in ("bad", "good")]
    feeds = {"bad": Broken(), "good": walking(JUNE, 3)}
    with Station(Settings(cameras=cameras, store=tmp_path), detector(), feeds) as running:
        with pytest.raises(PestwatchError, match="bad: OSError: unplugged"):
            running.run()
        assert [status.state for status in running.cameras.values()] == ["failing", "finished"]
    assert total(tmp_path) == 3


def test_a_thread_that_dies_is_reported_and_started_again(tmp_path):
    calls = []
    with station(tmp_path, frames=[]) as running:
        running.spawn("link", lambda: (calls.append(1), 1 / (len(calls) - 1)))
        wait_until(lambda: len(calls) == 2)
        assert running.health()["faults"] == {"link": "link: ZeroDivisionError: division by zero"}


def test_a_second_station_is_kept_out_of_a_store(tmp_path):
    with station(tmp_path, frames=[]), pytest.raises(PestwatchError, match="already counting"):
        station(tmp_path, frames=[])
    run(tmp_path, frames=[])


def test_a_clock_that_stays_in_1970_keeps_the_order_and_flags_the_times(tmp_path):
    for start in (JUNE, 30, 30):
        run(tmp_path, frames=walking(start, 2), camera=VISITS)
    events = records(tmp_path, Event)
    assert [event.doubtful for event in events] == [0, 0, 1, 1, 1, 1]
    assert (np.diff([event.time for event in events]) > 0).all()


@pytest.mark.parametrize("earlier", [0, 1])
def test_times_from_1970_are_repaired_when_the_clock_is_set(tmp_path, earlier):
    run(tmp_path, frames=walking(JUNE - DAY, earlier), camera=VISITS)
    set_at = 30  # frames, while the second insect is in view
    frames = [
        live_frame(index / 10 + (JUNE if index >= set_at else 50), dots)
        for index, dots in enumerate(walkers(3))
    ]
    run(tmp_path, frames=frames, camera=VISITS)
    events = records(tmp_path, Event)[earlier:]
    assert [(round(event.time - JUNE, 1), event.doubtful) for event in events] == [(0, 1), (2, 1), (4, 0)]
    assert [event.dwell_seconds for event in events] == [1.9] * 3


def test_a_traps_dates_are_repaired_too(tmp_path):
    readings = [600 * step + (JUNE if step >= 3 else 0) for step in range(5)]
    run(tmp_path, frames=[live_frame(time, scatter(4 + step)) for step, time in enumerate(readings)])
    assert [look.time - JUNE for look in records(tmp_path, Look)] == [0, 600, 1200, 1800, 2400]
    found = [(event.time - JUNE, event.doubtful) for event in records(tmp_path, Event)]
    assert found == [(0, 1)] * 4 + [(600, 1), (1200, 1), (1800, 0), (2400, 0)]


def test_a_clock_that_woke_with_yesterdays_time_is_repaired():
    timeline = Timeline(JUNE)
    assert timeline.place(JUNE + 10, steady=5) == (JUNE + 10, None)
    assert timeline.place(JUNE + DAY + 11, steady=6) == (JUNE + DAY + 11, (JUNE + 10, DAY))


@pytest.mark.parametrize("seed", range(20))
def test_times_stay_in_order_however_the_clock_jumps(seed):
    random, timeline, times, error = np.random.default_rng(seed), Timeline(JUNE - HOUR), [JUNE - HOUR], 0
    for steady in range(0, 3 * DAY, 600):
        if random.random() < 0.02:
            error = random.choice([0, 0, -JUNE, -2 * HOUR, 5 * HOUR, -20])
        time, repair = timeline.place(JUNE + steady + error, steady)
        if repair:
            times = [each + repair.seconds * (each >= repair.start) for each in times]
        times.append(time)
        assert timeline.doubtful or abs(time - (JUNE + steady + error)) <= 30
    assert (np.diff(times) > 0).all()


def test_counts_wait_in_memory_while_nothing_can_be_written(tmp_path):
    def refuse(_):
        raise WriteFailedError("the disk is full")

    def frames():
        yield from walking(JUNE, 1)
        running.store._transact = refuse
        yield from walking(JUNE + 10, 2)
        faults.update(running.health()["faults"])
        del running.store._transact
        yield from walking(JUNE + 20, 1)

    faults = {}
    with station(tmp_path, frames=frames(), camera=VISITS) as running:
        running.run()
    assert (total(tmp_path), faults["store"]) == (4, "the disk is full")


ON_A_FULL_VOLUME = """
import contextlib, json, pathlib, sys
from stations import *
volume, seen = pathlib.Path(sys.argv[1]), {}
def crops():
    return len(list(volume.rglob("crops/*/*.jpg")))
def frames():
    for step in range(40):
        if step == 20:
            seen["crops before"] = crops()
            with contextlib.suppress(OSError), open(volume / "filler", "wb", 0) as filler:
                while True:
                    filler.write(bytes(4096 * 16))
        yield live_frame(JUNE + 600 * step, scatter(5 + step))
with station(volume / "store", frames=frames()) as running:
    running.run()
    seen |= {"crops": crops(), "faults": running.health()["faults"], "total": total(volume / "store")}
print(json.dumps(seen))
"""


def test_on_a_full_volume_pictures_go_before_counts(tmp_path):
    """The volume is a tmpfs that only the child process can see."""
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("a private volume cannot be mounted here")
    support = Path(sys.modules["stations"].__file__).parent
    done = subprocess.run(
        [*mounted, sys.executable, "-c", ON_A_FULL_VOLUME, tmp_path],
        cwd=support,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["crops before"], seen["crops"], seen["total"]) == (24, 0, 44)
    assert "the disk is full" in seen["faults"]["disk"]


def bytes_written():
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's count of bytes written")
@pytest.mark.parametrize(("mode", "seconds"), [("trap", 600), ("visits", 10), ("present", 10)])
def test_a_day_with_no_insects_writes_under_20_mb(tmp_path, mode, seconds):
    picture = Picture.of(card(scatter(60), SIZE) if mode == "trap" else card([], (64, 64)))
    frames = (Frame("c", 0, JUNE + time, picture, live=True) for time in range(0, DAY, seconds))
    before = bytes_written()
    run(tmp_path, frames=frames, camera={"count": mode}, own_detector=None if mode == "trap" else blind())
    written = bytes_written() - before
    assert written < 20e6 and rows(tmp_path)[0]["observed_hours"] > 23.8


def test_the_hottest_sensor_is_reported(tmp_path):
    for number, (kind, reading) in enumerate([("cpu", "51500"), ("PMIC-Die", "100000"), ("gpu", "")]):
        (folder := tmp_path / f"thermal_zone{number}").mkdir()
        (folder / "type").write_text(kind)
        (folder / "temp").write_text(reading)
    assert temperature(tmp_path) == 51.5


def test_real_cameras_that_freeze_go_away_and_keep_hours(tmp_path):
    moving = write_video(tmp_path / "moving.mp4", (card(dots, SIZE) for dots in walkers(2)), fps=10)
    still = write_video(tmp_path / "still.mp4", [card([], SIZE)] * 20, fps=10)
    now = [JUNE + 12 * HOUR - time.time()]
    with RtspCamera(moving, tmp_path) as good, RtspCamera(still, tmp_path) as frozen:
        cameras = [
            Camera(name="good", source=good.url, hours="06:00-20:00", max_fps=5),
            Camera(name="frozen", source=frozen.url, frozen_after="2s"),
        ]
        settings = Settings(cameras=cameras, store=tmp_path / "store", timezone="UTC")
        with Station(settings, detector(), clock=lambda: time.time() + now[0]) as running:
            running.spawn("run", running.run)
            status = running.cameras["good"]
            wait_until(lambda: "is frozen" in running.faults.current().get("camera frozen", ""))
            frozen.stop()
            wait_until(lambda: "is frozen" not in running.faults.current()["camera frozen"])
            wait_until(lambda: total(settings.store, source="good") >= 2)
            assert 0 < status.snapshot()["fps"] <= 7 and status.snapshot()["latency_ms"] > 0
            now[0] += 9 * HOUR
            wait_until(lambda: status.state == "resting")
            frames = status.frames
            assert "camera good" not in running.faults.current()
            now[0] += 10 * HOUR
            wait_until(lambda: status.frames > frames)


@pytest.mark.parametrize("days_before", [0, 2])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_leaps_a_year_and_is_set_right_leaves_nothing_in_the_future(
    tmp_path, days_before, restarts
):
    class Steady(Feed):
        def stretches(self):
            yield Stretch(self.frames())

        def frames(self):
            for self.steady, leap in self._items:  # noqa: B020
                yield live_frame(JUNE + self.steady + leap * 365 * DAY, scatter(4 + len(times)))
                times.append(self.steady)

    times = []
    before = [(hour * HOUR, 0) for hour in range(-24 * days_before, 2, 12)]
    parts = [[*before, (2 * HOUR, 1), (3 * HOUR, 1)], [(4 * HOUR, 0), (5 * HOUR, 0)]]
    for part in parts if restarts else [parts[0] + parts[1]]:
        with station(tmp_path, frames=[]) as running:
            running._workers[0].feed = Steady(part, 0)
            running.run()
    assert "clock" not in running.faults.current() and total(tmp_path) == 3 + len(times)
    for kind in (Look, Event):
        found = sorted({record.time - JUNE for record in records(tmp_path, kind)})
        assert found == pytest.approx(times, abs=HOUR if restarts else 1)


def test_a_repair_of_the_clock_waits_for_a_full_disk_like_any_count(tmp_path):
    def refuse(_):
        raise WriteFailedError("the disk is full")

    def frames():
        for step in range(5):
            if step == 2:
                running.store._transact = refuse
            if step == 4:
                del running.store._transact
            yield live_frame(600 * step + (JUNE if step >= 3 else 0), scatter(4 + step))

    with station(tmp_path, frames=frames()) as running:
        running.run()
    assert [look.time - JUNE for look in records(tmp_path, Look)] == [0, 600, 1200, 1800, 2400]
    assert total(tmp_path) == 8


UNDER_A_SIZE_LIMIT = """
import resource, signal, sys
from stations import *
from pestwatch.edge.store.records import Batch, Effort
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
with Store(sys.argv[1], counting=True) as store:
    store.commit(Batch(crops={number: bytes(999) for number in range(50)}))
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    try:
        store.commit(Batch([Effort(store.new_id(), "cam" * 99, JUNE, 1) for _ in range(5000)]))
    except Exception as error:
        print(error, store.pictures.squeezed, len(list(store.folder.glob("crops/*/*.jpg"))))
"""


def test_a_write_that_fails_on_a_roomy_disk_costs_no_picture(tmp_path):
    support = Path(sys.modules["stations"].__file__).parent
    command = [sys.executable, "-c", UNDER_A_SIZE_LIMIT, tmp_path]
    said = subprocess.run(command, cwd=support, capture_output=True, text=True, check=True).stdout
    assert said.endswith("check its disk and quota False 50\n")
