"""From ONNX to a TensorRT plan. The network is strongly typed, so one path serves TensorRT 10.3 to 11."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from ...core.arrays import Size
from ...core.errors import PestwatchError
from ...model.description import Model
from ..base import BuildCancelledError
from ..cache import CacheEntry
from .binding import input_shape

_WORKSPACE_BYTES = 2**31  # left alone it is all of the GPU's memory, which on a Jetson is the system's too
_SECONDS_BETWEEN_NOTES = 15

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Profile:
    """The inputs that a plan accepts, and the one that it is tuned for."""

    smallest: Size
    usual: Size
    largest: Size
    batch: int = 1
    """The largest. It is tuned for one input, since that is what a lone camera waits for."""

    @classmethod
    def only(cls, shape: Size) -> "Profile":
        return cls(shape, shape, shape)

    def holds(self, shape: Size) -> bool:
        return all(
            low <= side <= high for low, side, high in zip(self.smallest, shape, self.largest, strict=True)
        )

    def input_shapes(self, model: Model) -> list[tuple[int, ...]]:
        """The smallest, the usual and the largest."""
        cases = (self.smallest, 1), (self.usual, 1), (self.largest, self.batch)
        return [input_shape(model, *case) for case in cases]

    def __str__(self) -> str:
        return " to ".join(
            dict.fromkeys(f"{width}x{height}" for width, height in (self.smallest, self.largest))
        )


@cache
def logger_of(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, so there is one, and it lives on."""
    return trt.Logger(trt.Logger.ERROR)


def started(trt: Any, part: Callable[[Any], Any]) -> Any:
    """A new Builder or Runtime."""
    try:
        return part(logger_of(trt))
    except TypeError:  # what the bindings make of a null pointer
        raise PestwatchError(
            "TensorRT cannot start CUDA; install the TensorRT of the driver's CUDA version, or a newer driver"
        ) from None


def parse(trt: Any, model: Model) -> tuple[Any, Any, Any]:
    """The builder, the network, and the parser, which holds the weights and must outlive the build."""
    import onnx

    from ..dequantize import in_half_precision

    if model.manifest.target == "cpu":
        graph = in_half_precision(model.path)  # TensorRT has no unsigned Q/DQ
    else:
        graph = onnx.load_model(model.path, format="protobuf").SerializeToString()
    builder = started(trt, trt.Builder)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger_of(trt))
    if not parser.parse(graph):
        cause = " ".join(parser.get_error(0).desc().split())
        raise PestwatchError(f"TensorRT cannot read {model.path} ({cause}); choose another --engine")
    return builder, network, parser


def build_plan(
    trt: Any, model: Model, profile: Profile, timings: CacheEntry, cancelled: threading.Event | None = None
) -> bytes:
    cancelled = cancelled or threading.Event()
    _log.info("Building a TensorRT engine for %s inputs. It is done once, and can take minutes.", profile)
    builder, network, _parser = parse(trt, model)
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    feed = network.get_input(0)
    if -1 in tuple(feed.shape):
        shapes = builder.create_optimization_profile()
        shapes.set_shape(feed.name, *profile.input_shapes(model))
        config.add_optimization_profile(shapes)
        # From 10.10, this lets a small input take less memory than the largest.
        if resizing := getattr(trt.PreviewFeature, "RUNTIME_ACTIVATION_RESIZE_10_10", None):
            config.set_preview_feature(resizing, True)
    timing_cache = config.create_timing_cache(timings.read() or b"")
    if timing_cache is None or not config.set_timing_cache(timing_cache, ignore_mismatch=False):
        timing_cache = config.create_timing_cache(b"")
        config.set_timing_cache(timing_cache, ignore_mismatch=False)
    config.progress_monitor = _monitor = _progress_monitor(trt, cancelled)  # named, to outlive the build
    plan = _interruptibly(lambda: builder.build_serialized_network(network, config), cancelled)
    timings.write(bytes(timing_cache.serialize()))  # what a cancelled build has measured shortens the next
    if plan is None and cancelled.is_set():
        raise BuildCancelledError
    if plan is None:
        raise PestwatchError(
            f"TensorRT cannot build {model.path} for {profile} inputs; "
            "free GPU memory, or choose another --engine"
        )
    return bytes(plan)


def _interruptibly(build: Callable[[], Any], cancelled: threading.Event) -> Any:
    """In a thread of its own. Or else Ctrl-C is raised in the progress monitor, and TensorRT swallows it."""
    plans: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run() -> None:
        plan = None
        try:
            plan = build()
        finally:
            plans.put(plan)

    threading.Thread(target=run, name="TensorRT builder", daemon=True).start()
    try:
        return plans.get()
    except KeyboardInterrupt:
        cancelled.set()
        plans.get()
        raise


def _progress_monitor(trt: Any, cancelled: threading.Event) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self._steps: dict[str, int] = {}
            self._noted_at = time.monotonic()

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self._steps[phase_name] = num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            if time.monotonic() - self._noted_at > _SECONDS_BETWEEN_NOTES:
                self._noted_at = time.monotonic()
                _log.info("TensorRT: %s, step %d of %d", phase_name, step + 1, self._steps[phase_name])
            return not cancelled.is_set()

        def phase_finish(self, phase_name: str) -> None:
            pass

    return Monitor()
