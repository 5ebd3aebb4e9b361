"""Memory, streams and launches: all that the pipeline asks of a GPU."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...core.arrays import Size
from ...core.machine import has_nvidia_driver
from ..remedies import NotInstalledError, bindings_remedy
from .job import KERNEL_DEFINES

KERNEL_SOURCE = Path(__file__).with_name("kernels.cu")
KERNELS = ("cut_input", "propose_boxes", "list_suppressors", "suppress_boxes")
# A fused multiply-add would round otherwise than the CPU path.
KERNEL_OPTIONS = ("--fmad=false", *KERNEL_DEFINES)

Work = Callable[[], object]
"""A call that puts work on a stream."""


@dataclass(eq=False)
class Resource:
    """Device memory or a stream. It is released when the last reference to it goes."""

    handle: int
    """The memory's address, or the stream's handle."""
    owner: Any = None


@dataclass(eq=False)
class Pinned:
    """Page-locked host memory, which kernels can also reach at `handle`."""

    handle: int
    bytes: NDArray[Any]


class Device(ABC):
    """The first GPU, in its primary context, which TensorRT, ONNX Runtime and PyTorch share."""

    name: str
    capability: tuple[int, int]
    shares_host_memory: bool
    """As a Jetson does."""
    reads_in_place: bool | None = None
    """Whether kernels read a frame from pinned memory, and not from a copy. None until that is measured."""

    def __init__(self) -> None:
        self._spare_streams: list[Resource] = []

    @abstractmethod
    def activated(self) -> AbstractContextManager[object]:
        """Every other call is made inside this block. Any thread may enter it."""

    @abstractmethod
    def allocate(self, size: int) -> Resource: ...

    @abstractmethod
    def allocate_pinned(self, size: int) -> Pinned: ...

    @abstractmethod
    def create_stream(self) -> Resource: ...

    def new_stream(self) -> Resource:
        """Streams are reused and never destroyed, since PyTorch and ONNX Runtime remember their handles."""
        kept = self._spare_streams.pop() if self._spare_streams else self.create_stream()
        stream = Resource(kept.handle, kept.owner)
        weakref.finalize(stream, self._spare_streams.append, kept)
        return stream

    @abstractmethod
    def upload(self, target: Resource, source: NDArray[Any], stream: Resource) -> None: ...

    @abstractmethod
    def download(self, target: NDArray[Any], address: int, stream: Resource) -> None: ...

    @abstractmethod
    def launch(self, kernel: str, grid: Size, threads: int, jobs: Resource, stream: Resource) -> None:
        """The grid has a row of blocks for each job."""

    @abstractmethod
    def synchronize(self, stream: Resource) -> None: ...

    def capture(self, work: Work, stream: Resource) -> Work | None:
        """A call that does the same as `work` by one CUDA graph. None where the library has none."""
        return None


def require_driver() -> None:
    """Fails within a millisecond where there is no GPU, before any large library is imported."""
    if not has_nvidia_driver():
        raise NotInstalledError(
            "there is no NVIDIA driver; install one (a container needs --runtime nvidia), or use the CPU"
        )


@cache
def open_device() -> Device:
    require_driver()
    for module, class_name in ((".cuda_bindings", "BindingsDevice"), (".pycuda", "PyCudaDevice")):
        try:
            device_class = getattr(import_module(module, __package__), class_name)
        except ImportError:
            continue
        device: Device = device_class()
        return device
    raise NotInstalledError(f"the GPU pipeline needs cuda-bindings or pycuda; {bindings_remedy()}")
