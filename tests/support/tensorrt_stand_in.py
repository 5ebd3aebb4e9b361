"""TensorRT with no GPU. TensorRT for RTX really parses and builds; only running a plan is faked.

The fake runs the plan's ONNX graph on the CPU, in the emulated device's memory.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from emulated_gpu import EmulatedDevice, array_at

from pestwatch.edge.engines.dequantize import in_half_precision
from pestwatch.edge.engines.gpu import builder, tensorrt
from pestwatch.edge.engines.telemetry import import_onnxruntime


def real_bindings():
    return pytest.importorskip("tensorrt_rtx_bindings")


class StandIn:
    """Takes the place of the `tensorrt` module. A plan loads only on the GPU that it was built on."""

    __version__ = "10.3.0"

    def __init__(self, monkeypatch):
        self.device = EmulatedDevice()
        self.builds, self.plans = [], {}
        self.spoil = lambda output: output
        monkeypatch.setattr(tensorrt, "require_driver", lambda: None)
        monkeypatch.setattr(tensorrt, "import_module", lambda name: self)
        monkeypatch.setattr(tensorrt, "open_device", lambda: self.device)
        monkeypatch.setattr(tensorrt, "build_plan", self.build)
        monkeypatch.setattr(builder, "logger_of", lambda _, real=builder.logger_of: real(real_bindings()))

    def __getattr__(self, name):
        return getattr(real_bindings(), name)

    def build(self, trt, model, profile, timings, cancelled=None):
        plan = builder.build_plan(trt, model, profile, timings, cancelled) + bytes([len(self.builds)])
        graph = in_half_precision(model.path) if model.manifest.target == "cpu" else model.path.read_bytes()
        shapes = profile.input_shapes(model)
        self.builds.append(str(profile))
        self.plans[plan] = SimpleNamespace(gpu=self.device.name, graph=graph, shapes=shapes)
        return plan

    def Runtime(self, logger):
        return Runtime(self)


class Runtime:
    def __init__(self, trt):
        self._trt = trt

    def deserialize_cuda_engine(self, serialized_engine):
        built = self._trt.plans.get(serialized_engine)
        return ICudaEngine(self._trt, built) if built and built.gpu == self._trt.device.name else None


class ICudaEngine:
    num_io_tensors = 2

    def __init__(self, trt, built):
        self._trt, self._shapes = trt, built.shapes
        options = import_onnxruntime().SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = import_onnxruntime().InferenceSession(built.graph, options)
        self._tensors = {t.name: t for t in (self._session.get_inputs()[0], self._session.get_outputs()[0])}

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return (
            self._trt.TensorIOMode.OUTPUT if name == self.get_tensor_name(1) else self._trt.TensorIOMode.INPUT
        )

    def get_tensor_dtype(self, name):
        kinds = self._trt.DataType
        return {"tensor(uint8)": kinds.UINT8, "tensor(float)": kinds.FLOAT}[self._tensors[name].type]

    def get_tensor_shape(self, name):
        return self._trt.Dims([side if isinstance(side, int) else -1 for side in self._tensors[name].shape])

    def get_tensor_profile_shape(self, name, profile_index):
        return [self._trt.Dims(shape) for shape in self._shapes]

    def create_execution_context(self, strategy):
        assert strategy == self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses = engine, {}
        self._input, self._output = engine._tensors
        self._type = np.uint8 if "uint8" in engine._tensors[self._input].type else np.float32

    def set_input_shape(self, name, shape):
        self._shape = tuple(shape)
        smallest, _, largest = np.array(self._engine._shapes)
        return name == self._input and all(smallest <= shape) and all(shape <= largest)

    def get_tensor_shape(self, name):
        return self._engine._trt.Dims(self._run(np.zeros(self._shape, self._type)).shape)

    def update_device_memory_size_for_shapes(self):
        return int(np.prod(self._shape))

    def set_device_memory(self, memory, size):
        self._memory, self._size = memory, size

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return name in self._engine._tensors

    def execute_async_v3(self, stream_handle):
        shape, addresses = self._shape, dict(self._addresses)

        def run():
            assert shape == self._shape, "the context changed under a graph"
            assert len(self._engine._trt.device.live[self._memory]) >= self._size >= np.prod(shape)
            output = self._engine._trt.spoil(self._run(array_at(addresses[self._input], shape, self._type)))
            array_at(addresses[self._output], output.shape, output.dtype)[:] = output

        self._engine._trt.device.enqueue(stream_handle, run)
        return True

    def _run(self, feed):
        return self._engine._session.run(None, {self._input: feed})[0]
