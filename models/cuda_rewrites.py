"""The same layers through quicker CUDA kernels, for small, channels-last pictures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class QuickerKernels(TorchFunctionMode):
    """Inside it, a network's calls are rewritten. That costs nothing once they are captured in a graph."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return _REWRITES.get(func, func)(*args, **(kwargs or {}))


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    """A matrix product adds its bias in the same kernel, which a convolution does not."""
    if weight.shape[2:] != (1, 1) or geometry != ((1, 1), (0, 0), (1, 1), 1):
        return F.conv2d(x, weight, bias, *geometry)
    return F.linear(x.permute(0, 2, 3, 1).contiguous(), weight.flatten(1), bias).permute(0, 3, 1, 2)


def _max_pool(x: Tensor, *window: Any, **options: Any) -> Tensor:
    """The channels-last kernel takes several times as long as the plain one and two copies."""
    pooled: Tensor = F.max_pool2d(x.contiguous(), *window, **options)
    return pooled.contiguous(memory_format=torch.channels_last)


_REWRITES: dict[Callable[..., Any], Callable[..., Any]] = {F.conv2d: _convolve, F.max_pool2d: _max_pool}
