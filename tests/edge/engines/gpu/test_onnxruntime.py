import ctypes.util
import subprocess
import sys

import numpy as np
import onnx
import pytest
from dots import card
from emulated_gpu import EmulatedDevice

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.engines.drift import drawn_card
from pestwatch.edge.engines.gpu import onnxruntime as cuda_engine
from pestwatch.edge.engines.gpu.buckets import with_bucketed_convolutions
from pestwatch.edge.engines.gpu.checks import assert_same
from pestwatch.edge.engines.telemetry import import_onnxruntime

without_gpu = pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a driver")


@pytest.fixture
def device(monkeypatch):
    """An ONNX Runtime that lists the CUDA provider, and when asked for it quietly takes the CPU."""
    runtime, device = import_onnxruntime(), EmulatedDevice()
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(runtime, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr(cuda_engine, "require_driver", lambda: None)
    monkeypatch.setattr(cuda_engine, "open_device", lambda: device)
    return device


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_not_really_active_fails(device, dots_onnx):
    with pytest.raises(PestwatchError, match="CUDA provider did not start"):
        Detector(dots_onnx, "cuda")
    assert Detector(dots_onnx).engine.name != "cuda"


def test_real_io_binding_reads_and_writes_the_pipelines_buffers(device, dots_onnx, monkeypatch):
    runtime = import_onnxruntime()
    image = card([(x, 3 * x % 200) for x in range(5, 380, 19)], (400, 256))
    cpu = Detector(dots_onnx, "onnxruntime", tile=128)
    expected = cpu(image)

    sessions = []

    class HostBinding(runtime.IOBinding):
        def bind_input(self, name, device_type, *rest):
            self.session.shapes.add(rest[2])
            super().bind_input(name, "cpu", *rest)

        def bind_output(self, name, device_type, *rest):
            super().bind_output(name, "cpu", *rest)

    class StreamSession(runtime.InferenceSession):
        def __init__(self, graph, options, providers, **rest):
            super().__init__(graph, options, ["CPUExecutionProvider"], **rest)
            self.shapes = set()
            sessions.append(self)
            self.stream = int(providers[0][1]["user_compute_stream"])

        def get_providers(self):
            return ["CUDAExecutionProvider"]

        def io_binding(self):
            binding = HostBinding(self)
            binding.session = self
            return binding

        def run_with_iobinding(self, binding, options=None):
            run = super().run_with_iobinding
            device.enqueue(self.stream, lambda: run(binding, options)) if options else run(binding)

    monkeypatch.setattr(runtime, "InferenceSession", StreamSession)
    with Detector(dots_onnx, "cuda", tile=128) as detector:
        assert_same(detector(image), expected)
        for height in (64, 96):
            assert_same(detector(image[:height]), cpu(image[:height]))
        assert not detector.engine.fallbacks
    assert len(sessions[-1].shapes) == 3  # passing shapes share it
    assert len(expected) == 20


@pytest.mark.parametrize("name", ["ranger", "yolo11n"])
def test_bucketed_convolutions_see_one_size_and_change_no_output(name):
    pytest.importorskip("torch")
    from pestwatch.benchmarks.subjects import untrained
    from pestwatch.export.tracing import trace

    plain = trace(untrained(name, drawn_card((128, 128)), 5, 128).network).SerializeToString()
    bucketed = onnx.load_from_string(with_bucketed_convolutions(plain, 192, False))
    convolved = [node.input[0] for node in bucketed.graph.node if node.op_type == "Conv"]
    bucketed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in convolved)
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [
        import_onnxruntime().InferenceSession(g, options) for g in (plain, bucketed.SerializeToString())
    ]
    sizes = set()
    for size in ((64, 64), (192, 96), (96, 160)):
        feed = {"images": drawn_card(size).transpose(2, 0, 1)[None] / np.float32(255)}
        (expected,), (output, *maps) = (session.run(None, feed) for session in sessions)
        np.testing.assert_allclose(output, expected, rtol=1e-3, atol=1e-3)
        sizes.add(tuple(each.shape for each in maps))
    assert len(sizes) == 1


@without_gpu
@pytest.mark.parametrize("engine", ["tensorrt", "cuda"])
def test_a_named_gpu_engine_never_falls_to_the_cpu(dots_onnx, engine):
    with pytest.raises(PestwatchError, match="no NVIDIA driver"):
        Detector(dots_onnx, engine)


@without_gpu
def test_auto_imports_no_gpu_library_where_there_is_no_gpu(dots_onnx):
    code = (
        f"import sys; from pestwatch.edge import Detector; Detector({str(dots_onnx)!r}); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"cuda", "pycuda", "tensorrt", "torch"} & set(loaded)
    assert len({"openvino", "onnxruntime"} & set(loaded)) == 1
