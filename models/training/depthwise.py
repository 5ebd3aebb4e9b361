"""Depthwise convolutions' gradients, in shapes for which oneDNN has fast x86 kernels.

It has none for the input's gradient under a stride, nor for the gradient of a kernel wider than 3. Its
plain loops for those took a third of ranger's step.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_input, conv2d_weight

WIDEST_FAST_KERNEL = 3
_input_gradient: Callable[..., Tensor] = conv2d_input
_kernel_gradient: Callable[..., Tensor] = conv2d_weight


def speed_up_depthwise(network: nn.Module) -> None:
    """For a network that trains on the CPU. Its weights and results stay as they are."""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return
    for conv in network.modules():
        if type(conv) is nn.Conv2d and _is_slow(conv):
            conv.forward = partial(_convolve, conv)  # type: ignore[method-assign]


def _is_slow(conv: nn.Conv2d) -> bool:
    side, stride = conv.kernel_size[0], conv.stride[0]
    plain = ((side, side), (stride, stride), (side // 2, side // 2), (1, 1), "zeros")
    return (
        1 < conv.groups == conv.in_channels == conv.out_channels
        and (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.padding_mode) == plain
        and side % 2 == 1
        and (side > WIDEST_FAST_KERNEL or stride > 1)
    )


def _convolve(conv: nn.Conv2d, x: Tensor) -> Tensor:
    y: Tensor = _Depthwise.apply(x, conv.weight, conv.stride[0])
    return y if conv.bias is None else y + conv.bias.to(y.dtype)[:, None, None]


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, stride: int) -> Tensor:
        y = F.conv2d(x, kernel, None, stride, kernel.shape[3] // 2, groups=len(kernel))
        ctx.save_for_backward(x.to(y.dtype), kernel.to(y.dtype))  # as autocast has chosen
        ctx.stride = stride
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, kernel), stride = ctx.saved_tensors, ctx.stride
        channels, _, side, _ = kernel.shape
        unstrided = gradient
        if stride > 1:
            unstrided = torch.zeros_like(x)
            unstrided[..., ::stride, ::stride] = gradient
        of_input = _input_gradient(x.shape, kernel, unstrided, padding=side // 2, groups=channels)

        padded = F.pad(x, [side // 2] * 4)
        rows, columns = (stride * (length - 1) for length in gradient.shape[2:])
        strips = []
        for left in range(0, side, WIDEST_FAST_KERNEL):
            width = min(WIDEST_FAST_KERNEL, side - left)
            seen = padded[..., : rows + side, left : left + columns + width]
            shape = channels, 1, side, width
            strips.append(_kernel_gradient(seen, shape, gradient, stride, groups=channels))
        return of_input, torch.cat(strips, 3), None
