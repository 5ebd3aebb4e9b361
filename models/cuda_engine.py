"""The `torch` engine on a GPU: FP16, channels last, inside the shared pipeline and its CUDA graph."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..edge.core.arrays import Size
from ..edge.engines.gpu.binding import Binding, input_shape
from ..edge.engines.gpu.device import Resource, Work, open_device
from ..edge.engines.gpu.pipeline import GpuEngine
from ..edge.model.description import Model
from .architectures import deployed
from .cuda_rewrites import QuickerKernels

_GPU = "cuda:0"  # the pipeline's device
# cuDNN plans each layer anew in every thread, for about a second a network, so one thread calls it for all.
_CALLER = ThreadPoolExecutor(1, "cudnn")

T = TypeVar("T")


class TorchCudaEngine(GpuEngine):
    name = "torch (CUDA)"

    def __init__(self, model: Model, network: nn.Module) -> None:
        super().__init__(replace(model, input_type="float16"), open_device())
        self.network = deployed(network).to(_GPU, torch.float16)
        for weight in self.network.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        torch.cuda.synchronize(_GPU)  # the lanes' streams do not wait for the default one

    def bind(self, shape: Size, stream: Resource) -> Binding:
        return _NetworkBinding(self, shape, stream)


class _NetworkBinding(Binding):
    def __init__(self, engine: TorchCudaEngine, shape: Size, stream: Resource) -> None:
        super().__init__(engine.device, stream)
        self._network = engine.network
        self._is_recording = False
        self._stream = torch.cuda.ExternalStream(stream.handle, _GPU)  # type: ignore[no-untyped-call,unused-ignore]
        dimensions = input_shape(engine.model, shape)
        self._images = self._on_stream(lambda: torch.zeros(dimensions, dtype=torch.float16, device=_GPU))
        self._output = self._on_stream(lambda: self._forward().contiguous())
        self.device.synchronize(stream)
        self.input, self.output = Resource(self._images.data_ptr()), Resource(self._output.data_ptr())
        self.output_shape, self.output_type = tuple(self._output.shape), np.dtype(np.float32)

    def enqueue(self) -> None:
        if self._is_recording:  # `capture` has brought this call to the stream already
            self._write_output()
        else:
            self._on_stream(self._write_output)

    def capture(self, work: Work) -> Work:
        # Through PyTorch, which then keeps the network's intermediate maps where the graph expects them.
        cuda_graph = torch.cuda.CUDAGraph()

        def record() -> None:
            with torch.cuda.graph(cuda_graph, stream=self._stream, capture_error_mode="thread_local"):
                self._is_recording = True
                try:
                    work()
                finally:
                    self._is_recording = False

        self._on_stream(record)

        def replay() -> None:
            with torch.cuda.stream(self._stream):
                cuda_graph.replay()

        return replay

    def _on_stream(self, work: Callable[[], T]) -> T:
        def run() -> T:
            with self.device.activated(), torch.cuda.stream(self._stream):
                return work()

        return _CALLER.submit(run).result()

    def _write_output(self) -> None:
        self._output.copy_(self._forward())

    @torch.no_grad()
    def _forward(self) -> Tensor:
        with QuickerKernels():
            output: Tensor = self._network(self._images.contiguous(memory_format=torch.channels_last))
        return output
