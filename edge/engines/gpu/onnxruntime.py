"""The `cuda` engine: ONNX Runtime on the GPU, reading and writing the pipeline's own buffers."""

from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Size
from ...core.errors import PestwatchError, first_line
from ...model.description import Model
from ...model.layout import LARGEST_AUTO_TILE, round_up
from ..drift import LIMITS
from ..remedies import NotInstalledError, install_remedy
from ..telemetry import import_onnxruntime
from .binding import Binding, input_shape
from .device import Resource, Work, open_device, require_driver
from .pipeline import PASSING_SHAPES, GpuEngine
from .self_checks import CHECKED_SHAPE, check_drift

_PROVIDER = "CUDAExecutionProvider"


class CudaEngine(GpuEngine):
    name = "cuda"
    batches_passing_shapes = False  # a session plans anew for each batch too

    def __init__(self, model: Model) -> None:
        require_driver()
        self.runtime = import_onnxruntime()
        if _PROVIDER not in self.runtime.get_available_providers():
            raise NotInstalledError(
                f"onnxruntime is for CPUs only, and must be uninstalled for cuda; {install_remedy(self.name)}"
            )
        if hasattr(self.runtime, "preload_dlls"):  # from 1.21: it finds CUDA and cuDNN where pip put them
            self.runtime.preload_dlls()
        super().__init__(model, open_device())
        with self.device.activated():
            # So that a provider that cannot start fails here.
            self._open_session(self._network, self.device.new_stream())
        self._shared_sessions: dict[int | None, Any] = {}
        """For passing shapes, by their bucket's side. That of None has no bucket."""
        self._is_checked = False

    def is_ready(self, shape: Size) -> bool:
        return self._is_checked

    def prepare(self, shape: Size) -> None:
        with self.device.activated(), self.setup_lock:
            if not self._is_checked:
                self.check_against_cpu(self._trial_binding(self._network, shape), shape)
                self._is_checked = True

    def bind(self, shape: Size, batch: int, stream: Resource, is_settled: bool) -> Binding:
        self.prepare(shape)
        if is_settled:
            return _SessionBinding(self, self._open_session(self._network, stream), shape, batch, stream)
        side = None
        if not self.model.fixed_shape and self.may_use(PASSING_SHAPES, self._check_buckets):
            side = round_up(max(shape), LARGEST_AUTO_TILE // 2)
        if side not in self._shared_sessions:
            network = self._bucketed(side) if side else self._network
            self._shared_sessions[side] = self._open_session(network, stream)
        return _SessionBinding(self, self._shared_sessions[side], shape, batch, stream)

    def release(self) -> None:
        super().release()
        self._shared_sessions.clear()

    @cached_property
    def _network(self) -> str | bytes:
        from ..dequantize import in_floats, in_half_precision

        rewrite = {"cpu": in_half_precision, "tensorrt": in_floats}.get(self.model.manifest.target)
        return rewrite(self.model.path) if rewrite else str(self.model.path)

    def _bucketed(self, side: int) -> bytes:
        from .buckets import with_bucketed_convolutions

        return with_bucketed_convolutions(self._network, side, self.model.takes_bytes)

    def _check_buckets(self) -> None:
        binding = self._trial_binding(self._bucketed(2 * min(CHECKED_SHAPE)), CHECKED_SHAPE)
        check_drift(
            self.drift_from_cpu(binding, CHECKED_SHAPE), LIMITS[self.model.manifest.precision], "the CPU"
        )

    def _trial_binding(self, network: str | bytes, shape: Size) -> Binding:
        stream = self.device.new_stream()
        return _SessionBinding(self, self._open_session(network, stream), shape, 1, stream)

    def _open_session(self, network: str | bytes, stream: Resource) -> Any:
        model = self.model
        options = self.runtime.SessionOptions()
        options.log_severity_level = 3
        # An exhaustive search of cuDNN's algorithms would stall every new shape.
        settings = {"user_compute_stream": str(stream.handle), "cudnn_conv_algo_search": "HEURISTIC"}
        try:
            session = self.runtime.InferenceSession(
                network, options, [(_PROVIDER, settings)], enable_fallback=False
            )
        except Exception as error:  # its errors share no narrower base
            raise PestwatchError(
                f"CUDA cannot run {model.path} ({first_line(error)}); run: pestwatch doctor"
            ) from None
        if _PROVIDER not in session.get_providers():
            raise PestwatchError(f"ONNX Runtime's CUDA provider did not start; {install_remedy(self.name)}")
        return session


class _SessionBinding(Binding):
    def __init__(self, engine: CudaEngine, session: Any, shape: Size, batch: int, stream: Resource) -> None:
        super().__init__(engine.device, stream)
        self._session, self._io = session, session.io_binding()
        self._options = engine.runtime.RunOptions()
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        feed, result = session.get_inputs()[0], session.get_outputs()[0]
        dimensions, kind = input_shape(engine.model, shape, batch), np.dtype(engine.model.input_type)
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

    def capture(self, work: Work) -> None:
        return None  # its arena may move a run's buffers, which a graph would not follow
