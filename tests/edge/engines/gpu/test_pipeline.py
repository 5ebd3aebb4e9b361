import ctypes
import gc

import numpy as np
import pytest
from emulated_gpu import EmulatedDevice, kernels

from pestwatch.edge.core.errors import PestwatchError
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
from pestwatch.edge.engines.gpu.pipeline import MOST_SHAPES
from pestwatch.edge.model.layout import Layout, letterbox

DEVICES = [
    pytest.param(EmulatedDevice, id="emulated"),
    pytest.param(lambda: EmulatedDevice(shares_host_memory=True), id="emulated-jetson"),
]


@pytest.fixture
def engine():
    return FixedOutput(EmulatedDevice(), crowd(np.random.default_rng(0), 5, 2))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("check", CHECKS)
def test_results_equal_the_cpu_paths(check, device):
    check(device())


def test_python_and_the_kernels_agree_on_the_jobs_size():
    assert kernels().size_of_job() == ctypes.sizeof(Job)


def test_moving_regions_need_one_graph_and_no_new_memory(engine):
    image = np.zeros((400, 600, 3), np.uint8)
    engine.detect(image, Layout((600, 400), (256, 256), ((0, 0), (32, 0))), USUAL)
    allocations = engine.device.allocations
    for count in range(1, 5):
        origins = tuple((32 * count, 32 * number) for number in range(count))
        assert len(engine.detect(image, Layout((600, 400), (256, 256), origins), USUAL)) == count
    assert (engine.device.allocations, engine.device.graphs, engine.device.replays) == (allocations, 1, 11)


@pytest.mark.parametrize("has_graphs", [True, False])
def test_memory_is_bounded_over_many_shapes_and_released_at_the_end(engine, has_graphs, monkeypatch, request):
    gc.disable()  # a collection would hide a cycle, which holds GPU memory until one comes
    request.addfinalizer(gc.enable)
    if not has_graphs:
        monkeypatch.delattr(EmulatedDevice, "capture")
    held = []
    for number in range(3 * MOST_SHAPES):
        for _ in range(2):
            engine.detect(BLANK, letterbox((32, 32), (32 + 32 * number, 32)), USUAL)
        held.append(len(engine.device.live))
    assert held[-1] == held[MOST_SHAPES]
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
def test_only_the_needed_pixels_are_uploaded_and_on_a_jetson_none(size, is_jetson, most_bytes):
    engine = FixedOutput(EmulatedDevice(shares_host_memory=is_jetson), np.zeros((5, 8), np.float32))
    frame, layout = np.zeros((*size[::-1], 3), np.uint8), letterbox(size, (640, 640), 32)
    engine.detect(frame, layout, USUAL)
    engine.device.uploaded_bytes = 0
    engine.detect(frame, layout, USUAL)
    assert engine.device.uploaded_bytes < most_bytes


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
        for _ in range(engine.lanes + 1):
            with pytest.raises(ZeroDivisionError):
                engine.detect(BLANK, WHOLE, USUAL)
    assert len(assert_decodes_alike(engine, USUAL))
