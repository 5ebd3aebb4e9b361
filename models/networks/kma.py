"""YOLOv12-KMA, of "Enhanced Lightweight Architecture for Real-Time Detection of Agricultural Pests and
Diseases", on YOLO12n."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...edge.core.errors import PestwatchError
from .attention import attend
from .baselines import WIDTHS, area_attention, yolo12_trunk
from .blocks import A2, CSP, C3k, Conv, Down, HalfBottleneck, LinearConv, Unit, batch_norm
from .layer_list import LayerList

MOST_ROUTES = 64  # an export keeps the k that it was traced with, so its example needs as many regions


def kma(
    classes: int,
    *,
    c3k2_ema: bool = True,
    kan: bool = True,
    dysample: bool = True,
    stride4_head: bool = True,
    top_k: int = 16,
    heads: int = 2,
    separable: bool = True,
) -> LayerList:
    """With the first four switches off this is YOLO12n. The others shape `RoutedBlock`."""
    if not 1 <= top_k <= MOST_ROUTES or heads not in (1, 2, 4, 8, 16):
        raise PestwatchError(f"give kma a top_k of 1 to {MOST_ROUTES}, and 1, 2, 4, 8 or 16 heads")
    unit: Unit = KANUnit if kan else C3k
    down = partial(GSConv, kernel=3, stride=2) if kan else Down
    up = DySample if dysample else None
    net = LayerList()
    routed = partial(RoutedBlock, top_k=top_k, heads=heads, separable=separable)
    first_unit: Unit = routed if c3k2_ema else HalfBottleneck
    c2, c3, c4 = yolo12_trunk(net, WIDTHS["n"], (first_unit, HalfBottleneck), turbo=False)
    c5 = net.add(area_attention(1, turbo=False), 256)
    net.up(up)
    net.cat(c4)
    middle = net.add(A2, 128, unit)
    net.up(up)
    net.cat(c3)
    levels = [net.add(A2, 64, unit)]
    if stride4_head:
        net.up(up)
        net.cat(c2)
        p2 = net.add(A2, 32, unit)
        net.down(down, 32)
        net.cat(levels[0])
        levels = [p2, net.add(A2, 64, unit)]
    net.down(down, 64)
    net.cat(middle)
    levels.append(net.add(A2, 128, unit))
    net.down(down, 128)
    net.cat(c5)
    levels.append(net.add(CSP, 256, C3k))
    return net.detect(levels, classes)


class RoutedAttention(nn.Module):
    """BiFormer's bi-level routing: a region's pixels attend to the `top_k` regions most like it.

    Takes and returns (batch, height, width, channels).
    """

    SIDE = 4

    def __init__(self, width: int, top_k: int, heads: int) -> None:
        super().__init__()
        self.width, self.top_k, self.heads = width, top_k, heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.key.get_parameter("bias").requires_grad_(False)  # it shifts all of a query's scores alike
        self.local = nn.Conv2d(width, width, 5, padding=2, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        batch, height, width, _ = x.shape
        side, columns = self.SIDE, width // self.SIDE
        count = (height // side) * columns
        regions = x.reshape(-1, side, columns, side, self.width).transpose(1, 2)
        regions = regions.reshape(-1, side * side, self.width)
        # Keys and values are linear in the pixels. With the key's weights moved to the query, and the
        # value's applied after attending, only the pixels need gathering: half of the memory traffic.
        # Each head then has queries of the full width, which follow one another as rows.
        query = self.query(regions) @ (self._by_head(self.key) * self.heads**0.5)
        query = query.reshape(-1, side * side * self.heads, self.width)

        mean_query, mean_pixel = (t.detach().mean(1).reshape(batch, -1, self.width) for t in (query, regions))
        routes = min(self.top_k, int(count))
        chosen = (mean_query @ mean_pixel.transpose(1, 2)).topk(routes).indices
        chosen = chosen + torch.arange(batch, device=x.device)[:, None, None] * count
        routed = regions.flatten(1).index_select(0, chosen.flatten())
        routed = routed.reshape(-1, 1, routes * side * side, self.width)

        attended = attend(query[:, None], routed, routed).reshape(
            -1, columns, side, side, self.heads * self.width
        )
        attended = F.linear(attended, self._by_head(self.value), self.value.bias)
        local = self.local(self.value(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        y: Tensor = self.output(attended.transpose(1, 2).reshape(x.shape) + local)
        return y

    def _by_head(self, layer: nn.Linear) -> Tensor:
        """Its weights as a block-diagonal matrix, (width, heads * width), with a block a head."""
        blocks = layer.weight.chunk(self.heads)
        after = (self.heads - 1) * self.width
        return torch.cat([F.pad(b, (n * self.width, after - n * self.width)) for n, b in enumerate(blocks)])


class RoutedBlock(nn.Module):
    """The unit of the paper's C3K2-EMA."""

    def __init__(self, width: int, top_k: int, heads: int, separable: bool) -> None:
        super().__init__()
        self.position = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.pointwise = nn.Conv2d(width, width, 1, bias=False) if separable else nn.Identity()
        self.attention = nn.Sequential(nn.LayerNorm(width, eps=1e-6), RoutedAttention(width, top_k, heads))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6), nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        pixels = (x + self.pointwise(self.position(x))).permute(0, 2, 3, 1)
        pixels = pixels + self.attention(pixels)
        y: Tensor = pixels + self.mlp(pixels)
        return y.permute(0, 3, 1, 2)


