"""Task-aligned assignment: which cells answer for which object, and how strongly."""

from typing import NamedTuple

import torch
from torch import Tensor

from .box_losses import Pairs, ciou

CELLS_PER_OBJECT = 10


class Objects(NamedTuple):
    """The true boxes of a whole batch, in one list."""

    image: Tensor  # (n,) position in the batch
    class_id: Tensor  # (n,)
    xyxy: Tensor  # (n, 4) pixels


class Regions(NamedTuple):
    """The places in a whole batch that may hold insects with no box."""

    image: Tensor  # (n,) position in the batch
    unboxed: Tensor  # (n, classes): which insects those may be
    xyxy: Tensor  # (n, 4) pixels


class Positives(NamedTuple):
    owner: Tensor  # index into `Objects`
    cell: Tensor
    quality: Tensor  # the class target


@torch.no_grad()
def assign(objects: Objects, points: Tensor, boxes: Tensor, logits: Tensor, min_side: float) -> Positives:
    """Match objects to cells. Only cells inside a box are scored, which keeps crowded cards cheap.

    `points` (2, cells) and `boxes` (batch, 4, cells) are in pixels; `logits` is (batch, classes, cells).
    An object draws its candidates from a box at least `min_side` wide and high.
    """
    owner, cell = cells_inside(objects.xyxy, points, min_side).nonzero(as_tuple=True)

    image = objects.image[owner]
    overlap = (1 - ciou(Pairs(boxes[image, :, cell], objects.xyxy[owner]))).clamp(min=0)
    alignment = logits[image, objects.class_id[owner], cell].sigmoid().sqrt() * overlap.pow(6)

    kept = _best_of_each(owner, alignment, CELLS_PER_OBJECT)
    kept = kept[_best_of_each(image[kept] * points.shape[1] + cell[kept], overlap[kept], 1)]
    owner, cell, overlap, alignment = owner[kept], cell[kept], overlap[kept], alignment[kept]

    def peak(values: Tensor) -> Tensor:
        return values.new_zeros(len(objects.xyxy)).scatter_reduce(0, owner, values, "amax")[owner]

    # The 1e-9 mutes objects far smaller than the first guesses. Without it, rice pests lose 0.03 mAP50.
    return Positives(owner, cell, alignment * peak(overlap) / (peak(alignment) + 1e-9))


def cells_inside(xyxy: Tensor, points: Tensor, min_side: float) -> Tensor:
    """(boxes, cells): whether each box, grown to at least `min_side` wide and high, holds each point."""
    low, high = xyxy.chunk(2, 1)
    growth = (min_side - (high - low)).clamp(min=0) / 2
    (left, top), (right, bottom) = (low - growth).T[..., None], (high + growth).T[..., None]
    x, y = points
    inside: Tensor = (x > left) & (x < right) & (y > top) & (y < bottom)
    return inside


def _best_of_each(group: Tensor, merit: Tensor, count: int) -> Tensor:
    """Indices of the `count` highest merits within each group."""
    by_merit = merit.argsort(descending=True, stable=True)
    groups, by_group = group[by_merit].sort(stable=True)
    rank = torch.arange(len(group), device=group.device) - torch.searchsorted(groups, groups)
    return by_merit[by_group][rank < count]
