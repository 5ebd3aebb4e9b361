"""A GPU made of the CPU: the real kernels, behind the real interface.

Work on a stream happens only when the stream is waited for, and new memory is full of rubbish, so a missing
wait or a missing write shows. It cannot show races between warps, nor speed.
"""

import atexit
import ctypes
import shutil
import subprocess
import tempfile
import threading
import weakref
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from rtsp import program

from pestwatch.edge.engines.gpu.device import KERNEL_SOURCE, Device, Pinned, Resource
from pestwatch.edge.engines.gpu.job import KERNEL_DEFINES


def compile_library(source, library, *options):
    flags = ["-std=c++17", "-O2", "-ffp-contract=off", "-shared", "-fPIC", f"-I{KERNEL_SOURCE.parent}"]
    subprocess.run(
        [program("g++"), *flags, *KERNEL_DEFINES, *options, Path(__file__).with_name(source), "-o", library],
        check=True,
    )


@cache
def kernels():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    compile_library("emulated_kernels.cpp", f"{folder}/kernels.so")
    library = ctypes.CDLL(f"{folder}/kernels.so")
    library.launch.restype = ctypes.c_bool
    return library


def array_at(address, shape, kind):
    size = int(np.prod(shape)) * np.dtype(kind).itemsize
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), kind).reshape(shape)


class EmulatedDevice(Device):
    def __init__(self, name="Emulated GPU", shares_host_memory=False):
        super().__init__()
        self.name, self.capability, self.shares_host_memory = name, (8, 9), shares_host_memory
        self.allocations = self.graphs = self.replays = self.uploaded_bytes = 0
        self.live = weakref.WeakValueDictionary()
        self._thread = threading.local()
        self._queues, self._capturing = [], set()

    @contextmanager
    def activated(self):
        before, self._thread.active = getattr(self._thread, "active", False), True
        yield
        self._thread.active = before

    def allocate(self, size):
        assert self._thread.active and not self._capturing
        memory = np.full(size, 0xCD, np.uint8)
        self.allocations += 1
        self.live[memory.ctypes.data] = memory
        return Resource(memory.ctypes.data, memory)

    def allocate_pinned(self, size):
        memory = self.allocate(size)
        return Pinned(memory.handle, memory.owner)

    def create_stream(self):
        self._queues.append([])
        return Resource(len(self._queues) - 1)

    def enqueue(self, stream_handle, step):
        assert self._thread.active
        self._queues[stream_handle].append(step)

    def upload(self, target, source, stream):
        assert source.flags.c_contiguous and source.nbytes <= len(
            self.live.get(target.handle, source.tobytes())
        )
        self.uploaded_bytes += source.nbytes
        self.enqueue(stream.handle, lambda: ctypes.memmove(target.handle, source.ctypes.data, source.nbytes))

    def download(self, target, address, stream):
        self.enqueue(stream.handle, lambda: ctypes.memmove(target.ctypes.data, address, target.nbytes))

    def launch(self, kernel, grid, threads, jobs, stream):
        def run():
            assert kernels().launch(kernel.encode(), *grid, threads, ctypes.c_void_p(jobs.handle))

        self.enqueue(stream.handle, run)

    def synchronize(self, stream):
        assert self._thread.active and stream.handle not in self._capturing
        steps, self._queues[stream.handle] = self._queues[stream.handle], []
        for step in steps:
            step()

    def capture(self, work, stream):
        assert not self._queues[stream.handle]
        self._capturing.add(stream.handle)
        try:
            work()
        finally:
            self._capturing.remove(stream.handle)
            steps, self._queues[stream.handle] = self._queues[stream.handle], []
        self.graphs += 1

        def replay():
            self.replays += 1
            self._queues[stream.handle] += steps

        return replay

    def is_capturing(self, stream_handle):
        return stream_handle in self._capturing
