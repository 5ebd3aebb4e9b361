"""The `cuda` engine: ONNX Runtime on the GPU, reading and writing the pipeline's own buffers."""

from typing import Any

import numpy as np

from ...core.arrays import Size
from ...core.errors import PestwatchError, first_line
from ...model.description import Model
from ..telemetry import import_onnxruntime
from .binding import Binding, input_shape
from .device import Resource, Work, open_device, require_driver
from .pipeline import GpuEngine

_PROVIDER = "CUDAExecutionProvider"


class CudaEngine(GpuEngine):
    name = "cuda"

    def __init__(self, model: Model) -> None:
        require_driver()
        self.runtime = import_onnxruntime()
        if _PROVIDER not in self.runtime.get_available_providers():
            raise PestwatchError(
                'this onnxruntime is for CPUs only; run: pip uninstall onnxruntime && pip install ".[cuda]"'
            )
        if hasattr(self.runtime, "preload_dlls"):  # from 1.21: it finds CUDA and cuDNN where pip put them
            self.runtime.preload_dlls()
        super().__init__(model, open_device())
        with self.device.activated():
            self._open_session(self.device.new_stream())  # so that a provider that cannot start fails here
        self._sessions: dict[Resource, Any] = {}

    def bind(self, shape: Size, stream: Resource) -> Binding:
        if stream not in self._sessions:
            self._sessions[stream] = self._open_session(stream)
        return _SessionBinding(self, self._sessions[stream], shape, stream)

    def close(self) -> None:
        super().close()
        self._sessions.clear()

    def _open_session(self, stream: Resource) -> Any:
        from ..dequantize import in_floats

        model = self.model
        graph = in_floats(model.path) if model.manifest.target else str(model.path)
        options = self.runtime.SessionOptions()
        options.log_severity_level = 3
        # An exhaustive search of cuDNN's algorithms would stall every new shape.
        settings = {"user_compute_stream": str(stream.handle), "cudnn_conv_algo_search": "HEURISTIC"}
        try:
            session = self.runtime.InferenceSession(
                graph, options, [(_PROVIDER, settings)], enable_fallback=False
            )
        except Exception as error:  # its errors share no narrower base
            raise PestwatchError(
                f"CUDA cannot run {model.path} ({first_line(error)}); run: pestwatch doctor"
            ) from None
        if _PROVIDER not in session.get_providers():
            raise PestwatchError(
                'ONNX Runtime\'s CUDA provider did not start; run: pip install "onnxruntime-gpu[cuda,cudnn]"'
            )
        return session


class _SessionBinding(Binding):
    def __init__(self, engine: CudaEngine, session: Any, shape: Size, stream: Resource) -> None:
        super().__init__(engine.device, stream)
        self._session, self._io = session, session.io_binding()
        self._options = engine.runtime.RunOptions()
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        feed, result = session.get_inputs()[0], session.get_outputs()[0]
        dimensions, kind = input_shape(engine.model, shape), np.dtype(engine.model.input_type)
        self.input = self.zeros(dimensions, kind)
        self._io.bind_input(feed.name, "cuda", 0, kind.type, dimensions, self.input.handle)

        self._io.bind_output(result.name, "cpu")  # one run, to learn the output's shape
        session.run_with_iobinding(self._io)
        (sample,) = self._io.copy_outputs_to_cpu()
        self.output_shape, self.output_type = sample.shape, sample.dtype
        self.output = self.device.allocate(sample.nbytes)
        self._io.bind_output(result.name, "cuda", 0, sample.dtype.type, sample.shape, self.output.handle)

    def enqueue(self) -> None:
        self._session.run_with_iobinding(self._io, self._options)

    def capture(self, work: Work) -> Work:
        return work  # its arena may move a run's buffers, which a graph would not follow
