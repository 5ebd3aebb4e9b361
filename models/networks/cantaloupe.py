"""The detector of "Multi-Strategy Improved Cantaloupe Pest Detection Algorithm", on turbo YOLOv12n."""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from ...edge.core.errors import PestwatchError
from .baselines import WIDTHS, area_attention, yolo12_trunk
from .blocks import A2, CSP, C3k, Conv, Down, HalfBottleneck, Unit, batch_norm
from .compared_attention import RIVALS
from .layer_list import LayerList


def cantaloupe(
    classes: int,
    *,
    ema: bool = True,
    fusion: bool = True,
    c3k2_b: bool = True,
    attention: str = "ema",
    simam: bool = False,
) -> LayerList:
    """With the first three switches off this is turbo YOLOv12n.

    `attention` puts another block in EMA's place. `simam` is how older checkpoints say `attention: simam`.
    """
    blocks = {"ema": EMA if ema else nn.Identity, **RIVALS}
    if attention not in blocks:
        raise PestwatchError(f"there is no attention '{attention}'; use one of {', '.join(blocks)}")
    block = blocks["simam" if simam else attention]
    unit: Unit = ARBlock if c3k2_b else HalfBottleneck
    net = LayerList()
    yolo12_trunk(net, WIDTHS["n"], (unit, unit), turbo=True)  # 0-7
    net.add(block, 256)  # 8
    net.add(area_attention(1, turbo=True), 256)
    net.add(block, 256)  # 10
    net.up()  # 11
    net.cat(6)
    net.add(A2, 128, C3k)  # 13
    net.up()  # 14
    net.cat(4)
    net.add(A2, 64, C3k)  # 16
    net.down(Down, 64)  # 17
    net.cat(11 if fusion else 13)
    net.add(A2, 128, C3k)  # 19
    net.down(Down, 128)  # 20
    net.cat(8 if fusion else 10)
    net.add(CSP, 256, ARBlock if c3k2_b else C3k)  # 22
    return net.detect([14, 17, 20] if fusion else [16, 19, 22], classes)


class EMA(nn.Module):
    """Efficient multi-scale attention (Ouyang et al.), over groups of channels that share weights."""

    GROUPS = 8

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.group_width = inputs // self.GROUPS
        self.axis_gate = nn.Conv2d(self.group_width, self.group_width, 1)
        self.local = nn.Conv2d(self.group_width, self.group_width, 3, padding=1)
        self.norm = nn.GroupNorm(self.group_width, self.group_width)

    def forward(self, x: Tensor) -> Tensor:
        z = x.reshape(-1, self.group_width, x.shape[2], x.shape[3])
        rows = self.axis_gate(z.mean(3, keepdim=True)).sigmoid()
        columns = self.axis_gate(z.mean(2, keepdim=True)).sigmoid()
        gated, local = self.norm(z * rows * columns), self.local(z)
        # Each channel of `gated` is normalised alone, so its spatial mean is the norm's bias.
        mixed = self.norm.bias.softmax(0)[:, None, None] * local
        mixed = mixed + local.mean((2, 3), keepdim=True).softmax(1) * gated
        y: Tensor = z * mixed.sum(1, keepdim=True).sigmoid()
        return y.reshape(x.shape)


class ARBlock(nn.Module):
    """Depthwise convolutions at three dilations, weighed by channel attention and gated into the input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.separable = nn.Sequential(_depthwise(width, 1), Conv(width, width))
        self.branches = nn.ModuleList(_depthwise(width, dilation) for dilation in (1, 3, 5))
        self.bn: nn.Module = batch_norm(3 * width)
        self.eca = nn.Conv1d(1, 1, 3, padding=1, bias=False)
        self.reduce = nn.Conv2d(3 * width, width, 1, bias=False)
        self.gate = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        u = self.separable(x)
        # On a CPU, PyTorch 2.14 gets the bfloat16 weight gradient of a dilated depthwise convolution wrong.
        with torch.autocast("cpu", enabled=False):
            u = u.to(self.reduce.weight.dtype)
            t = torch.cat([branch(u) for branch in self.branches], 1)
        t = self.bn(t.to(x.dtype))
        weights = self.eca(t.mean((2, 3))[:, None]).sigmoid()
        y: Tensor = x + self.gate(x).sigmoid() * (self.reduce(t * weights[:, 0, :, None, None]) - x)
        return y

    def fold(self) -> None:
        if not isinstance(self.bn, nn.BatchNorm2d):
            return
        state = self.bn.state_dict()
        thirds = [state[name].chunk(3) for name in ("running_mean", "running_var", "weight", "bias")]
        for branch, mean, variance, scale, shift in zip(self.branches, *thirds, strict=True):
            branch.weight, branch.bias = fuse_conv_bn_weights(
                branch.weight, None, mean, variance, self.bn.eps, scale, shift
            )
        self.bn = nn.Identity()


def _depthwise(width: int, dilation: int) -> nn.Conv2d:
    return nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, groups=width, bias=False)
