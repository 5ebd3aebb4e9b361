"""The device, on cuda-bindings' driver API and NVRTC."""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver, nvrtc
from numpy.typing import NDArray

from ...core.arrays import Size
from ...core.errors import PestwatchError, first_line
from ...core.machine import usable_cores
from ..remedies import bindings_remedy, driver_remedy
from .device import KERNEL_OPTIONS, KERNEL_SOURCE, KERNELS, Device, Pinned, Resource, Work

_FEW_CORES = 4  # a thread that waits for the GPU then sleeps; otherwise it spins, which ends sooner
_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": "check nvidia-smi and CUDA_VISIBLE_DEVICES",
    "CUDA_ERROR_NOT_SUPPORTED": "on a Jetson, add this user to the groups video and render",
    "CUDA_ERROR_OUT_OF_MEMORY": "close other programs on the GPU, or use a smaller --tile",
    "CUDA_ERROR_INVALID_IMAGE": "install the cuda-bindings and NVRTC of the driver's CUDA version",
}


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """The bindings return a status, and then the result."""
    status, *results = function(*arguments)
    if status.value:
        remedy = _REMEDIES.get(status.name, "run: pestwatch doctor")
        raise PestwatchError(f"{function.__name__} failed with {status.name}; {remedy}")
    return results[0] if results else None


def compile_kernels(capability: tuple[int, int]) -> bytes:
    """A cubin, which needs no GPU to make."""
    try:
        program = _call(nvrtc.nvrtcCreateProgram, KERNEL_SOURCE.read_bytes(), b"kernels.cu", 0, [], [])
    except RuntimeError as error:
        raise PestwatchError(f"NVRTC cannot load ({first_line(error)}); {bindings_remedy()}") from None
    options = [
        option.encode() for option in ("--gpu-architecture=sm_{}{}".format(*capability), *KERNEL_OPTIONS)
    ]
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0].value:
            log = bytearray(_call(nvrtc.nvrtcGetProgramLogSize, program))
            _call(nvrtc.nvrtcGetProgramLog, program, log)
            cause = log.decode().rstrip("\0").strip().partition("\n")[0]
            raise PestwatchError(
                f"the kernels do not compile ({cause}); install a CUDA version that knows this GPU"
            )
        cubin = bytearray(_call(nvrtc.nvrtcGetCUBINSize, program))
        _call(nvrtc.nvrtcGetCUBIN, program, cubin)
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


class BindingsDevice(Device):
    def __init__(self) -> None:
        super().__init__()
        runs, needed = _call(driver.cuDriverGetVersion) // 1000, driver.CUDA_VERSION // 1000
        if runs < needed:
            raise PestwatchError(
                f"the GPU libraries are for CUDA {needed}, and the driver runs only CUDA {runs}; "
                f"{driver_remedy(needed)}"
            )
        _call(driver.cuInit, 0)
        gpu = _call(driver.cuDeviceGet, 0)

        def attribute(name: str) -> int:
            kind = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_call(driver.cuDeviceGetAttribute, kind, gpu))

        self.name = _call(driver.cuDeviceGetName, 256, gpu).partition(b"\0")[0].decode()
        self.capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        self.shares_host_memory = bool(attribute("INTEGRATED"))
        if usable_cores() <= _FEW_CORES:
            driver.cuDevicePrimaryCtxSetFlags(gpu, driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC.value)
        self._context = _call(driver.cuDevicePrimaryCtxRetain, gpu)
        with self.activated():
            module = _call(driver.cuModuleLoadData, compile_kernels(self.capability))
            self._kernels = {
                name: _call(driver.cuModuleGetFunction, module, name.encode()) for name in KERNELS
            }

    @contextmanager
    def activated(self) -> Iterator[None]:
        _call(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def allocate(self, size: int) -> Resource:
        address = _call(driver.cuMemAlloc, size)
        return self._owning(address, driver.cuMemFree)

    def allocate_pinned(self, size: int) -> Pinned:
        host = _call(driver.cuMemHostAlloc, size, driver.CU_MEMHOSTALLOC_DEVICEMAP)
        memory = (ctypes.c_uint8 * size).from_address(int(host))
        memory.owner = self._owning(host, driver.cuMemFreeHost)  # type: ignore[attr-defined]  # any view keeps it
        return Pinned(
            int(_call(driver.cuMemHostGetDevicePointer, host, 0)), np.frombuffer(memoryview(memory), np.uint8)
        )

    def create_stream(self) -> Resource:
        stream = _call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        return Resource(int(stream), stream)

    def upload(self, target: Resource, source: NDArray[Any], stream: Resource) -> None:
        _call(driver.cuMemcpyHtoDAsync, target.owner, source.ctypes.data, source.nbytes, stream.owner)

    def download(self, target: NDArray[Any], address: int, stream: Resource) -> None:
        _call(driver.cuMemcpyDtoHAsync, target.ctypes.data, address, target.nbytes, stream.owner)

    def launch(self, kernel: str, grid: Size, threads: int, jobs: Resource, stream: Resource) -> None:
        function, arguments = self._kernels[kernel], ((jobs.handle,), (ctypes.c_void_p,))
        _call(driver.cuLaunchKernel, function, *grid, 1, threads, 1, 1, 0, stream.owner, arguments, 0)

    def synchronize(self, stream: Resource) -> None:
        _call(driver.cuStreamSynchronize, stream.owner)

    def capture(self, work: Work, stream: Resource) -> Work:
        # For this thread only: other lanes go on working meanwhile.
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _call(driver.cuStreamBeginCapture, stream.owner, mode)
        try:
            work()
        finally:
            recorded = self._owning(_call(driver.cuStreamEndCapture, stream.owner), driver.cuGraphDestroy)
        graph = self._owning(_call(driver.cuGraphInstantiate, recorded.owner, 0), driver.cuGraphExecDestroy)
        return lambda: _call(driver.cuGraphLaunch, graph.owner, stream.owner)

    def _owning(self, handle: Any, release: Callable[[Any], object]) -> Resource:
        def finalize() -> None:
            with self.activated():
                release(handle)

        resource = Resource(int(handle), handle)
        weakref.finalize(resource, finalize).atexit = False  # type: ignore[misc,unused-ignore]
        return resource
