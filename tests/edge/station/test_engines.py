"""A station whose engines are slow, failing, wrong or hung. It must go on, with the right counts."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from dots import card
from rtsp import wait_until
from stations import JUNE, SIZE, detector, live_frame, model, total, walkers
from tensorrt_stand_in import StandIn, real_bindings

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.app.settings import Settings
from pestwatch.edge.core.faults import Faults
from pestwatch.edge.engines import ENGINES, Engine, HostEngine, Listing, deadline, lineup, supervisor
from pestwatch.edge.engines.base import BuildCancelledError
from pestwatch.edge.engines.supervisor import Supervisor, supervised
from pestwatch.edge.model.layout import letterbox
from pestwatch.edge.station.settings import Camera
from pestwatch.edge.station.station import Station

PATIENCE = 60


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(supervisor, "FIRST_PAUSE_SECONDS", 0.01)
    detector()  # the real engine behind the fakes, before the list of engines is changed


@pytest.fixture
def hang(monkeypatch):
    """A call that does not return while the test lasts."""
    monkeypatch.setattr(deadline, "HANG_SECONDS", 2.0)
    over = threading.Event()
    yield lambda *_: over.wait()
    over.set()


@pytest.fixture
def listed(monkeypatch):
    """Lists a fake in place of the real ones. `on_build` and `on_frame` get the instance."""

    def add(name, on_gpu=True, on_build=lambda engine: None, on_frame=lambda engine: None):
        opened = []

        class Fake(Engine if on_gpu else HostEngine):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self.name, self.number, self.shapes, self.frames, self.closed = (
                    name,
                    len(opened),
                    [],
                    0,
                    False,
                )
                opened.append(self)

            def is_ready(self, shape):
                return shape in self.shapes

            def prepare(self, shape):
                on_build(self)
                self.shapes.append(shape)

            def infer(self, tile, overlapped):
                raise NotImplementedError

            def detect(self, *arguments):
                self.frames += 1
                on_frame(self)
                return detector().engine.detect(*arguments)

            def close(self):
                self.closed = True

        for other in [key for key, listing in ENGINES.items() if listing.module.startswith(".")]:
            if ENGINES[other].on_gpu == on_gpu:
                del ENGINES[other]
        monkeypatch.setitem(sys.modules, f"fake_{name}", SimpleNamespace(Fake=Fake))
        ENGINES[name] = Listing(f"fake_{name}", "Fake", on_gpu)
        return opened

    before = dict(ENGINES)
    yield add
    ENGINES.clear()
    ENGINES.update(before)


def fail(_engine):
    raise RuntimeError("illegal memory access")


class Field:
    """A camera past which insects walk, one after another, until the test has seen enough."""

    def __init__(self):
        self.enough, self.insects = threading.Event(), 0

    def __iter__(self):
        ticks = count()
        while not self.insects or not self.enough.is_set():
            self.insects += 1
            for dots in [*walkers(1), *[[]] * 25]:
                yield live_frame(JUNE + next(ticks) / 10, dots)


def open_station(store, field, engine="auto"):
    camera = Camera(name="cam", source="drawn", count="visits")
    settings = Settings(cameras=[camera], store=store, timezone="UTC", model=model())
    return Station(settings.model_copy(update={"engine": engine}), feeds={"cam": iter(field)})


@contextmanager
def counting(store, engine="auto"):
    """A running station. At the end, every insect must have been counted, and once."""
    field = Field()
    with open_station(store, field, engine) as station:
        (running := threading.Thread(target=station.run)).start()
        try:
            yield station
        finally:
            field.enough.set()
            running.join(PATIENCE)
    assert total(store) == field.insects > 0


def settles_on(station, engine, has_fault):
    def is_so():
        health = station.health()
        state = health["engine"], health["engine_building"], "engine" in health["faults"]
        return state == (engine, False, has_fault)

    wait_until(is_so)
    return station.health()["faults"].get("engine")


def test_the_cpu_counts_during_a_slow_build_and_then_the_gpu(tmp_path, listed):
    built = threading.Event()
    opened = listed("gpu", on_build=lambda _: built.wait(PATIENCE))
    with counting(tmp_path / "store") as station:
        wait_until(lambda: station.health()["engine_building"] and station.cameras["cam"].frames > 50)
        health = station.health()
        assert (health["engine"], health["ok"], opened[0].frames) == ("openvino", True, 0)
        built.set()
        settles_on(station, "gpu", has_fault=False)
    assert [engine.closed for engine in opened] == [True]


def test_stopping_cancels_a_build(tmp_path, listed):
    cancelled = []

    def build(engine):
        cancelled.append(engine.cancelled.wait(PATIENCE))
        raise BuildCancelledError

    listed("gpu", on_build=build)
    with counting(tmp_path / "store") as station:
        wait_until(lambda: station.health()["engine_building"])
    assert (cancelled, station.faults.current()) == ([True], {})


def test_a_build_that_hangs_is_a_fault_until_it_ends(tmp_path, listed, monkeypatch):
    monkeypatch.setattr(supervisor, "LONGEST_BUILD_SECONDS", 0.05)
    built = threading.Event()
    listed("gpu", on_build=lambda _: built.wait(PATIENCE))
    with counting(tmp_path / "store") as station:
        wait_until(lambda: "does not answer" in station.faults.current().get("engine", ""))
        built.set()
        settles_on(station, "gpu", has_fault=False)


def test_after_a_failed_build_the_next_engine_counts_and_the_reason_shows(tmp_path, listed):
    first = listed("first", on_build=fail)
    listed("second")
    with counting(tmp_path / "store") as station:
        assert "first: RuntimeError: illegal memory access" in settles_on(station, "second", has_fault=True)
    assert [engine.closed for engine in first] == [True]


def test_a_wrong_tensorrt_engine_is_not_built_again_when_the_station_restarts(tmp_path, monkeypatch):
    real_bindings()  # here, since a build's own thread cannot skip the test
    monkeypatch.setenv("PESTWATCH_CACHE", str(tmp_path / "cache"))
    trt = StandIn(monkeypatch)
    trt.spoil = np.zeros_like
    for store in ("first", "second"):
        with counting(tmp_path / store) as station:
            assert "disagrees with the CPU" in settles_on(station, "openvino", has_fault=True)
            wait_until(lambda: "the GPU is not used" in (station.health()["engine_note"] or ""))
        assert len(trt.builds) == 2  # with batches and without, both at the first start


def test_a_station_switches_to_a_real_tensorrt_build(tmp_path, monkeypatch):
    real_bindings()  # here, since a build's own thread cannot skip the test
    monkeypatch.setenv("PESTWATCH_CACHE", str(tmp_path / "cache"))
    StandIn(monkeypatch)
    with counting(tmp_path / "store") as station:
        settles_on(station, "tensorrt", has_fault=False)


@pytest.mark.parametrize("trouble", ["error", "hang"])
def test_a_gpu_engine_in_trouble_is_closed_and_replaced(tmp_path, listed, hang, trouble):
    misbehave, seen = {"error": fail, "hang": hang}[trouble], threading.Event()
    opened = listed(
        "gpu",
        on_build=lambda engine: engine.number == 0 or seen.wait(PATIENCE),
        on_frame=lambda engine: (engine.number, engine.frames) == (0, 3) and misbehave(engine),
    )
    with counting(tmp_path / "store") as station:
        wait_until(lambda: len(opened) == 2)
        reason = station.health()["faults"]["engine"]
        assert {"error": "illegal memory access", "hang": "no answer"}[trouble] in reason
        assert opened[0].closed
        seen.set()
        settles_on(station, "gpu", has_fault=False)
    assert len(opened) == 2


def test_a_gpu_engine_that_keeps_failing_is_given_up(tmp_path, listed):
    opened = listed("gpu", on_frame=fail)
    with counting(tmp_path / "store") as station:
        wait_until(lambda: station.health()["engine_note"])
        assert settles_on(station, "openvino", has_fault=True).count("illegal memory access") == 1
    assert [engine.closed for engine in opened] == [True] * supervisor.FAILURES_A_DAY


@pytest.mark.parametrize("trouble", ["error", "hang"])
def test_a_cpu_engine_in_trouble_is_replaced_and_no_frame_is_lost(tmp_path, listed, hang, trouble):
    misbehave = {"error": fail, "hang": hang}[trouble]
    opened = listed("cpu", False, on_frame=lambda e: (e.number, e.frames) == (0, 5) and misbehave(e))
    with counting(tmp_path / "store") as station:
        wait_until(lambda: len(opened) == 2 and opened[1].frames > 1)
        assert [engine.closed for engine in opened] == [True, False] and station.health()["ok"]


def test_where_only_a_new_process_can_help_the_station_ends(tmp_path, listed, hang):
    listed("cpu", False, on_frame=hang)
    with open_station(tmp_path, Field()) as station, pytest.raises(PestwatchError, match="so does a new one"):
        station.run()


def test_a_gpu_that_is_lost_ends_a_station_which_will_be_restarted(tmp_path, listed, monkeypatch):
    monkeypatch.setattr(supervisor, "has_watchdog", lambda: True)
    monkeypatch.setattr(supervisor, "SECONDS_BETWEEN_RESTARTS", 0)
    listed("gpu", on_frame=lambda engine: (engine.number or engine.frames > 2) and fail(engine))
    with open_station(tmp_path, Field()) as station, pytest.raises(PestwatchError, match="illegal memory"):
        station.run()


def test_an_engine_asked_for_by_name_runs_or_fails(tmp_path, listed):
    listed("gpu", on_build=fail)
    with open_station(tmp_path, Field(), "gpu") as station, pytest.raises(PestwatchError, match="illegal"):
        station.run()


def test_a_gpu_with_no_library_is_said_and_on_a_jetson_is_a_fault(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(lineup, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr("pestwatch.edge.engines.gpu.device.has_nvidia_driver", lambda: False)
    for is_jetson in (False, True):
        monkeypatch.setattr(lineup, "is_jetson", lambda answer=is_jetson: answer)
        with counting(tmp_path / str(is_jetson)) as station:
            wait_until(lambda: "no NVIDIA driver" in (station.health()["engine_note"] or ""))
            assert station.health()["ok"] != is_jetson
    assert "the GPU is not used" in caplog.text


def looks_until_on(engine, name, size=SIZE):
    image, layout = card([(9, 9)], size), letterbox(size, size)
    wait_until(
        lambda: len(engine.detect(image, layout, detector().selection)[0]) == 1 and engine.name == name
    )


def test_a_frame_that_no_engine_can_do_reopens_nothing(listed):
    opened, faults = listed("gpu"), Faults()
    with closing(Supervisor(detector().model, "auto", faults)) as engine:
        looks_until_on(engine, "gpu")
        for _ in range(2 * supervisor.FAILURES_A_DAY):
            with pytest.raises(Exception, match="resize"):
                engine.detect(np.zeros((0, 0, 3), np.uint8), letterbox(SIZE, SIZE), detector().selection)
        looks_until_on(engine, "gpu")
        assert ([each.closed for each in opened], faults.current()) == ([False], {})


def test_a_shape_that_cannot_be_built_costs_the_others_nothing(listed):
    builds, faults = [], Faults()
    listed("gpu", on_build=lambda engine: builds.append(1) or (engine.shapes and fail(engine)))
    with closing(Supervisor(detector().model, "auto", faults)) as engine:
        looks_until_on(engine, "gpu")
        looks_until_on(engine, "openvino", (96, 32))
        wait_until(faults.current)
        for _ in range(3):
            looks_until_on(engine, "openvino", (96, 32))
            looks_until_on(engine, "gpu")
    assert len(builds) == 2


def test_two_models_take_turns_on_the_gpu(listed):
    built = threading.Event()
    opened = listed("gpu", on_build=lambda engine: engine.number == 0 or built.wait(PATIENCE))
    open_supervisor = supervised("auto", Faults())
    with closing(open_supervisor(detector().model)) as first:
        looks_until_on(first, "gpu")
        with closing(open_supervisor(detector().model)) as second:
            looks_until_on(second, "openvino")
            wait_until(lambda: first.building)
            frames = opened[0].frames
            looks_until_on(first, "openvino")
            assert opened[0].frames == frames
            built.set()
            looks_until_on(second, "gpu")
            assert (first.name, first.building) == ("gpu", False)


def test_a_supervised_engine_gives_the_plain_engines_boxes_on_tiles():
    image = card([(x, 3 * x % 200) for x in range(5, 380, 19)], (400, 256))
    with Detector(model(), Supervisor(detector().model, "auto", Faults()), tile=128) as supervised:
        np.testing.assert_array_equal(supervised(image).xyxy, Detector(model(), tile=128)(image).xyxy)


def test_systemd_hears_that_the_station_is_ready_and_alive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    monkeypatch.setenv("NOTIFY_SOCKET", "systemd")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("systemd")
        systemd.settimeout(PATIENCE)
        with counting(tmp_path / "store"):
            assert systemd.recv(99).split() == [b"READY=1", b"WATCHDOG=1"]


def test_in_a_container_a_frozen_process_ends():
    freeze = "import ctypes; ctypes.PyDLL(None).sleep(60)"  # it keeps the interpreter's lock
    code = f"from pestwatch.edge.core.watchdog import feed_watchdog; feed_watchdog(); {freeze}"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"PESTWATCH_WATCHDOG_SECONDS": "1"})
    assert done.returncode == -signal.SIGALRM
