"""The `tensorrt` engine."""

from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Size
from ...core.errors import PestwatchError, first_line
from ...model.description import Model, describe_model, is_engine_file
from ...model.layout import LARGEST_AUTO_TILE, round_up
from ...model.manifest import MANIFEST_KEY
from ..base import BuildCancelledError, has_many_shapes
from ..cache import CacheEntry, is_damaged, pack, unpack
from ..remedies import NotInstalledError, install_remedy
from .attempts import build_attempt, turn_to_build
from .binding import Binding, input_shape
from .builder import Profile, build_plan, parse, started
from .device import Device, Resource, open_device, require_driver
from .pipeline import BATCHES, GpuEngine

FIXED_SHAPES = 2
"""A camera needs its frame's shape and that of changed regions. Later shapes share one flexible engine."""

_SMALLEST_FLEXIBLE_SIDE = 64  # below it, routed attention has too few regions to choose from
_OLDEST_VERSION = (10, 3)
_TYPES = {"FLOAT": "float32", "HALF": "float16", "UINT8": "uint8"}


def open_tensorrt() -> tuple[Any, Device]:
    require_driver()  # without one, TensorRT's Runtime can crash the process
    try:
        trt = import_module("tensorrt")
    except ImportError as error:
        failure = NotInstalledError if error.name == "tensorrt" else PestwatchError
        raise failure(f"TensorRT cannot load ({first_line(error)}); {install_remedy('tensorrt')}") from None
    if tuple(map(int, trt.__version__.split(".")[:2])) < _OLDEST_VERSION:
        raise PestwatchError(f"TensorRT {trt.__version__} is too old; install 10.3 or later (JetPack 6.1)")
    return trt, open_device()


class TensorRtEngine(GpuEngine):
    name = "tensorrt"

    def __init__(self, model: Model) -> None:
        self._trt, device = open_tensorrt()
        super().__init__(model, device)
        self._engines: dict[Profile, Any] = {}
        self._shared_contexts: dict[Profile, Any] = {}
        if is_engine_file(model.path):
            return
        # A model that TensorRT cannot read fails now, while `auto` can still try the next engine.
        readable = CacheEntry("parsed", {**self._platform, "model": model.sha256})
        if readable.read() is None:
            with device.activated():
                parse(self._trt, model)
            readable.write(b"yes")

    def is_ready(self, shape: Size) -> bool:
        return self._loaded_for(shape) is not None

    def prepare(self, shape: Size) -> None:
        self._profile_for(shape)

    def largest_batch(self, shape: Size) -> int:
        return self._profile_for(shape).batch

    def bind(self, shape: Size, batch: int, stream: Resource, is_settled: bool) -> Binding:
        engine = self._engines[profile := self._profile_for(shape)]
        if is_settled:  # a graph would not survive its context's serving another shape
            return _ContextBinding(self, engine, _new_context(self._trt, engine), shape, batch, stream)
        if profile not in self._shared_contexts:
            self._shared_contexts[profile] = _new_context(self._trt, engine)
        return _ContextBinding(self, engine, self._shared_contexts[profile], shape, batch, stream)

    def engine_file(self, shape: Size) -> bytes:
        """The content of an `.engine` file for this GPU and this one shape."""
        with self.device.activated(), self.setup_lock:
            _, plan = self._load(Profile.only(shape))
        return pack({MANIFEST_KEY: self.model.manifest.to_json(), **self._platform}, plan)

    def release(self) -> None:
        super().release()
        self._shared_contexts.clear()
        self._engines.clear()

    @property
    def _platform(self) -> dict[str, str]:
        return {
            "gpu": "{} (sm_{}{})".format(self.device.name, *self.device.capability),
            "tensorrt": self._trt.__version__,
        }

    def _loaded_for(self, shape: Size) -> Profile | None:
        return next((profile for profile in list(self._engines) if profile.holds(shape)), None)

    def _profile_for(self, shape: Size) -> Profile:
        """Of an engine that takes this shape. One is built if need be."""
        if profile := self._loaded_for(shape):
            return profile
        with self.device.activated(), self.setup_lock:
            return self._loaded_for(shape) or self._add_engine(self._new_profile(shape))

    def _new_profile(self, shape: Size) -> Profile:
        size, largest = self.model.manifest.size, round_up(max(shape), LARGEST_AUTO_TILE)
        if has_many_shapes(self.model):
            size = largest
        elif len(self._engines) < FIXED_SHAPES:
            return Profile.only(shape)
        if min(shape) < _SMALLEST_FLEXIBLE_SIDE:
            return Profile.only(shape)
        largest = size if max(shape) <= size else largest
        return Profile((_SMALLEST_FLEXIBLE_SIDE,) * 2, (size, size), (largest, largest))

    def _add_engine(self, single: Profile) -> Profile:
        profile = replace(
            single, batch=1 if BATCHES in self.fallbacks else super().largest_batch(single.largest)
        )
        try:
            self._engines[profile] = self._load(profile)[0]
        except BuildCancelledError:
            raise
        except PestwatchError as error:
            if profile == single or self.model.fixed_batch:
                raise
            self._engines[profile := single] = self._load(single)[0]
            self.fall_back(BATCHES, error)
        return profile

    def _load(self, profile: Profile) -> tuple[Any, bytes]:
        if is_engine_file(self.model.path):
            return _read_engine_file(self._trt, self.model.path)[:2]
        stamp = {**self._platform, "model": self.model.sha256, "inputs": repr(profile)}
        cached = CacheEntry("plan", stamp)
        if loaded := self._deserialized(cached.read()):
            return loaded
        with turn_to_build(self.cancelled):
            if loaded := self._deserialized(cached.read()):  # by the process that has had its turn
                return loaded
            with build_attempt(stamp):
                engine, plan = self._build(profile)
            cached.write(plan)
        return engine, plan

    def _deserialized(self, plan: bytes | None) -> tuple[Any, bytes] | None:
        if plan and (engine := _runtime(self._trt).deserialize_cuda_engine(plan)) is not None:
            return engine, plan
        return None

    def _build(self, profile: Profile) -> tuple[Any, bytes]:
        timings = CacheEntry("timings", self._platform)
        plan = build_plan(self._trt, self.model, profile, timings, self.cancelled)
        engine = _runtime(self._trt).deserialize_cuda_engine(plan)
        _require(engine is not None, "load the engine that it built")
        shape, stream = profile.usual, self.device.new_stream()
        self.check_against_cpu(
            _ContextBinding(self, engine, _new_context(self._trt, engine), shape, 1, stream), shape
        )
        return engine, plan


