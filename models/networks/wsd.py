"""WSD-YOLO, the maize pest detector of doi:10.1371/journal.pone.0357034, on YOLO11n."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import attend
from .baselines import WIDTHS, pyramid_neck, yolo11_backbone
from .blocks import CSP, SPPF, C3k, Conv, Down, HalfBottleneck, LinearConv
from .layer_list import LayerList


def wsd(
    classes: int,
    *,
    wmconv: bool = True,
    shlt: bool = True,
    dawa: bool = True,
    position_in_tokens: bool = True,
) -> LayerList:
    """With the first three switches off this is YOLO11n."""
    down = WMConv if wmconv else Down
    context = partial(SHLT, position_in_tokens=position_in_tokens) if shlt else SPPF
    net = LayerList()
    backbone = yolo11_backbone(net, WIDTHS["n"], HalfBottleneck, down, context=context)
    block, last_block = partial(CSP, unit=HalfBottleneck), partial(CSP, unit=C3k)
    # DAWA blends maps of equal width, so the stride-8 output widens to the backbone's 128.
    levels = pyramid_neck(net, backbone, (64, 128, 256), block, last_block, down, 128 if dawa else 64)
    if dawa:
        levels = [net.fuse(DAWA, early, late) for early, late in zip(backbone, levels, strict=True)]
    return net.detect(levels, classes)


class WMConv(nn.Module):
    """The pinwheel convolution (Yang et al.) at stride 2: two thin kernels, each used in two directions."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.horizontal = Conv(inputs, outputs // 4, (1, 3), 2, padded=False)
        self.vertical = Conv(inputs, outputs // 4, (3, 1), 2, padded=False)
        self.merge = Conv(outputs, outputs, 2, padded=False)

    def forward(self, x: Tensor) -> Tensor:
        blades = [
            self.horizontal(F.pad(x, (3, 0, 1, 0))),
            self.horizontal(F.pad(x, (0, 3, 0, 1))),
            self.vertical(F.pad(x, (0, 1, 3, 0))),
            self.vertical(F.pad(x, (1, 0, 0, 3))),
        ]
        y: Tensor = self.merge(torch.cat(blades, 1))
        return y


class SHLT(nn.Module):
    """One post-norm transformer layer over every pixel of the coarsest map.

    Without `position_in_tokens`, the position code reaches only queries and keys, as in RT-DETR.
    """

    HEADS = 8

    def __init__(self, inputs: int, outputs: int, position_in_tokens: bool) -> None:
        super().__init__()
        self.width, self.position_in_tokens = inputs, position_in_tokens
        self.projections = nn.ModuleDict(
            {name: nn.Linear(inputs, inputs) for name in ("query", "key", "value", "output")}
        )
        self.mlp = nn.Sequential(nn.Linear(inputs, 4 * inputs), nn.GELU(), nn.Linear(4 * inputs, inputs))
        self.attention_norm, self.mlp_norm = nn.LayerNorm(inputs), nn.LayerNorm(inputs)
        for name in ("query", "key", "value"):
            nn.init.xavier_uniform_(self.projections[name].get_parameter("weight"), gain=0.5**0.5)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        pixels = x.permute(0, 2, 3, 1)
        placed = pixels + self._position_code(x).to(x.dtype)
        pixels = placed if self.position_in_tokens else pixels
        query, key, value = (
            self.projections[name](source)
            .reshape(batch, -1, self.HEADS, self.width // self.HEADS)
            .transpose(1, 2)
            for name, source in (("query", placed), ("key", placed), ("value", pixels))
        )
        attended = attend(query, key, value).transpose(1, 2).reshape(batch, height, width, self.width)
        pixels = self.attention_norm(pixels + self.projections["output"](attended))
        y: Tensor = self.mlp_norm(pixels + self.mlp(pixels))
        return y.permute(0, 3, 1, 2)

    def _position_code(self, x: Tensor) -> Tensor:
        """(height, width, channels): sines and cosines of the row, then of the column."""
        height, width = x.shape[2:]
        quarter = self.width // 4
        frequencies = 10000 ** (torch.arange(quarter, device=x.device) / -quarter)
        rows = torch.arange(height, device=x.device).float()[:, None, None] * frequencies
        columns = torch.arange(width, device=x.device).float()[:, None] * frequencies
        waves = rows.sin(), rows.cos(), columns.sin(), columns.cos()
        return torch.cat([wave.expand(height, width, quarter) for wave in waves], 2)


class DAWA(nn.Module):
    """Blends a backbone map with the neck's map of the same stride, pixel by pixel and channel by channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.recalibrate = nn.Sequential(Conv(2 * width, width // 2), LinearConv(width // 2, 2 * width))
        self.merge = Conv(2 * width, width)
        self.spatial = nn.Sequential(Conv(width, width // 4), LinearConv(width // 4, width))
        self.channel = nn.Sequential(Conv(width, width // 4), Conv(width // 4, width))

    def forward(self, backbone: Tensor, neck: Tensor) -> Tensor:
        both = torch.cat([backbone, neck], 1)
        summary = (both + F.max_pool2d(both, 3, 1, 1)).mean((2, 3), keepdim=True)
        both = both * (1 + self.recalibrate(summary).sigmoid())
        backbone, neck = torch.split(both, self.width, 1)
        merged = self.merge(both)
        share: Tensor = (self.spatial(merged) * self.channel(merged.mean((2, 3), keepdim=True))).sigmoid()
        return neck + share * (backbone - neck)
