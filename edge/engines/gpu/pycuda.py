"""The device, on pycuda. It has no CUDA graphs, and compiles with nvcc, which building it needed anyway."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycuda import compiler, driver

from ...core.arrays import Size
from ...core.errors import PestwatchError, first_line
from .device import KERNEL_OPTIONS, KERNEL_SOURCE, KERNELS, Device, Pinned, Resource

_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING, which pycuda does not name


class PyCudaDevice(Device):
    def __init__(self) -> None:
        super().__init__()
        with _as_expected_failure():
            driver.init()
            gpu = driver.Device(0)
            self.name = gpu.name()
            self.capability = gpu.compute_capability()
            self.shares_host_memory = bool(gpu.get_attribute(driver.device_attribute.INTEGRATED))
            self._context = gpu.retain_primary_context()
        with self.activated():
            module = compiler.SourceModule(
                KERNEL_SOURCE.read_text(), options=list(KERNEL_OPTIONS), no_extern_c=True, cache_dir=False
            )
            self._kernels = {name: module.get_function(name).prepare("P") for name in KERNELS}

    @contextmanager
    def activated(self) -> Iterator[None]:
        with _as_expected_failure():
            self._context.push()
            try:
                yield
            finally:
                driver.Context.pop()

    def allocate(self, size: int) -> Resource:
        memory = driver.mem_alloc(size)
        return Resource(int(memory), memory)

    def allocate_pinned(self, size: int) -> Pinned:
        array = driver.pagelocked_empty(size, np.uint8, mem_flags=driver.host_alloc_flags.DEVICEMAP)
        return Pinned(int(array.base.get_device_pointer()), array)

    def create_stream(self) -> Resource:
        stream = driver.Stream(_NON_BLOCKING)
        return Resource(stream.handle, stream)

    def upload(self, target: Resource, source: NDArray[Any], stream: Resource) -> None:
        driver.memcpy_htod_async(target.handle, source, stream.owner)

    def download(self, target: NDArray[Any], address: int, stream: Resource) -> None:
        driver.memcpy_dtoh_async(target, address, stream.owner)

    def launch(self, kernel: str, grid: Size, threads: int, jobs: Resource, stream: Resource) -> None:
        self._kernels[kernel].prepared_async_call(grid, (threads, 1, 1), stream.owner, jobs.handle)

    def synchronize(self, stream: Resource) -> None:
        stream.owner.synchronize()


@contextmanager
def _as_expected_failure() -> Iterator[None]:
    try:
        yield
    except driver.Error as error:
        raise PestwatchError(f"pycuda failed ({first_line(error)}); run: pestwatch doctor") from None
