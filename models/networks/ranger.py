"""ranger: a MobileNetV4 backbone that has learnt ImageNet, under a light neck and head.

Like scout, it has no attention and no pooling over the picture, so it may be tiled in any way.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from .head import DirectHead, Predictions
from .mobilenet import Layer, MobileNet

NECK_WIDTHS = {4: 32, 8: 48, 16: 64, 32: 96}  # by stride; a fine level's many cells cost the most


class Neck(nn.Module):
    """Adds each map into the next finer one, and then each into the next coarser one."""

    def __init__(self, inputs: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(map(Layer, inputs, widths))
        self.up = nn.ModuleList(Layer(coarse, fine) for fine, coarse in pairwise(widths))
        self.mix = nn.ModuleList(Layer(width, width, 3) for width in widths[:-1])
        self.down = nn.ModuleList(Layer(fine, coarse, 3, 2) for fine, coarse in pairwise(widths))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps = [lateral(x) for lateral, x in zip(self.lateral, features, strict=True)]
        for level in reversed(range(len(self.up))):
            coarser = F.interpolate(self.up[level](maps[level + 1]), scale_factor=2.0)
            maps[level] = self.mix[level](maps[level] + coarser)
        for level, down in enumerate(self.down):
            maps[level + 1] = maps[level + 1] + down(maps[level])
        return maps


class Ranger(nn.Module):
    def __init__(self, classes: int, *, stride4_head: bool = False) -> None:
        super().__init__()
        self._finest = 0 if stride4_head else 1
        strides = MobileNet.STRIDES[self._finest :]
        widths = [NECK_WIDTHS[stride] for stride in strides]
        self.backbone = MobileNet()
        self.neck = Neck(MobileNet.WIDTHS[self._finest :], widths)
        self.head = DirectHead([Layer(width, width, 3) for width in widths], strides, classes)

    def forward(self, images: Tensor) -> Predictions | Tensor:
        output: Predictions | Tensor = self.head(*self.neck(self.backbone(images)[self._finest :]))
        return output
