"""Trains naming's feature network, on the public sets that the bundled detector learnt from.

python -m pestwatch.models.naming.training DATA edge/naming/features.onnx

It starts from the published MobileNetV4, whose last stage learns two things from one view of a picture: to
give the published network's mean over four turns of it, and to let a linear map give DINOv2's features.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...edge.core.arrays import Image
from ..data.dataset import load_dataset
from ..networks.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, PUBLISHED_BACKBONE, find_weights
from .dinov2 import PUBLISHED_TEACHER, dinov2
from .network import POOLING, TEXTURE_LAYER, Layer, in_16_levels, layers_of, to_onnx
from .pictures import Pictures

SETS = ("phone-cards", "trap-cards", "greenhouse-cards", "olive-flies", "live-insects")

_PICTURES, _STEPS, _BATCH = 8000, 600, 96
_FIRST_TRAINED = "blocks.3.0.pw_proj"
_RATE, _WARM_UP_STEPS = 1e-3, 30  # as a share of each kernel's deviation
_MAP_RATE, _MAP_RIDGE = 1e-4, 0.3
_PUBLISHED_WEIGHT = 0.5  # against DINOv2's. It keeps what ImageNet taught of things that no trap shows.
_TEACHER_SIDE, _TEACHER_BATCH = 112, 16
_log = logging.getLogger(__name__)


class Layers(nn.Module):
    """Some of the network's layers, from a bottleneck's start or its last layer. Only 1x1 kernels learn."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self._layers = layers
        self.kernels = nn.ParameterList(
            nn.Parameter(torch.tensor(each.kernel), each.kernel.shape[2] == 1 and each.name != "head")
            for each in layers
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """The features if it ends with the head, and else the last maps."""
        maps, pooling = [inputs.contiguous(memory_format=torch.channels_last)], torch.from_numpy(POOLING)
        for layer, kernel in zip(self._layers, self.kernels, strict=True):
            bias, padding = torch.from_numpy(layer.bias), kernel.shape[2] // 2
            if layer.name == "head":
                texture = maps[[each.name for each in self._layers].index(TEXTURE_LAYER) + 1]
                top, texture = ((each * pooling).sum((2, 3)) for each in (maps[-1], texture))
                return torch.cat([F.linear(top, kernel.flatten(1), bias).relu(), texture], 1)
            output = F.conv2d(maps[-1], kernel, bias, layer.stride, padding, groups=layer.groups)
            output = output if layer.linear else output.relu()
            maps.append(output + maps[-layer.shortcut] if layer.shortcut else output)
        return maps[-1]

    def layers(self) -> list[Layer]:
        pairs = zip(self._layers, self.kernels, strict=True)
        return [layer._replace(kernel=kernel.detach().numpy()) for layer, kernel in pairs]


def normalised(pictures: Image) -> Tensor:
    rgb = torch.from_numpy(pictures).flip(3) / 255
    return ((rgb - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_DEVIATION)).permute(0, 3, 1, 2)


def train(published: list[Layer], teacher: dict[str, Tensor], pictures: Image, steps: int) -> list[Layer]:
    """The head is rounded as it will be stored, so that the layers before it make up for that."""
    first, head = [layer.name for layer in published].index(_FIRST_TRAINED), published[-1]
    rounded = head._replace(kernel=np.multiply(*in_16_levels(head.kernel)))
    student = Layers([*published[first:-1], rounded])
    maps, features, taught = _targets(Layers(published[:first]), Layers(published[first:]), teacher, pictures)

    mean, deviation = features.mean(0), features.std(0)
    deviation += 0.3 * deviation.mean()  # or the features that these pictures hardly stir would rule
    features, taught = (features - mean) / deviation, (taught - taught.mean(0)) / taught.std(0)
    covariance = features.T @ features + _MAP_RIDGE * len(features) * torch.eye(features.shape[1])
    to_teacher = torch.linalg.solve(covariance, features.T @ taught).contiguous().requires_grad_()

    rates = [(each, _RATE * each.detach().std().item()) for each in student.kernels if each.requires_grad]
    groups = [{"params": [each], "lr": rate} for each, rate in (*rates, (to_teacher, _MAP_RATE))]
    optimiser, random = torch.optim.Adam(groups, fused=True), torch.Generator().manual_seed(0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
    )
    for step in range(steps):
        rows, turns = (torch.randint(count, (_BATCH,), generator=random) for count in maps.shape[:2])
        with torch.autocast("cpu"):
            given = (student(maps[rows, turns]) - mean) / deviation
            losses = F.mse_loss(given, features[rows]), F.mse_loss(given @ to_teacher, taught[rows])
        torch.autograd.backward(_PUBLISHED_WEIGHT * losses[0] + losses[1])
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if step % 50 == 0:
            _log.info("Step %d: %.3f from the published, %.3f from DINOv2", step, *(n.item() for n in losses))
    return [*published[:first], *student.layers()[:-1], head]


@torch.no_grad()
def _targets(lower: Layers, upper: Layers, teacher: dict[str, Tensor], pictures: Image) -> list[Tensor]:
    """For each picture: the fixed layers' maps of four turns, the mean of their features, and DINOv2's."""
    parts, teacher = [], {name: weights.bfloat16() for name, weights in teacher.items()}
    for start in range(0, len(pictures), _TEACHER_BATCH):
        images = normalised(pictures[start : start + _TEACHER_BATCH])
        turns = torch.stack(
            [images, images.rot90(1, (2, 3)), images.flip(2), images.rot90(1, (2, 3)).flip(2)], 1
        )
        with torch.autocast("cpu"):
            maps = lower(turns.flatten(0, 1))
            features = upper(maps).unflatten(0, turns.shape[:2]).mean(1)
        taught = dinov2(teacher, F.interpolate(images, _TEACHER_SIDE, mode="bilinear").bfloat16())
        parts.append((maps.unflatten(0, turns.shape[:2]), features, taught))
    return [torch.cat(each) for each in zip(*parts, strict=True)]


def main(data: Path, out: Path) -> None:
    published = layers_of(safetensors.numpy.load_file(find_weights(PUBLISHED_BACKBONE)))
    teacher = safetensors.torch.load_file(find_weights(PUBLISHED_TEACHER))
    source = Pictures([load_dataset(data / name).photos("train") for name in SETS], seed=0)
    pictures = np.stack([source.draw() for _ in range(_PICTURES)])
    out.write_bytes(to_onnx(train(published, teacher, pictures, _STEPS)).SerializeToString())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("out", type=Path)
    logging.basicConfig(level=logging.INFO)
    main(**vars(parser.parse_args()))
