"""scout: plain 3 x 3 convolutions and ReLU, which every engine runs at its best and INT8 barely harms.

It has no attention and no pooling over the picture, so a region gives the same boxes as the whole frame.
"""

from functools import partial

import torch
from torch import Tensor, nn

from ..networks.blocks import Conv
from ..networks.graph import Graph
from ..networks.head import Head, class_prior
from ..networks.wsd import WMConv

Plain = partial(Conv, kernel=3, activation=nn.ReLU)
Point = partial(Conv, kernel=1, activation=nn.ReLU)


class Shortcut(nn.Module):
    """ReLU(x + convolution of x). The shortcut eases training, and then folds into the kernel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = Conv(inputs, outputs, 3, activation=nn.Identity)
        self.folded = False

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.branch(x)
        return (y if self.folded else y + x).relu()

    def fold(self) -> None:
        if not self.folded:
            weight = self.branch.conv.weight.data
            weight[:, :, 1, 1] += torch.eye(len(weight), device=weight.device)
            self.folded = True


class NarrowHead(Head):
    """One convolution a level, shared by boxes and classes, and four distances in place of 64 bins."""

    def __init__(self, widths: list[int], strides: list[int], classes: int) -> None:
        super().__init__(strides)
        width = 32 if classes <= 16 else 64
        self.shared = nn.ModuleList(Plain(inputs, width) for inputs in widths)
        self.sides = nn.ModuleList(_output(width, 4, 1.0) for _ in strides)
        self.logits = nn.ModuleList(_output(width, classes, class_prior(classes, s)) for s in strides)

    def towers(self, level: int, features: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.shared[level](features)
        return self.sides[level](shared), self.logits[level](shared)


class Merge(nn.Module):
    def __init__(self, _width: int) -> None:
        super().__init__()

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return coarse + fine


def scout(classes: int, *, stride4_head: bool = False, wmconv: bool = False) -> Graph:
    net = Graph()
    halve = WMConv if wmconv else partial(Plain, stride=2)
    net.down(partial(Plain, stride=2), 16)
    stages = [net.down(halve, 32)]
    for width, depth in ((48, 2), (64, 3), (64, 2)):  # strides 8, 16 and 32
        net.down(halve, width)
        stages.append([net.add(Shortcut, width) for _ in range(depth)][-1])

    levels = [stages.pop()]
    for finer in reversed(stages if stride4_head else stages[1:]):
        net.add(Point, net.widths[finer])
        levels.insert(0, net.fuse(Merge, net.up(), finer))
    head = NarrowHead([net.widths[n] for n in levels], [net.strides[n] for n in levels], classes)
    return net.end_with(head, levels)


def _output(inputs: int, outputs: int, bias: float) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 1)
    nn.init.normal_(conv.weight, std=0.01)
    conv.bias = nn.Parameter(torch.full((outputs,), bias))
    return conv
