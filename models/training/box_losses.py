"""Losses between paired boxes, each given as (n, 4) xyxy in one unit."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

EPSILON = 1e-7
BoxLossName = Literal["ciou", "eiou", "siou", "mpdiou", "wiou"]


class Pairs:
    """The terms that the losses share. Sizes and offsets are (n, 2), x then y."""

    def __init__(self, predicted: Tensor, true: Tensor) -> None:
        self.corner_error = predicted - true
        (low, high), (true_low, true_high) = predicted.chunk(2, 1), true.chunk(2, 1)
        self.size, self.true_size = (high - low).clamp(min=EPSILON), true_high - true_low
        shared = (high.minimum(true_high) - low.maximum(true_low)).clamp(min=0)
        overlap = _area(shared)
        self.miss: Tensor = 1 - overlap / (_area(self.size) + _area(self.true_size) - overlap + EPSILON)
        self.offset = (low + high - true_low - true_high) / 2
        self.hull = high.maximum(true_high) - low.minimum(true_low) + EPSILON
        self.distance2 = self.offset.square().sum(1)
        self.diagonal2 = self.hull.square().sum(1)


def _area(size: Tensor) -> Tensor:
    return size[:, 0] * size[:, 1]


def ciou(pairs: Pairs) -> Tensor:
    angle, true_angle = (torch.atan2(size[:, 0], size[:, 1]) for size in (pairs.size, pairs.true_size))
    shape = 4 / math.pi**2 * (true_angle - angle).square()
    weight = (shape / (pairs.miss + shape + EPSILON)).detach()
    return pairs.miss + pairs.distance2 / pairs.diagonal2 + weight * shape


def eiou(pairs: Pairs) -> Tensor:
    sides = ((pairs.size - pairs.true_size) / pairs.hull).square().sum(1)
    return pairs.miss + pairs.distance2 / pairs.diagonal2 + sides


def siou(pairs: Pairs) -> Tensor:
    angle = 2 * _area(pairs.offset).abs() / (pairs.distance2 + EPSILON)
    distance = 1 - torch.exp((angle[:, None] - 2) * (pairs.offset / pairs.hull).square())
    mismatch = (pairs.size - pairs.true_size).abs() / pairs.size.maximum(pairs.true_size)
    return pairs.miss + (distance + (1 - torch.exp(-mismatch)).pow(4)).sum(1) / 2


def mpdiou(pairs: Pairs, width: int, height: int) -> Tensor:
    return pairs.miss + pairs.corner_error.square().sum(1) / (width**2 + height**2)


class WiseIoU(nn.Module):
    """WIoU v3: boxes of ordinary quality, judged against a running mean, get the largest gradient."""

    ALPHA, DELTA, MOMENTUM = 1.9, 3.0, 0.01
    mean_miss: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean_miss", torch.tensor(1.0))

    def forward(self, pairs: Pairs) -> Tensor:
        miss = pairs.miss.detach()
        if self.training and len(miss):
            # One overflowed half-precision step must not spoil the mean for the rest of the run.
            self.mean_miss.lerp_(miss.nan_to_num(1.0).mean(), self.MOMENTUM)
        outlier = miss / self.mean_miss
        focus = outlier / (self.DELTA * torch.pow(self.ALPHA, outlier - self.DELTA))
        return focus * torch.exp(pairs.distance2 / pairs.diagonal2.detach()) * pairs.miss
