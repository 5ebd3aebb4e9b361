"""The `torch` engine on a GPU: FP16, channels last, inside the shared pipeline and its CUDA graph."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..edge.core.arrays import Floats, Image, Size
from ..edge.engines.base import network_input
from ..edge.engines.drift import LIMITS
from ..edge.engines.gpu.binding import Binding, input_shape
from ..edge.engines.gpu.device import Resource, Work, open_device
from ..edge.engines.gpu.pipeline import PASSING_SHAPES, GpuEngine
from ..edge.engines.gpu.self_checks import CHECKED_SHAPE, check_drift
from ..edge.model.description import Model
from .architectures import deployed
from .cuda_rewrites import QuickerKernels
from .networks.head import head_of

_GPU = "cuda:0"  # the pipeline's device
# cuDNN plans each layer anew in every thread, for about a second a network, so one thread calls it for all.
_CALLER = ThreadPoolExecutor(1, "cudnn")


class TorchCudaEngine(GpuEngine):
    name = "torch (CUDA)"

    def __init__(self, model: Model, network: nn.Module) -> None:
        manifest = replace(model.manifest, precision="fp16")
        super().__init__(replace(model, manifest=manifest, input_type="float16"), open_device())
        self.network = deployed(network).to(_GPU, torch.float16)
        for weight in self.network.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        torch.cuda.synchronize(_GPU)  # the lanes' streams do not wait for the default one

    def bind(self, shape: Size, batch: int, stream: Resource, is_settled: bool) -> Binding:
        def check() -> None:
            drift = self.drift_from_cpu(_NetworkBinding(self, CHECKED_SHAPE, 1, stream, False), CHECKED_SHAPE)
            # The widest limits, since no export has shown that this network bears FP16 well.
            check_drift(drift, LIMITS["int8"], "the CPU")

        return _NetworkBinding(
            self, shape, batch, stream, is_settled or not self.may_use(PASSING_SHAPES, check)
        )

    @torch.no_grad()
    def reference_output(self, card: Image) -> Floats:
        on_cpu = copy.deepcopy(self.network).to("cpu", torch.float32)
        output: Tensor = on_cpu(torch.from_numpy(network_input(card, self.model)).float())
        return output[0].numpy()


class _NetworkBinding(Binding):
    def __init__(
        self, engine: TorchCudaEngine, shape: Size, batch: int, stream: Resource, with_cudnn: bool
    ) -> None:
        super().__init__(engine.device, stream)
        self._network, self._with_cudnn = engine.network, with_cudnn
        self._is_recording = False
        self._stream = torch.cuda.ExternalStream(stream.handle, _GPU)  # type: ignore[no-untyped-call,unused-ignore]
        cells = sum(shape[0] // stride * (shape[1] // stride) for stride in head_of(engine.network).strides)
        self.output_shape = batch, 4 + len(engine.model.manifest.classes), cells
        self.output_type = np.dtype(np.float32)
        with torch.cuda.stream(self._stream):
            self._images = torch.zeros(
                input_shape(engine.model, shape, batch), dtype=torch.float16, device=_GPU
            )
            self._output = torch.zeros(self.output_shape, dtype=torch.float32, device=_GPU)
        self.input, self.output = Resource(self._images.data_ptr()), Resource(self._output.data_ptr())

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

    def _on_stream(self, work: Work) -> None:
        def run() -> None:
            with self.device.activated(), torch.cuda.stream(self._stream):
                work()

        _CALLER.submit(run).result()

    @torch.no_grad()
    def _write_output(self) -> None:
        with QuickerKernels(), nullcontext() if self._with_cudnn else _without_cudnn():
            self._output.copy_(self._network(self._images.contiguous(memory_format=torch.channels_last)))


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """PyTorch's own kernels are slower, but take any shape and batch with no plan, and with no padding."""
    attention = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with torch.backends.cudnn.flags(enabled=False), sdpa_kernel(attention):  # type: ignore[no-untyped-call,unused-ignore]
        yield