class _ContextBinding(Binding):
    def __init__(
        self, owner: GpuEngine, engine: Any, context: Any, shape: Size, batch: int, stream: Resource
    ) -> None:
        super().__init__(owner.device, stream)
        self._context, dimensions = context, input_shape(owner.model, shape, batch)
        input_name, outputs = _tensor_names(engine)
        _require(context.set_input_shape(input_name, dimensions), "take this shape of input")
        self.input = self.zeros(dimensions, owner.model.input_type)
        self._buffers = {input_name: self.input}
        for name in reversed(outputs):  # each needs an address, though only the first is read
            self.output_shape = tuple(context.get_tensor_shape(name))
            _require(min(self.output_shape) > 0, "run a model whose output's shape depends on the picture")
            self.output_type = np.dtype(_TYPES.get(engine.get_tensor_dtype(name).name, "int64"))
            self.output = self._buffers[name] = self.zeros(self.output_shape, self.output_type)
        self._maps = self.device.allocate(size := max(context.update_device_memory_size_for_shapes(), 1))
        context.set_device_memory(self._maps.handle, size)
        for name, buffer in self._buffers.items():
            _require(context.set_tensor_address(name, buffer.handle), f"bind {name}")

    def enqueue(self) -> None:
        _require(self._context.execute_async_v3(self.stream.handle), "run the engine")


def describe_engine_file(path: Path) -> Model:
    """An engine of ours or of Ultralytics'. One with a range of shapes runs at the shape it was tuned for."""
    trt, device = open_tensorrt()
    with device.activated():
        engine, _, metadata = _read_engine_file(trt, path)
        name, outputs = _tensor_names(engine)
        shape = tuple(engine.get_tensor_shape(name))
        if -1 in shape:
            smallest, usual, _ = engine.get_tensor_profile_shape(name, 0)
            shape = (smallest[0], *tuple(usual)[1:])
        context = _new_context(trt, engine)
        _require(context.set_input_shape(name, shape), "take the engine's own shape of input")
        literals = {key: value if isinstance(value, str) else repr(value) for key, value in metadata.items()}
        kind = _TYPES.get(engine.get_tensor_dtype(name).name)
        if kind is None:
            raise PestwatchError(f"{path} takes neither bytes nor floats; use a YOLO detector")
        return describe_model(
            path, literals, kind, shape, [tuple(context.get_tensor_shape(n)) for n in outputs]
        )


@cache
def _runtime(trt: Any) -> Any:
    """It must outlive its engines."""
    return started(trt, trt.Runtime)


def _read_engine_file(trt: Any, path: Path) -> tuple[Any, bytes, dict[str, Any]]:
    metadata, plan = unpack(path.read_bytes())
    if is_damaged(metadata, plan):
        raise PestwatchError(f"{path} is damaged or cut short; copy it again")
    engine = _runtime(trt).deserialize_cuda_engine(plan)
    if engine is None:
        gpu, version = metadata.get("gpu", "another GPU"), metadata.get("tensorrt", "of another version")
        raise PestwatchError(
            f"{path} does not load here, being made for {gpu} or TensorRT {version}; "
            "give the ONNX file, and an engine is built for this GPU"
        )
    return engine, plan, metadata


def _tensor_names(engine: Any) -> tuple[str, list[str]]:
    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    outputs = [name for name in names if engine.get_tensor_mode(name).name == "OUTPUT"]
    return next(name for name in names if name not in outputs), outputs


def _new_context(trt: Any, engine: Any) -> Any:
    """With no memory of its own, which would be enough for the largest shape and batch."""
    context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
    _require(context is not None, "start the engine")
    return context


def _require(succeeded: bool, action: str) -> None:
    """TensorRT reports most failures by returning False or None."""
    if not succeeded:
        raise PestwatchError(f"TensorRT cannot {action}; free GPU memory, or choose another --engine")
