"""The attention blocks that the Cantaloupe paper tries in EMA's place. Each only weighs its input."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import Conv


def _excitation(width: int) -> nn.Module:
    narrow = width // 16
    return nn.Sequential(
        nn.Conv2d(width, narrow, 1, bias=False), nn.ReLU(), nn.Conv2d(narrow, width, 1, bias=False)
    )


class SqueezeExcitation(nn.Module):
    """SE (Hu et al.): a weight a channel, from all channels' means."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.excite = _excitation(inputs)

    def forward(self, x: Tensor) -> Tensor:
        weights: Tensor = self.excite(x.mean((2, 3), keepdim=True)).sigmoid()
        return x * weights


class EfficientChannelAttention(nn.Module):
    """ECA (Wang et al.): a weight a channel, from the means of its neighbours."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        kernel = int((math.log2(inputs) + 1) / 2) | 1
        self.mix = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        weights: Tensor = self.mix(x.mean((2, 3))[:, None]).sigmoid()
        return x * weights[:, 0, :, None, None]


class CoordinateAttention(nn.Module):
    """CA (Hou et al.): in each channel, a weight a row and a weight a column."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        narrow = max(inputs // 32, 8)
        self.squeeze = Conv(inputs, narrow)
        self.rows, self.columns = nn.Conv2d(narrow, inputs, 1), nn.Conv2d(narrow, inputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        height = x.shape[2]
        lines = self.squeeze(torch.cat([x.mean(3), x.mean(2)], 2)[..., None])
        rows: Tensor = self.rows(lines[:, :, :height]).sigmoid()
        columns: Tensor = self.columns(lines[:, :, height:]).sigmoid()
        return x * rows * columns.transpose(2, 3)


class CBAM(nn.Module):
    """Woo et al.: a weight a channel and then a weight a pixel, each from means and maxima."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.excite = _excitation(inputs)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        means, maxima = x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
        x = x * (self.excite(means) + self.excite(maxima)).sigmoid()
        weights: Tensor = self.spatial(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1))
        y: Tensor = x * weights.sigmoid()
        return y


class ShuffleAttention(nn.Module):
    """SA (Zhang and Yang): half of each group is weighed by channel and half by pixel; then they shuffle."""

    GROUPS = 8

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.width, self.half_group = inputs, inputs // self.GROUPS // 2
        # Flat, so that an optimiser does not take them for kernels.
        self.gain = nn.Parameter(torch.zeros(2 * self.half_group))
        self.bias = nn.Parameter(torch.ones(2 * self.half_group))

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        groups = x.reshape(-1, 2 * self.half_group, height, width)
        first, second = torch.split(groups, self.half_group, 1)
        gain, bias = (flat.reshape(2, -1, 1, 1) for flat in (self.gain, self.bias))
        by_channel = gain[0] * first.mean((2, 3), keepdim=True) + bias[0]
        by_pixel = gain[1] * F.group_norm(second, self.half_group) + bias[1]
        weighed = torch.cat([first * by_channel.sigmoid(), second * by_pixel.sigmoid()], 1)
        return weighed.reshape(-1, 2, self.width // 2, height, width).transpose(1, 2).reshape(x.shape)


class SimAM(nn.Module):
    """Parameter-free attention (Yang et al.): stresses pixels that stand out from their channel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        deviation = (x - x.mean((2, 3), keepdim=True)).square()
        return x * (deviation / (4 * (deviation.mean((2, 3), keepdim=True) + 1e-4)) + 0.5).sigmoid()


RIVALS: dict[str, type[nn.Module]] = {
    "se": SqueezeExcitation,
    "eca": EfficientChannelAttention,
    "ca": CoordinateAttention,
    "cbam": CBAM,
    "sa": ShuffleAttention,
    "simam": SimAM,
}
