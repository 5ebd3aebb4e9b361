import ctypes
import gc

import cv2
import numpy as np
import pytest
from emulated_gpu import EmulatedDevice, kernels

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.edge.engines.gpu import shapes, staging
from pestwatch.edge.engines.gpu.checks import (
    BLANK,
    CHECKS,
    USUAL,
    WHOLE,
    FixedOutput,
    assert_decodes_alike,
    crowd,
)
from pestwatch.edge.engines.gpu.job import Job
from pestwatch.edge.engines.gpu.pipeline import BATCHES, MOST_PROGRAMS
from pestwatch.edge.model.layout import Layout, letterbox, tiles


def jetson():
    device = EmulatedDevice(shares_host_memory=True)
    device.reads_in_place = True
    return device


DEVICES = [pytest.param(EmulatedDevice, id="emulated"), pytest.param(jetson, id="emulated-jetson")]


@pytest.fixture
def settling_at_once(monkeypatch):
    monkeypatch.setattr(shapes, "RUNS_TO_SETTLE", 1)


@pytest.fixture
def engine():
    return FixedOutput(EmulatedDevice(), crowd(np.random.default_rng(0), 5, 2))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("check", CHECKS)
def test_results_equal_the_cpu_paths(check, device):
    check(device())


def test_python_and_the_kernels_agree_on_the_jobs_size():
    assert kernels().size_of_job() == ctypes.sizeof(Job)


def test_moving_regions_need_two_graphs_and_no_new_memory(engine, settling_at_once):
    def detect(count):
        origins = tuple((8 * count, 8 * number) for number in range(count))
        return engine.detect(np.zeros((100, 150, 3), np.uint8), Layout((150, 100), (64, 64), origins), USUAL)

    detect(2)
    allocations = engine.device.allocations
    assert [len(detect(count)) for count in range(1, 8)] == list(range(1, 8))
    assert (engine.device.allocations, engine.device.graphs) == (allocations, 2)


def test_77_tiles_take_five_runs(engine, settling_at_once):
    image, layout = np.zeros((128, 192, 3), np.uint8), tiles((192, 128), (32, 32), 16)
    engine.detect(image, layout, USUAL)
    engine.device.replays = 0
    assert (len(engine.detect(image, layout, USUAL)), engine.device.replays) == (77, 5)


def test_mixed_sizes_capture_nothing_and_hold_little_until_a_shape_keeps_coming(engine, monkeypatch):
    monkeypatch.setattr(staging, "MOST_STAGED_BYTES", 2**18)
    random, held = np.random.default_rng(0), []
    for width, height in random.integers(40, 300, (60, 2)).tolist():
        engine.detect(
            np.zeros((height, width, 3), np.uint8), letterbox((width, height), (width, height)), USUAL
        )
        held.append(len(engine.device.live))
    assert engine.device.graphs == 0 and max(held) <= held[0] + 8
    for _ in range(shapes.RUNS_TO_SETTLE + 1):
        engine.detect(BLANK, letterbox((32, 32), (48, 48)), USUAL)
    assert engine.device.graphs == 1


@pytest.mark.parametrize("fault", ["no memory", "wrong"])
def test_a_failing_batch_gives_its_reason_and_inputs_run_alone(engine, monkeypatch, caplog, fault):
    bind = engine.bind

    def spoilt(shape, batch, *rest):
        if batch > 1 and fault == "no memory":
            raise PestwatchError("no memory")
        binding = bind(shape, batch, *rest)
        binding._outputs[1:] = 0
        return binding

    monkeypatch.setattr(engine, "bind", spoilt)
    for _ in range(2):
        found = engine.detect(np.zeros((64, 96, 3), np.uint8), tiles((96, 64), (48, 48), 16), USUAL)
        assert [len(each) for each in found] == [len(assert_decodes_alike(engine, USUAL))] * 6
    assert {"wrong": "that of one input alone"}.get(fault, fault) in engine.fallbacks[BATCHES]
    assert caplog.text.count("runs without batches") == 1


@pytest.mark.parametrize("has_graphs", [True, False])
def test_memory_is_bounded_over_many_shapes_and_released_at_the_end(
    engine, has_graphs, settling_at_once, monkeypatch, request
):
    gc.disable()  # a collection would hide a cycle, which holds GPU memory until one comes
    request.addfinalizer(gc.enable)
    if not has_graphs:
        monkeypatch.delattr(EmulatedDevice, "capture")
    held = []
    for number in range(3 * MOST_PROGRAMS):
        for _ in range(2):
            engine.detect(BLANK, letterbox((32, 32), (32 + 32 * number, 32)), USUAL)
        held.append(len(engine.device.live))
    assert held[-1] <= held[MOST_PROGRAMS] + 4  # two larger stages
    engine.close()
    engine.bindings.clear()
    assert not engine.device.live


@pytest.mark.parametrize(
    ("size", "is_jetson", "most_bytes"),
    [
        ((3840, 2160), False, 3840 * 2160 * 3 * 0.35),
        ((1920, 1080), False, 1920 * 1080 * 3 * 0.12),
        ((1920, 1080), True, 1000),
    ],
)
def test_only_the_needed_pixels_are_uploaded_and_on_a_jetson_none(size, is_jetson, most_bytes, monkeypatch):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 16)
    engine = FixedOutput(jetson() if is_jetson else EmulatedDevice(), np.zeros((5, 8), np.float32))
    frame, layout = np.zeros((*size[::-1], 3), np.uint8), letterbox(size, (640, 640), 32)
    engine.detect(frame, layout, USUAL)
    engine.device.uploaded_bytes = 0
    engine.detect(frame, layout, USUAL)
    assert engine.device.uploaded_bytes < most_bytes


@pytest.mark.parametrize("threads", [2, 16])
def test_a_third_is_the_same_from_picked_pixels_and_from_whole_rows(monkeypatch, threads):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: threads)
    engine = FixedOutput(EmulatedDevice(), np.zeros((5, 8), np.float32), input_type="uint8")
    image = np.random.default_rng(0).integers(0, 256, (96, 192, 3), np.uint8)
    engine.detect(image, letterbox((192, 96), (64, 32)), USUAL)
    np.testing.assert_array_equal(engine.last_inputs((64, 32))[0], image[1::3, 1::3])


def test_a_network_that_cannot_be_captured_runs_without_a_graph(engine):
    engine.detect(BLANK, WHOLE, USUAL)
    binding = engine.bindings[0]

    def enqueue():
        if engine.device.is_capturing(binding.stream.handle):
            raise PestwatchError("not while capturing")

    binding.enqueue = enqueue
    assert len(assert_decodes_alike(engine, USUAL))
    assert engine.device.graphs == 0


def test_a_failure_does_not_use_up_a_lane(engine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(engine, "bind", lambda *_: 1 / 0)
        for _ in range(8):
            with pytest.raises(ZeroDivisionError):
                engine.detect(BLANK, WHOLE, USUAL)
    assert len(assert_decodes_alike(engine, USUAL))
