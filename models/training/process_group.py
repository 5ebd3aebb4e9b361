"""The device that this process trains on, and its place among those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as distributed

from ...edge.core.errors import PestwatchError

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """The main process alone validates, prints and touches the run's folder."""
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """The main process's value, in every process."""
        shared = [value]
        if self.size > 1:
            distributed.broadcast_object_list(shared)
        return shared[0]

    def half_precision(self) -> torch.dtype | None:
        """The 16-bit type that this device computes faster than float32, if any."""
        if self.device.type == "cuda":
            return torch.bfloat16 if torch.cuda.get_device_capability(self.device)[0] >= 8 else torch.float16
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextmanager
def join_group(device_name: str = "auto") -> Iterator[ProcessGroup]:
    """`device_name` is auto, cpu or cuda."""
    if device_name == "cuda" and not torch.cuda.is_available():
        raise PestwatchError("PyTorch sees no CUDA device; check the driver, or train with --device cpu")
    device = torch.device("cpu")
    if device_name != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(device)
        return
    # The others wait while the main process validates.
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=3))
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