class GSConv(nn.Module):
    """Half of the outputs from a convolution, interleaved with a depthwise convolution of that half."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.dense = Conv(inputs, outputs // 2, kernel, stride)
        self.depthwise = Conv(outputs // 2, outputs // 2, 5, groups=outputs // 2)

    def forward(self, x: Tensor) -> Tensor:
        half: Tensor = self.dense(x)
        return torch.stack([half, self.depthwise(half)], 2).flatten(1, 2)


class KAN(nn.Module):
    """A learned function of each channel, summed: SiLU plus eight cubic B-splines on a fixed grid."""

    SPLINES = 8

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = batch_norm(width, affine=False)
        self.mix = LinearConv((1 + self.SPLINES) * width, width)

    def forward(self, x: Tensor) -> Tensor:
        z = self.norm(x)
        y: Tensor = self.mix(torch.cat([F.silu(z), *splines(z)], 1))
        return y


def splines(z: Tensor) -> list[Tensor]:
    """The cubic B-splines of five intervals on [-1, 1]. One at a time, each stays in the CPU's cache."""
    unit = 6 ** (-1 / 3)  # measured in this unit, the cubes need no division by six
    position = 2.5 * unit * z
    bumps = []
    for number in range(KAN.SPLINES):
        outer = F.relu(2 * unit - (position - (number - 3.5) * unit).abs())
        inner = F.relu(outer - unit)
        bumps.append(torch.sub(outer * outer * outer, inner * inner * inner, alpha=4))
    return bumps


class KANUnit(nn.Module):
    """The unit of the paper's A2C2f-KAN."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.point = GSConv(width, width, 1)
        self.spatial = GSConv(width, width, 3)
        self.kan = KAN(width)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.point(x) + self.spatial(x) + self.kan(x)
        return y


class DySample(nn.Module):
    """Upsampling by two (Liu et al.): each group of channels is read bilinearly at a learned offset.

    Four gathers and a blend stand in for GridSample, which TensorRT has been reported to get wrong. Whole
    pixels are counted in integers, so half precision loses nothing on a large map.
    """

    GROUPS = 4

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.offset = nn.Conv2d(width, 8 * self.GROUPS, 1)
        self.scope = nn.Conv2d(width, 8 * self.GROUPS, 1, bias=False)
        nn.init.normal_(self.offset.weight, std=0.001)
        nn.init.zeros_(self.offset.get_parameter("bias"))
        nn.init.zeros_(self.scope.weight)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        offsets = F.pixel_shuffle(0.5 * self.scope(x).sigmoid() * self.offset(x), 2).permute(0, 2, 3, 1)
        left, right, across = _neighbours(offsets[..., : self.GROUPS], width, axis=2)
        top, bottom, downward = _neighbours(offsets[..., self.GROUPS :], height, axis=1)

        table = x.permute(0, 2, 3, 1).reshape(-1, self.width // self.GROUPS)
        image = torch.arange(batch, device=x.device)[:, None, None, None] * height
        group = torch.arange(self.GROUPS, device=x.device)
        left, right = left * self.GROUPS + group, right * self.GROUPS + group
        lines = []
        for row in (top, bottom):
            start = (image + row) * (width * self.GROUPS)
            first, second = (table.index_select(0, (start + column).flatten()) for column in (left, right))
            lines.append(first + across * (second - first))
        blended = lines[0] + downward * (lines[1] - lines[0])
        return blended.reshape(batch, 2 * height, 2 * width, self.width).permute(0, 3, 1, 2)


def _neighbours(offsets: Tensor, length: int, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis: the input pixels on either side of each sample, and the weight of the second."""
    output = torch.arange(2 * length, device=offsets.device).reshape(-1, *[1] * (3 - axis))
    pixel = output // 2
    position = offsets + ((output - 2 * pixel).to(offsets.dtype) * 0.5 - 0.25)
    whole = position.floor()
    before, last = pixel + whole.long(), pixel[-1]
    first, second = (torch.minimum(index.clamp(min=0), last) for index in (before, before + 1))
    return first, second, (position - whole).reshape(-1, 1)
