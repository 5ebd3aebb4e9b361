"""OpenVINO on the CPU."""

import hashlib
import io
import os
import queue
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Floats, Image, Size
from ...core.errors import PestwatchError
from ...model.description import Model
from ..base import HostEngine, as_batch, cpu_lanes, graph_for_cpu, has_many_shapes
from ..cache import CacheEntry
from ..telemetry import import_openvino
from .sparse_towers import make_towers_sparse

_FIXED_SHAPES = 3  # each costs a compilation and memory; later shapes share one slower, flexible network
_LARGEST_CACHED = 20e6  # bytes; several shapes of a larger model would fill a small disk
_WEIGHTS_ELSEWHERE = b"\n\x08location"  # ONNX's key for a second file, which the stamp would not cover
_CORE_LOCK = threading.Lock()


def shared_core() -> Any:
    """The process's one Core, which is never released.

    Each Core installs a signal stack. Released out of order or by another thread, it leaves a freed one
    installed, and the next signal, such as Ctrl-C, crashes the process.
    """
    with _CORE_LOCK:
        return _new_core()


@cache
def _new_core() -> Any:
    return import_openvino().Core()


def _platform() -> str:
    """All but the model that a compiled network depends on, this folder's code included."""
    processor = [
        shared_core().get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    ]
    code = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
    return str(
        (processor, os.getenv("ONEDNN_MAX_CPU_ISA"), import_openvino().get_version(), code.hexdigest())
    )


class OpenVinoEngine(HostEngine):
    name = "openvino"

    def __init__(self, model: Model, threads: int | None = None) -> None:
        super().__init__(model, threads)
        self.lanes = cpu_lanes(self.threads)
        self._openvino = import_openvino()
        self._core = shared_core()
        self._lock = threading.Lock()
        self._fixed_shapes = 0 if has_many_shapes(model) else _FIXED_SHAPES
        self._requests: dict[tuple[Size | None, bool], queue.SimpleQueue[Any]] = {}
        try:
            self._network = self._core.read_model(graph_for_cpu(model))
        except RuntimeError as error:
            raise self._refusal(error) from None
        content = model.path.read_bytes()
        imports_right = self._openvino.get_version() >= "2026"  # 2025.1 misreads a Resize of its own
        self._is_cached = (
            imports_right and len(content) < _LARGEST_CACHED and _WEIGHTS_ELSEWHERE not in content
        )
        self._stamp = {"model": model.sha256, "platform": _platform()}

    def infer(self, tile: Image, overlapped: bool) -> Floats:
        return self.infer_above(-1, tile, overlapped)

    def infer_above(self, floor: float, tile: Image, overlapped: bool) -> Floats:
        idle = self._idle_requests((tile.shape[1], tile.shape[0]), overlapped)
        request, has_floor = idle.get()
        try:
            inputs = [as_batch(tile, self.model), np.array([floor], np.float32)][: 1 + has_floor]
            output: Floats = request.infer(inputs, share_inputs=True)[0][0]
            return output
        finally:
            idle.put((request, has_floor))

    def _idle_requests(self, shape: Size, overlapped: bool) -> "queue.SimpleQueue[Any]":
        with self._lock:
            fixed = (shape, overlapped) in self._requests or len(self._requests) < self._fixed_shapes
            key = (shape if fixed else None, overlapped)
            if key not in self._requests:
                lanes = self.lanes if overlapped else 1
                compiled = self._compile(key[0], lanes)
                self._requests[key] = queue.SimpleQueue()
                for _ in range(lanes):
                    self._requests[key].put((compiled.create_infer_request(), len(compiled.inputs) > 1))
            return self._requests[key]

    def _compile(self, shape: Size | None, lanes: int) -> Any:
        settings = {
            # Left alone, newer CPUs compute in bfloat16, which moves boxes by whole pixels.
            "INFERENCE_PRECISION_HINT": "f32",
            "NUM_STREAMS": lanes,
            "INFERENCE_NUM_THREADS": self.threads,
            "ENABLE_CPU_PINNING": False,
        }
        if shape is None:  # it would keep 4 MB for each shape, and oneDNN's own cache is enough
            settings["CPU_RUNTIME_CACHE_CAPACITY"] = 0
        entry = CacheEntry("plan", self._stamp | {"job": str((shape, settings))}, self.name)
        if cached := entry.read():
            with suppress(RuntimeError):
                return self._core.import_model(io.BytesIO(cached), "CPU", settings)
        try:
            compiled = self._core.compile_model(self._prepared(shape), "CPU", settings)
        except RuntimeError as error:
            raise self._refusal(error) from None
        with suppress(OSError, RuntimeError):  # the cache only saves a moment at each start
            if self._is_cached:
                entry.save(compiled.export_model().getvalue())
        return compiled

    def _prepared(self, shape: Size | None) -> Any:
        ov, network = self._openvino, self._network.clone()
        width, height = shape or (-1, -1)
        batch = self.model.fixed_batch or 1
        if self.model.takes_bytes:
            network.reshape([batch, height, width, 3])
        else:
            network.reshape([batch, 3, height, width])
            steps = ov.preprocess.PrePostProcessor(network)
            steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
            steps.input().model().set_layout(ov.Layout("NCHW"))
            steps.input().preprocess().convert_layout(ov.Layout("NCHW")).reverse_channels()
            steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
            network = steps.build()
        if shape:
            make_towers_sparse(network)
        return network

    def _refusal(self, error: RuntimeError) -> PestwatchError:
        cause = str(error).strip().splitlines()[-1]  # the lines before it are a trace of C++ files
        return PestwatchError(
            f"OpenVINO cannot run {self.model.path} ({cause}); export it again, or choose another --engine"
        )
