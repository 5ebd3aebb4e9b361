"""Many sources in one station: what each holds in memory, and what one's silence costs the others."""

import gc
import threading
import time
import weakref
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest
from dots import card
from rtsp import wait_until
from stations import DAY, JUNE, SIZE, detector, live_frame, rows, run, save_photo, scatter, station, total

from pestwatch.edge import Gap, PestwatchError
from pestwatch.edge.app.settings import Settings
from pestwatch.edge.counting.trap import TrapCounter
from pestwatch.edge.station import file_feed, live_feed
from pestwatch.edge.station import station as station_module
from pestwatch.edge.station.hangs import HangWatch
from pestwatch.edge.station.services import site_of
from pestwatch.edge.station.settings import Camera
from pestwatch.edge.station.station import Station
from pestwatch.edge.store import traps


@pytest.fixture
def impatient(monkeypatch):
    for name, seconds in ("HANG", 1.5), ("_GIVE_UP", 0.5), ("_HOUSEKEEPING", 0.1), ("_POLL", 0.1):
        monkeypatch.setattr(station_module, f"{name}_SECONDS", seconds)


@pytest.fixture
def released():
    yield (event := threading.Event())
    event.set()


def of_folders(tmp_path, names, **camera):
    cameras = [Camera(source=tmp_path / name, **camera) for name in names]
    return Station(Settings(cameras=cameras, store=tmp_path / "store", timezone="UTC"), detector())


def test_idle_traps_hold_no_photo_and_few_counters_and_count_as_each_would_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(traps, "_COUNTERS", 1)
    monkeypatch.setattr(file_feed, "_PHOTOS_A_TURN", 2)
    frames, counters, add = weakref.WeakSet(), weakref.WeakSet(), TrapCounter.add
    monkeypatch.setattr(TrapCounter, "add", lambda self, *new: counters.add(self) or add(self, *new))
    for seed, name in enumerate("abc"):
        for day in range(4):
            save_photo(tmp_path / name, 24 * day, scatter(6 + (seed + 1) * day, seed))
    gc.disable()
    try:
        with of_folders(tmp_path, "abc") as running:
            running.on_result = lambda result, _: frames.add(result.frame)
            running.run()
        assert (len(frames), len(counters)) == (0, 1)
    finally:
        gc.enable()
    preview = running.cameras["c"].latest
    assert (len(preview.detections), preview.frame.image.shape[1::-1]) == (15, SIZE)
    run(tmp_path / "alone", tmp_path / "c")
    assert rows(tmp_path / "store", source="c") == rows(tmp_path / "alone")
    assert total(tmp_path / "store") == 9 + 12 + 15


def test_trap_cameras_wake_in_turns_and_hold_no_frame_while_they_are_off(tmp_path, monkeypatch):
    monkeypatch.setattr(live_feed, "_SETTLE_SECONDS", 0.0)
    jpeg, frames, most = cv2.imencode(".jpg", card(scatter(7), SIZE))[1].tobytes(), weakref.WeakSet(), []

    class Snapshot(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "image/jpeg")
            self.send_header("Content-Length", str(len(jpeg)))
            self.end_headers()
            self.wfile.write(jpeg)

        def log_message(self, *_):
            pass

    def hold(result, _):
        frames.add(result.frame)
        time.sleep(0.2)
        most.append(len(frames))

    with ThreadingHTTPServer(("127.0.0.1", 0), Snapshot) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/now.jpg"
        cameras = [Camera(name=f"trap {number}", source=address, count="trap") for number in range(5)]
        with Station(Settings(cameras=cameras, store=tmp_path), detector()) as running:
            running.on_result = hold
            running.spawn("run", running.run)
            wait_until(lambda: len(most) == 5 and not frames)
            assert [status.state for status in running.cameras.values()] == ["counting"] * 5
        server.shutdown()
    assert (max(most) <= 2, total(tmp_path)) == (True, 5 * 7)


