"""Convolutional blocks of the YOLO family.

Attributes keep the names that Ultralytics checkpoints use (`cv1`, `m`, ...), so their weights load as they
are. A block that stands alone in a network takes its input and output widths first.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

# Makes a block that keeps its width, given that width.
Unit = Callable[[int], nn.Module]


def batch_norm(channels: int, affine: bool = True) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03, affine=affine)


class Conv(nn.Module):
    """Convolution, BatchNorm and activation; `activation=nn.Identity` leaves it linear."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        groups: int = 1,
        activation: Callable[[], nn.Module] = nn.SiLU,
        padded: bool = True,
    ) -> None:
        super().__init__()
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (rows // 2, columns // 2) if padded else (0, 0)
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
        self.bn: nn.Module = batch_norm(outputs)
        self.act = activation()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.act(self.bn(self.conv(x)))
        return y

    def fold(self) -> None:
        if isinstance(self.bn, nn.BatchNorm2d):
            self.conv, self.bn = fuse_conv_bn_eval(self.conv, self.bn), nn.Identity()


LinearConv = partial(Conv, activation=nn.Identity)
Down = partial(Conv, kernel=3, stride=2)


class Bottleneck(nn.Module):
    def __init__(self, width: int, squeeze: int = 1, residual: bool = True) -> None:
        super().__init__()
        self.cv1 = Conv(width, width // squeeze, 3)
        self.cv2 = Conv(width // squeeze, width, 3)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.cv2(self.cv1(x))
        return x + y if self.residual else y


HalfBottleneck = partial(Bottleneck, squeeze=2)


class C3k(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.cv1 = Conv(width, half)
        self.cv2 = Conv(width, half)
        self.cv3 = Conv(width, width)
        self.m = nn.Sequential(Bottleneck(half), Bottleneck(half))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.cv3(torch.cat([self.m(self.cv1(x)), self.cv2(x)], 1))
        return y


class Chain(nn.Module):
    """Project the input, pass it along a chain of units, and merge every stage.

    With `bypass`, a second projection skips the units: that is the CSP frame of C2f and C3k2. Without
    it, this is YOLO12's A2C2f.
    """

    def __init__(
        self, inputs: int, outputs: int, unit: Unit, repeats: int = 1, squeeze: int = 2, bypass: bool = True
    ) -> None:
        super().__init__()
        self.hidden = outputs // squeeze
        self.bypass = bypass
        self.cv1 = Conv(inputs, (1 + bypass) * self.hidden)
        self.cv2 = Conv((1 + bypass + repeats) * self.hidden, outputs)
        self.m = nn.ModuleList(unit(self.hidden) for _ in range(repeats))

    def forward(self, x: Tensor) -> Tensor:
        stages = [self.cv1(x)]
        y = stages[0][:, self.hidden :] if self.bypass else stages[0]
        for unit in self.m:
            y = unit(y)
            stages.append(y)
        merged: Tensor = self.cv2(torch.cat(stages, 1))
        return merged


CSP = Chain
A2 = partial(Chain, bypass=False)


class SPPF(nn.Module):
    """`linear` leaves out the first activation, as some Ultralytics 8.4 releases do."""

    def __init__(self, inputs: int, outputs: int, linear: bool = False) -> None:
        super().__init__()
        self.cv1 = Conv(inputs, inputs // 2, activation=nn.Identity if linear else nn.SiLU)
        self.cv2 = Conv(2 * inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.cv1(x)]
        for _ in range(3):
            maps.append(F.max_pool2d(maps[-1], 5, 1, 2))
        y: Tensor = self.cv2(torch.cat(maps, 1))
        return y


class Concat(nn.Module):
    def forward(self, *maps: Tensor) -> Tensor:
        return torch.cat(maps, 1)
