"""Engines by name."""

import logging
from collections.abc import Iterable
from importlib import import_module
from typing import cast

from ..core.errors import PestwatchError
from ..model.description import Model, is_engine_file
from .base import Engine, HostEngine

__all__ = ["ENGINES", "GPU_ENGINES", "Engine", "HostEngine", "open_cpu_engine", "open_engine"]

ENGINES = {
    # Fastest first: module, class, and the pip extra that installs its library.
    "tensorrt": (".gpu.tensorrt", "TensorRtEngine", "tensorrt"),
    "cuda": (".gpu.onnxruntime", "CudaEngine", "cuda"),
    "openvino": (".cpu.openvino", "OpenVinoEngine", "openvino"),
    "onnxruntime": (".cpu.onnxruntime", "OnnxRuntimeEngine", "onnxruntime"),
}

GPU_ENGINES = ("tensorrt", "cuda")

_log = logging.getLogger(__name__)


def open_engine(model: Model, name: str = "auto") -> Engine:
    """The engine of that name, or for `auto` the fastest that works. A named one never falls back."""
    if name != "auto":
        return _open_named(model, name)
    return _open_first(model, ENGINES)


def open_cpu_engine(model: Model) -> HostEngine:
    """The fastest CPU engine that works: the reference for the others."""
    return cast(HostEngine, _open_first(model, ("openvino", "onnxruntime")))


def _open_first(model: Model, names: Iterable[str]) -> Engine:
    reasons = []
    for candidate in names:
        try:
            return _open_named(model, candidate)
        except PestwatchError as error:
            _log.debug("%s", error)
            reasons.append(str(error))
    raise PestwatchError(f"no engine can run {model.path}: " + " | ".join(reasons))


def _open_named(model: Model, name: str) -> Engine:
    if name == "torch":
        raise PestwatchError(f"torch runs checkpoints, and {model.path} is none; choose another engine")
    if name not in ENGINES:
        raise PestwatchError(f"no engine named {name!r} runs ONNX files; choose auto, {', '.join(ENGINES)}")
    if is_engine_file(model.path) and name != "tensorrt":
        raise PestwatchError(f"{name} cannot run {model.path}; use --engine tensorrt, or give the ONNX file")
    module, class_name, extra = ENGINES[name]
    try:
        engine: Engine = getattr(import_module(module, __name__), class_name)(model)
    except ImportError as error:
        raise PestwatchError(
            f'the {name} engine cannot load ({error}); install it with: pip install ".[{extra}]"'
        ) from None
    return engine
