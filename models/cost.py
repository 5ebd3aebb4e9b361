"""Parameters and arithmetic of a network, counted both as the papers do and as it is deployed."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from .architectures import Design, deployed
from .networks.head import Detect, head_of
from .networks.wsd import SHLT

SIDE = 640


@dataclass(frozen=True)
class Cost:
    parameters: int
    gflops: float


@dataclass(frozen=True)
class Convention:
    """How a paper counted: with BatchNorm folded or not, and from an input of which side, scaled up."""

    folded: bool = False
    side: int = SIDE


@dataclass(frozen=True)
class Published:
    """A paper's figures for one network."""

    classes: int
    million_parameters: float
    gflops: float
    convention: Convention


CANTALOUPE, KMA, WSD = Convention(side=32), Convention(), Convention(folded=True)
PUBLISHED = {
    "yolov8n": Published(5, 3.01, 8.2, CANTALOUPE),
    "yolo11n": Published(5, 2.59, 6.4, CANTALOUPE),
    "yolo12n": Published(6, 2.6, 6.5, KMA),
    "yolo12n-turbo": Published(5, 2.52, 6.0, CANTALOUPE),
    "cantaloupe": Published(5, 2.43, 6.7, CANTALOUPE),
    "kma": Published(6, 2.6, 6.2, KMA),
    "kma-three-level": Published(6, 2.6, 6.2, KMA),
    "wsd": Published(13, 3.8, 9.2, WSD),
}


def paper_cost(design: Design, convention: Convention) -> Cost:
    """As the thop profiler counts: layer by layer, blind to attention products, splines and sampling."""
    with torch.device("meta"):
        network = design.build_as_published().eval()
    if convention.folded:
        network = deployed(network)
    unseen = {p for m in network.modules() if isinstance(m, SHLT) for p in m.projections.values()}
    operations = 0

    def count(module: nn.Module, _inputs: object, output: object) -> None:
        nonlocal operations
        if isinstance(output, Tensor) and module not in unseen:
            operations += output.numel() * _operations_per_output(module)

    for module in network.modules():
        module.register_forward_hook(count)
    network(torch.zeros(1, 3, convention.side, convention.side, device="meta"))
    # The papers' code holds the bin numbers 0 to 15 as frozen weights.
    bins = Detect.BINS if isinstance(head_of(network), Detect) else 0
    return Cost(_parameters(network) + bins, 2e-9 * operations * (SIDE / convention.side) ** 2)


def deployed_cost(design: Design) -> Cost:
    """Folded, without dead layers, and with every convolution and matrix product counted."""
    with torch.device("meta"):
        network = deployed(design.build())
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, SIDE, SIDE, device="meta"))
    return Cost(_parameters(network), 1e-9 * counter.get_total_flops())


def _parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def _operations_per_output(module: nn.Module) -> int:
    if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear):
        return math.prod(module.weight.shape[1:])
    if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
        return 2 if module.weight is None else 4
    return 1 if isinstance(module, nn.Upsample) else 0
