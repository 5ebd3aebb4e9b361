"""A network as the pipeline sees it: an address to fill, a call, and an address to read."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ...core.arrays import Floats, Size
from ...model.description import Model
from .device import Device, Resource, Work


class Binding(ABC):
    """A network that is set up for one shape and batch on one stream."""

    input: Resource
    output: Resource
    output_shape: tuple[int, ...]
    """With the batch axis."""
    output_type: np.dtype[Any]

    def __init__(self, device: Device, stream: Resource) -> None:
        self.device = device
        self.stream = stream

    @abstractmethod
    def enqueue(self) -> None:
        """Put the network's work on the stream, and do not wait for it."""

    def capture(self, work: Work) -> Work | None:
        """`work`, which calls `enqueue`, as a CUDA graph. None if the network allows none."""
        return self.device.capture(work, self.stream)

    def read_output(self, slot: int = 0) -> Floats:
        """The raw output for one input of the batch."""
        output = np.empty(self.output_shape[1:], self.output_type)
        self.device.download(output, self.output.handle + slot * output.nbytes, self.stream)
        self.device.synchronize(self.stream)
        return output

    def zeros(self, shape: tuple[int, ...], kind: "str | np.dtype[Any]") -> Resource:
        size = math.prod(shape) * np.dtype(kind).itemsize
        memory, zeros = self.device.allocate(size), np.zeros(size, np.uint8)
        self.device.upload(memory, zeros, self.stream)
        self.device.synchronize(self.stream)
        return memory


def input_shape(model: Model, shape: Size, batch: int = 1) -> tuple[int, int, int, int]:
    batch, (width, height) = model.fixed_batch or batch, shape
    return (batch, height, width, 3) if model.takes_bytes else (batch, 3, height, width)
