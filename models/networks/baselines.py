"""YOLOv8, YOLO11 and YOLO12, which the papers start from and compare with."""

from collections.abc import Callable
from functools import partial

from torch import nn

from .attention import C2PSA, AreaAttentionPair
from .blocks import A2, CSP, SPPF, Bottleneck, C3k, Down, HalfBottleneck, Unit
from .layer_list import LayerList

# Channels at strides 2, 4, 8, 16 and 32.
Widths = tuple[int, int, int, int, int]
WIDTHS: dict[str, Widths] = {
    "n": (16, 32, 64, 128, 256),
    "s": (32, 64, 128, 256, 512),
    "m": (64, 128, 256, 512, 512),
}
V8_WIDTHS: dict[str, Widths] = {**WIDTHS, "m": (48, 96, 192, 384, 576)}


def pyramid_neck(
    net: LayerList,
    backbone: tuple[int, int, int],
    widths: tuple[int, int, int],
    block: Callable[..., nn.Module],
    last_block: Callable[..., nn.Module],
    down: Callable[..., nn.Module] = Down,
    fine_width: int | None = None,
) -> list[int]:
    """Top-down, then bottom-up, over the layers at strides 8, 16 and 32. Returns the three outputs."""
    w8, w16, w32 = widths
    net.up()
    net.cat(backbone[1])
    middle = net.add(block, w16)
    net.up()
    net.cat(backbone[0])
    p3 = net.add(block, fine_width or w8)
    net.down(down, w8)
    net.cat(middle)
    p4 = net.add(block, w16)
    net.down(down, w16)
    net.cat(backbone[2])
    return [p3, p4, net.add(last_block, w32)]


def yolov8(scale: str, classes: int, *, linear_sppf: bool = False) -> LayerList:
    w2, w4, w8, w16, w32 = V8_WIDTHS[scale]
    depth = 2 if scale == "m" else 1
    net = LayerList()
    net.down(Down, w2)
    net.down(Down, w4)
    net.add(CSP, w4, Bottleneck, depth)
    net.down(Down, w8)
    c3 = net.add(CSP, w8, Bottleneck, 2 * depth)
    net.down(Down, w16)
    c4 = net.add(CSP, w16, Bottleneck, 2 * depth)
    net.down(Down, w32)
    net.add(CSP, w32, Bottleneck, depth)
    c5 = net.add(SPPF, w32, linear_sppf)
    block = partial(CSP, unit=partial(Bottleneck, residual=False), repeats=depth)
    return net.detect(pyramid_neck(net, (c3, c4, c5), (w8, w16, w32), block, block), classes, separable=False)


def yolo11_backbone(
    net: LayerList,
    widths: Widths,
    unit: Unit,
    down: Callable[..., nn.Module],
    context: Callable[..., nn.Module],
) -> tuple[int, int, int]:
    """Layers 0 to 10. Returns those that end strides 8, 16 and 32."""
    w2, w4, w8, w16, w32 = widths
    net.down(down, w2)
    net.down(down, w4)
    net.add(CSP, w8, unit, squeeze=4)
    net.down(down, w8)
    c3 = net.add(CSP, w16, unit, squeeze=4)
    net.down(down, w16)
    c4 = net.add(CSP, w16, C3k)
    net.down(down, w32)
    net.add(CSP, w32, C3k)
    net.add(context, w32)
    return c3, c4, net.add(C2PSA, w32)


def yolo11(scale: str, classes: int, *, linear_sppf: bool = False) -> LayerList:
    widths = WIDTHS[scale]
    unit: Unit = C3k if scale == "m" else HalfBottleneck
    net = LayerList()
    backbone = yolo11_backbone(net, widths, unit, Down, partial(SPPF, linear=linear_sppf))
    levels = pyramid_neck(net, backbone, widths[2:], partial(CSP, unit=unit), partial(CSP, unit=C3k))
    return net.detect(levels, classes)


def area_attention(areas: int, turbo: bool) -> Callable[..., nn.Module]:
    return partial(A2, unit=partial(AreaAttentionPair, areas=areas, turbo=turbo), repeats=2)


def yolo12_trunk(
    net: LayerList, widths: Widths, units: tuple[Unit, Unit], turbo: bool
) -> tuple[int, int, int]:
    """Layers 0 to 7, with the given units in layers 2 and 4. Returns those that end strides 4, 8 and 16."""
    w2, w4, w8, w16, w32 = widths
    net.down(Down, w2)
    net.down(Down, w4, groups=2 if turbo else 1)
    c2 = net.add(CSP, w8, units[0], squeeze=4)
    net.down(Down, w8, groups=4 if turbo else 1)
    c3 = net.add(CSP, w16, units[1], squeeze=4)
    net.down(Down, w16)
    c4 = net.add(area_attention(4, turbo), w16)
    net.down(Down, w32)
    return c2, c3, c4


def yolo12(scale: str, turbo: bool, classes: int) -> LayerList:
    widths = WIDTHS[scale]
    unit: Unit = C3k if scale == "m" else HalfBottleneck
    net = LayerList()
    _, c3, c4 = yolo12_trunk(net, widths, (unit, unit), turbo)
    c5 = net.add(area_attention(1, turbo), widths[4])
    levels = pyramid_neck(net, (c3, c4, c5), widths[2:], partial(A2, unit=C3k), partial(CSP, unit=C3k))
    return net.detect(levels, classes)
