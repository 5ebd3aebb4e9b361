"""MobileNetV4-Conv-Small (Qin et al., 2024), without its classifier.

ReLU6 stands in for the paper's ReLU. INT8 gives a map 256 levels, and one stray value would waste most.
"""

from torch import Tensor, nn

from .blocks import Conv


class Layer(Conv):
    """Convolution, BatchNorm and, unless it is `linear`, ReLU6."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
        linear: bool = False,
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, groups, nn.Identity if linear else nn.ReLU6)
        self.bn = nn.BatchNorm2d(outputs, momentum=0.03)  # with the epsilon of the published weights
        self.linear = linear


class InvertedBottleneck(nn.Sequential):
    """The paper's universal inverted bottleneck, with timm's names. A kernel of 0 leaves that layer out."""

    def __init__(
        self, inputs: int, outputs: int, start_kernel: int, mid_kernel: int, expansion: int, stride: int = 1
    ) -> None:
        super().__init__()
        hidden = inputs * expansion
        if start_kernel:
            self.dw_start = Layer(inputs, inputs, start_kernel, groups=inputs, linear=True)
        self.pw_exp = Layer(inputs, hidden)
        if mid_kernel:
            self.dw_mid = Layer(hidden, hidden, mid_kernel, stride, groups=hidden)
        self.pw_proj = Layer(hidden, outputs, linear=True)
        self.residual = stride == 1

    def forward(self, input: Tensor) -> Tensor:
        y: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return input + y if self.residual else y


class MobileNet(nn.Module):
    """From RGB in 0-1 to one map for each of `STRIDES`."""

    STRIDES = (4, 8, 16, 32)
    WIDTHS = (32, 64, 96, 960)

    def __init__(self) -> None:
        super().__init__()
        self.stem = Layer(3, 32, 3, 2)
        self.blocks = nn.ModuleList(
            [
                nn.Sequential(Layer(32, 32, 3, 2), Layer(32, 32)),
                nn.Sequential(Layer(32, 96, 3, 2), Layer(96, 64)),
                _stage(64, 96, (5, 5, 3), *[(0, 3, 2)] * 4, (3, 0, 4)),
                _stage(96, 128, (3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4)),
                nn.Sequential(Layer(128, 960)),
            ]
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.blocks:
            maps.append(stage(maps[-1]))
        return [*maps[1:4], maps[5]]


def _stage(
    inputs: int, outputs: int, first: tuple[int, int, int], *rest: tuple[int, int, int]
) -> nn.Sequential:
    """Each block is given as its two depthwise kernels and its expansion. The first halves the map."""
    blocks = (InvertedBottleneck(outputs, outputs, *block) for block in rest)
    return nn.Sequential(InvertedBottleneck(inputs, outputs, *first, stride=2), *blocks)
