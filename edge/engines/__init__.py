"""The list of engines. Importing it loads no library, so the command line and the settings can read it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .base import Engine, HostEngine
    from .opening import open_cpu_engine, open_engine

__all__ = ["ENGINES", "ENGINE_NAMES", "GPU_ENGINES", "Engine", "HostEngine", "open_cpu_engine", "open_engine"]


class Listing(NamedTuple):
    module: str
    class_name: str
    on_gpu: bool


ENGINES = {
    "tensorrt": Listing(".gpu.tensorrt", "TensorRtEngine", on_gpu=True),
    "cuda": Listing(".gpu.onnxruntime", "CudaEngine", on_gpu=True),
    "openvino": Listing(".cpu.openvino", "OpenVinoEngine", on_gpu=False),
    "onnxruntime": Listing(".cpu.onnxruntime", "OnnxRuntimeEngine", on_gpu=False),
}
"""Fastest first. Each name is also that of the pip extra that installs its library."""

ENGINE_NAMES = ("auto", *ENGINES)
GPU_ENGINES = tuple(name for name, listing in ENGINES.items() if listing.on_gpu)

_HOMES = {"Engine": ".base", "HostEngine": ".base", "open_cpu_engine": ".opening", "open_engine": ".opening"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