def test_folders_that_hang_are_faults_and_hold_up_no_other(tmp_path, impatient, released):
    for seed, name in enumerate("abc"):
        save_photo(tmp_path / name, 0, scatter(5, seed))
    hung = []

    def hang_twice(_, recorder):
        if len(hung) < 2:
            hung.append(recorder.name)
            released.wait()

    with of_folders(tmp_path, "abc", watch=True) as running:
        running.on_result = hang_twice
        running.spawn("run", running.run)
        wait_until(lambda: len(hung) == 2 and total(tmp_path / "store") == 15)
        wait_until(lambda: set(running.health()["faults"]) == {f"thread of {name}" for name in hung})
        assert not running.stopping.is_set()
        released.set()
        wait_until(lambda: running.health()["ok"])


def test_a_station_whose_last_camera_hangs_ends_with_what_it_has_counted(tmp_path, impatient, released):
    def frames():
        yield live_frame(JUNE, scatter(5))
        released.wait()

    with pytest.raises(PestwatchError, match="cam hangs"):
        run(tmp_path, frames=frames())
    assert total(tmp_path) == 5


def test_under_a_watchdog_one_live_camera_that_hangs_ends_the_station(
    tmp_path, impatient, released, monkeypatch
):
    def hung():
        released.wait()
        yield live_frame(JUNE, [])

    def working():
        while not running.stopping.wait(0.1):
            yield Gap("camera", "away", live=True)

    monkeypatch.setattr(station_module, "has_watchdog", lambda: True)
    settings = Settings(
        cameras=[Camera(name=name, source="drawn", count="visits") for name in "ab"], store=tmp_path
    )
    with Station(settings, detector(), {"a": hung(), "b": working()}) as running:
        running._jobs[0] = running._jobs[0]._replace(plan=replace(running._jobs[0].plan, kind="live"))
        with pytest.raises(PestwatchError, match="a hangs"):
            running.run()


def test_slow_work_and_a_wait_for_the_store_are_no_hang(tmp_path, impatient):
    def frames():
        for _ in range(20):
            threading.Event().wait(0.1)
        running.spawn("replay", lambda: running.store.write(lambda _: (began.set(), time.sleep(2.5))))
        began.wait()
        yield live_frame(JUNE, scatter(5))

    began, faults = threading.Event(), []
    with station(tmp_path, frames=frames()) as running:
        running.faults.set = lambda *fault: faults.append(fault)
        running.run()
    assert (faults, total(tmp_path)) == ([], 5)


def test_a_watched_trap_that_falls_silent_is_a_fault_until_a_photo_comes(tmp_path, impatient):
    for hour in range(3):
        save_photo(tmp_path / "trap", hour, scatter(5))
    now = [JUNE + 300 * DAY]  # last season's photos, which have only just come
    with station(
        tmp_path / "store", tmp_path / "trap", camera={"watch": True}, clock=lambda: now[0]
    ) as running:
        running.spawn("run", running.run)
        wait_until(lambda: running.cameras["trap"].frames == 3)
        running._keep_house()
        assert site_of(running).health()["ok"]
        now[0] += 1.1 * DAY
        wait_until(lambda: not site_of(running).health()["ok"])
        assert "trap is overdue" in running.health()["faults"]["photos of trap"]
        save_photo(tmp_path / "trap", 301 * 24, scatter(5))
        wait_until(lambda: site_of(running).health()["ok"])


def test_watching_a_thread_keeps_nothing_of_a_call_that_has_ended():
    held, entered, release = weakref.WeakSet(), threading.Event(), threading.Event()

    def work():
        held.add(photo := threading.Event())
        entered.set()
        release.wait(60)
        return photo

    thread, watch = threading.Thread(target=work), HangWatch()
    thread.start()
    entered.wait(60)
    wait_until(lambda: watch.seconds_stuck([thread])[thread] > 0)
    release.set()
    thread.join()
    assert not held
