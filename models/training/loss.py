"""The detection loss: boxes, classes and, for a head with bins, distribution focal loss."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..networks.head import Predictions, expected_distances
from .assignment import Objects, Regions, assign, cells_inside
from .box_losses import BoxLossName, Pairs, WiseIoU, ciou, eiou, mpdiou, siou


class DetectionLoss(nn.Module):
    """Returns three weighted terms: box, class, DFL. Training minimises their sum times the batch size."""

    def __init__(
        self, box_loss: BoxLossName, weights: Sequence[float] = (7.5, 0.5, 1.5), min_side: float = 0
    ) -> None:
        super().__init__()
        self.box_loss, self.weights, self.min_side = box_loss, weights, min_side
        self.wise = WiseIoU()

    def forward(
        self,
        predictions: Predictions,
        objects: Objects,
        width: int,
        height: int,
        ignored: Regions | None = None,
    ) -> Tensor:
        sides, logits, centres, strides = predictions
        every_box = _corners(centres, expected_distances(sides.detach())) * strides
        owner, cell, quality = assign(objects, centres * strides, every_box, logits, self.min_side)

        image, true = objects.image[owner], objects.xyxy[owner]
        chosen, centre, stride = sides[image, :, cell], centres.T[cell], strides[cell, None]
        predicted = _corners(centre, expected_distances(chosen[..., None])[..., 0]) * stride
        box = (quality * self._box_loss(Pairs(predicted, true), width, height)).sum()

        # Binary cross-entropy is softplus(x) - target * x, and the targets are zero but for the positives.
        softplus = F.softplus(logits)
        if ignored is not None and len(ignored.xyxy):
            taught = _outside(ignored, centres * strides, len(logits), self.min_side)
            taught[image, :, cell] = True  # a boxed insect is known to be of no other class
            softplus = softplus * taught
        classes = softplus.sum() - (quality * logits[image, objects.class_id[owner], cell]).sum()

        spread = box.new_zeros(())
        if chosen.shape[1] > 4:
            low, high = (true / stride).chunk(2, 1)
            spread = (quality * distribution_focal(chosen, torch.cat([centre - low, high - centre], 1))).sum()
        return torch.stack([box, classes, spread]) * box.new_tensor(self.weights) / quality.sum().clamp(min=1)

    def _box_loss(self, pairs: Pairs, width: int, height: int) -> Tensor:
        if self.box_loss == "mpdiou":
            return mpdiou(pairs, width, height)
        return {"ciou": ciou, "eiou": eiou, "siou": siou, "wiou": self.wise.forward}[self.box_loss](pairs)


def _outside(regions: Regions, points: Tensor, images: int, min_side: float) -> Tensor:
    """(images, classes, cells): where no region may hide an insect of the class."""
    hidden = F.one_hot(regions.image, images)[:, :, None] * regions.unboxed[:, None]
    inside = cells_inside(regions.xyxy, points, min_side)
    return torch.einsum("rik,rc->ikc", hidden.float(), inside.float()) == 0


def _corners(centres: Tensor, distances: Tensor) -> Tensor:
    return torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], 1)


def distribution_focal(logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy of (n, 4 * bins) logits with the two bins around each of (n, 4) distances."""
    bins = logits.shape[1] // 4
    targets = distances.clamp(0, bins - 1.01)[..., None]
    shares = (1 - (targets - torch.arange(bins, device=logits.device)).abs()).clamp(min=0)
    return -(shares * logits.reshape(-1, 4, bins).log_softmax(2)).sum(2).mean(1)
