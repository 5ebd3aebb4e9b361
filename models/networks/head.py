"""Detection heads: from feature maps to boxes and scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .blocks import Conv


class Predictions(NamedTuple):
    """What a network returns in training mode, in float32, with the cells of all levels in one row."""

    sides: Tensor  # (batch, 4 * bins, cells): left, top, right, bottom
    logits: Tensor  # (batch, classes, cells)
    centres: Tensor  # (2, cells): x and y in the level's own cells
    strides: Tensor  # (cells,)


def expected_distances(sides: Tensor) -> Tensor:
    """(batch, 4 * bins, cells) -> (batch, 4, cells), in strides. A single bin is the distance itself."""
    bins = int(sides.shape[1]) // 4
    if bins == 1:
        return sides
    shares = sides.reshape(-1, 4, bins, sides.shape[2]).softmax(2)
    return (shares * torch.arange(bins, device=sides.device, dtype=sides.dtype)[:, None]).sum(2)


class Head(nn.Module):
    """Decoding, shared by every head. A subclass supplies `towers`.

    Called on one feature map a level, it returns `Predictions` in training mode, and otherwise
    (batch, 4 + classes, cells): centre x, centre y, width and height in pixels, then scores.
    """

    def __init__(self, strides: Sequence[int]) -> None:
        super().__init__()
        self.strides = tuple(strides)

    def towers(self, level: int, features: Tensor) -> tuple[Tensor, Tensor]:
        """One level's box map (4 * bins channels; 4 for direct distances) and its map of class logits."""
        raise NotImplementedError

    def forward(self, *features: Tensor) -> Predictions | Tensor:
        boxes, classes = zip(*(self.towers(level, x) for level, x in enumerate(features)), strict=True)
        # Half precision cannot place a box to the pixel in a large frame.
        sides = torch.cat([x.flatten(2) for x in boxes], 2).float()
        logits = torch.cat([x.flatten(2) for x in classes], 2).float()
        grids = [_cell_centres(x) for x in boxes]
        centres = torch.cat(grids, 1)
        strides = torch.cat([torch.full_like(g[0], s) for g, s in zip(grids, self.strides, strict=True)])
        if self.training:
            return Predictions(sides, logits, centres, strides)
        before, after = torch.split(expected_distances(sides), 2, 1)
        xywh = torch.cat([centres + (after - before) * 0.5, before + after], 1) * strides
        return torch.cat([xywh, logits.sigmoid()], 1)


def _cell_centres(x: Tensor) -> Tensor:
    height, width = x.shape[2:]
    rows = torch.arange(height, device=x.device).float()[:, None].expand(height, width)
    columns = torch.arange(width, device=x.device).float().expand(height, width)
    return torch.stack([columns, rows]).flatten(1) + 0.5


def class_prior(classes: int, stride: int) -> float:
    """The starting logit, which expects five objects in a 640-pixel image."""
    return math.log(5 / (classes * (640 / stride) ** 2))


def first_guess(stride: int) -> float:
    """The distance to a box's sides before training, in strides: boxes of 16, 64 and 256 pixels.

    An object is hardly learnt until some guess overlaps it well, so the levels' guesses span all sizes.
    """
    return stride / 8


class DirectHead(Head):
    """One layer a level, shared by boxes and classes, and four distances in place of 64 bins."""

    def __init__(self, shared: Sequence[Conv], strides: Sequence[int], classes: int) -> None:
        super().__init__(strides)
        levels = [(layer.conv.out_channels, stride) for layer, stride in zip(shared, strides, strict=True)]
        self.shared = nn.ModuleList(shared)
        self.sides = nn.ModuleList(_biased_conv(w, [first_guess(s)] * 4) for w, s in levels)
        self.logits = nn.ModuleList(_biased_conv(w, [class_prior(classes, s)] * classes) for w, s in levels)
        for output in (*self.sides, *self.logits):
            nn.init.normal_(output.get_parameter("weight"), std=0.01)

    def towers(self, level: int, features: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.shared[level](features)
        return self.sides[level](shared), self.logits[level](shared)


class Detect(Head):
    """The head of YOLOv8, and with `separable` class towers that of YOLO11 and 12."""

    BINS = 16

    def __init__(self, widths: Sequence[int], strides: Sequence[int], classes: int, separable: bool) -> None:
        super().__init__(strides)
        box_width, class_width = 4 * self.BINS, max(widths[0], min(classes, 100))

        def plain(inputs: int, outputs: int) -> nn.Module:
            return Conv(inputs, outputs, 3)

        def depthwise(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(Conv(inputs, inputs, 3, groups=inputs), Conv(inputs, outputs))

        stage = depthwise if separable else plain
        self.cv2, self.cv3 = nn.ModuleList(), nn.ModuleList()
        for width, stride in zip(widths, strides, strict=True):
            # Shares that fall by this from bin to bin have about the first guess as their mean.
            decline = math.log(1 + 1 / first_guess(stride))
            sides = _biased_conv(box_width, [-decline * number for number in range(self.BINS)] * 4)
            logits = _biased_conv(class_width, [class_prior(classes, stride)] * classes)
            self.cv2.append(nn.Sequential(plain(width, box_width), plain(box_width, box_width), sides))
            self.cv3.append(nn.Sequential(stage(width, class_width), stage(class_width, class_width), logits))

    def towers(self, level: int, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.cv2[level](features), self.cv3[level](features)


def _biased_conv(inputs: int, biases: list[float]) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, len(biases), 1)
    conv.bias = nn.Parameter(torch.tensor(biases))
    return conv


def head_of(network: nn.Module) -> Head:
    return next(module for module in network.modules() if isinstance(module, Head))
