"""The torch engine's GPU half, on the emulated device: the CPU computes what CUDA would."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from emulated_gpu import EmulatedDevice
from torch.overrides import TorchFunctionMode

from pestwatch.benchmarks.race import f1
from pestwatch.benchmarks.subjects import untrained
from pestwatch.edge import Detector
from pestwatch.edge.app.simulation import scattered_card
from pestwatch.edge.engines.gpu.checks import assert_same
from pestwatch.edge.engines.gpu.device import Resource
from pestwatch.edge.engines.gpu.pipeline import PASSING_SHAPES
from pestwatch.edge.model.description import Model
from pestwatch.models import cuda_engine, cuda_rewrites
from pestwatch.models.torch_engine import TorchEngine

CARD = scattered_card((320, 192), 8)


@pytest.fixture
def planned(monkeypatch):
    """The shapes of the pictures that cuDNN would have planned for."""
    device, shapes = EmulatedDevice(), set()

    @contextmanager
    def on_stream(handle):
        with device.activated():
            device.synchronize(Resource(handle))
        yield

    def convolve(x, *rest):
        if x.shape[1] == 3 and torch.backends.cudnn.enabled:
            shapes.add(tuple(x.shape))
        return cuda_rewrites._convolve(
            x.float(), *(t.float() if torch.is_tensor(t) else t for t in rest)
        ).half()

    def no_graph():
        raise RuntimeError("there are no graphs on a CPU")

    monkeypatch.setitem(cuda_rewrites._REWRITES, torch.nn.functional.conv2d, convolve)
    monkeypatch.setattr(cuda_engine, "_GPU", "cpu")
    monkeypatch.setattr(cuda_engine, "open_device", lambda: device)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: None)
    monkeypatch.setattr(torch.cuda, "ExternalStream", lambda handle, _: handle)
    monkeypatch.setattr(torch.cuda, "stream", on_stream)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", no_graph)
    return shapes


def detectors(architecture, **settings):
    checkpoint = untrained(architecture, CARD, 8, 320)
    model = Model(Path(), checkpoint.manifest)
    gpu, cpu = cuda_engine.TorchCudaEngine(model, checkpoint.network), TorchEngine(model, checkpoint.network)
    return Detector(gpu.model, gpu, **settings), Detector(model, cpu, **settings)


@pytest.mark.parametrize("architecture", ["scout", "yolo11n"])
def test_photos_of_mixed_sizes_need_no_plan_and_keep_their_boxes(planned, architecture):
    gpu, cpu = detectors(architecture, tile=160)
    photos = [
        np.ascontiguousarray(CARD[:height, :width]) for width, height in ((320, 192), (128, 96), (96, 190))
    ]
    found, expected = ([detector(photo).xyxy for photo in photos] for detector in (gpu, cpu))
    assert len(expected[0]) > 5 and f1(found, expected, 0.9) > 0.85  # FP16 tips scores at the threshold
    assert not planned and not gpu.engine.fallbacks


def test_a_letterbox_is_planned_at_once(planned):
    gpu, cpu = detectors("scout")
    assert f1([gpu(CARD).xyxy for _ in range(2)], [cpu(CARD).xyxy] * 2, 0.9) > 0.85
    assert planned == {(1, 3, 192, 320)}


def test_if_plain_kernels_are_wrong_each_shape_is_planned(planned, monkeypatch):
    class Wrong(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            return 2 * result if func is torch.cat else result

    expected = detectors("scout", tile=192)[0](CARD)
    monkeypatch.setattr(cuda_engine, "_without_cudnn", Wrong)
    gpu, _ = detectors("scout", tile=192)
    assert_same(gpu(CARD), expected)
    assert len(expected) and planned
    assert "differs from that of the CPU" in gpu.engine.fallbacks[PASSING_SHAPES]
