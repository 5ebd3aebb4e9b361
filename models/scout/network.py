"""scout: plain 3 x 3 convolutions and ReLU, which every engine runs at its best and INT8 barely harms.

It has no attention and no pooling over the picture, so a region gives the same boxes as the whole frame.
"""

from functools import partial

import torch
from torch import Tensor, nn

from ..networks.blocks import Conv
from ..networks.head import DirectHead
from ..networks.layer_list import LayerList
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


class Merge(nn.Module):
    def __init__(self, _width: int) -> None:
        super().__init__()

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return coarse + fine


def scout(classes: int, *, stride4_head: bool = False, wmconv: bool = False) -> LayerList:
    net = LayerList()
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
    width = 32 if classes <= 16 else 64
    head = DirectHead(
        [Plain(net.widths[n], width) for n in levels], [net.strides[n] for n in levels], classes
    )
    return net.end_with(head, levels)
