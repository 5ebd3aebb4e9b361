"""What changes as a network learns: its weights, their average, and the optimiser."""

import copy
import math
from collections.abc import Collection
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..networks.head import Predictions, head_of
from ..torch_engine import as_network_input
from .batches import Batch
from .cuda_graphs import CudaGraphPasses
from .depthwise import speed_up_depthwise
from .loss import DetectionLoss
from .muon import Muon
from .process_group import ProcessGroup
from .recipe import Recipe

RATE_AND_DECAY = {"adamw": (0.002, 0.025), "muon": (0.006, 0.05), "sgd": (0.01, 0.0005)}
WARMUP_MOMENTUM = 0.8
MAX_GRADIENT_NORM = 10
VALIDATION_GPU_BYTES = 6e9


def rate_factor(recipe: Recipe, progress: float) -> float:
    fallen = progress if recipe.schedule == "linear" else (1 - math.cos(math.pi * progress)) / 2
    return 1 - fallen * (1 - recipe.final_rate)


class Learner:
    def __init__(
        self, network: nn.Module, recipe: Recipe, group: ProcessGroup, pretrained: Collection[str] = ()
    ) -> None:
        """`pretrained` names the weights that do not start at random."""
        self._recipe, self._group = recipe, group
        network.to(group.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.network = network
        self._synchronised = DistributedDataParallel(network) if group.size > 1 else None
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._averaged, self._live = _float_state(self.average), _float_state(network)
        if group.device.type == "cpu":
            speed_up_depthwise(network)

        strides = sorted(head_of(network).strides)
        min_side = strides[:2][-1] if recipe.enlarge_small_boxes else 0
        self._loss = DetectionLoss(recipe.box_loss, recipe.loss_weights, min_side).to(group.device)
        self._half = group.half_precision() if recipe.mixed_precision else None
        self._scaler = torch.GradScaler(group.device.type, enabled=self._half is torch.float16)

        rate, decay = RATE_AND_DECAY[recipe.optimizer]
        self._peak_rate = recipe.learning_rate or rate
        decay = decay if recipe.weight_decay is None else recipe.weight_decay
        self._optimizer = _optimizer(network, recipe, decay, self._half, pretrained)
        self._norms = [
            (m, m.momentum) for m in network.modules() if isinstance(m, nn.BatchNorm2d) and m.momentum
        ]
        self._batches_seen = _batches_seen(network)
        self.updates = self._pending_images = self._images_an_update = 0
        self._cuda_graphs: CudaGraphPasses | None = None
        self._wants_cuda_graphs = group.device.type == "cuda" and group.size == 1

    @property
    def rate(self) -> float:
        return float(self._optimizer.param_groups[0]["lr"])

    def schedule(self, progress: float, warmth: float) -> None:
        """Both run from 0 to 1: `progress` over the run, `warmth` over the warm-up."""
        rate = self._peak_rate * rate_factor(self._recipe, progress)
        for settings in self._optimizer.param_groups:
            settings["lr"] = (1 - warmth) * settings["cold_rate"] + warmth * rate * settings.get(
                "rate_share", 1
            )
            if "momentum" in settings:
                settings["momentum"] = (1 - warmth) * WARMUP_MOMENTUM + warmth * self._recipe.momentum
        self._images_an_update = round(warmth * (self._recipe.update_batch or 0))

    def learn(self, batch: Batch, flush: bool) -> Tensor:
        """One batch, and an update once enough have gathered or `flush` asks. Returns the loss terms."""
        count, height, width, _ = batch.images.shape
        images = count * self._group.size
        self._pending_images += images
        self._batches_seen += 1
        # A plain mean at first. Otherwise the made-up starting statistics spoil validation for 200 steps.
        for norm, momentum in self._norms:
            if norm.momentum != (wanted := max(momentum, 1 / self._batches_seen)):
                norm.momentum = wanted
        updating = flush or self._pending_images >= self._images_an_update
        with self._synchronised.no_sync() if self._synchronised and not updating else nullcontext():
            predictions = (self._cuda_graphs.predict if self._cuda_graphs else self._predict)(batch.images)
            terms: Tensor = self._loss(predictions, batch.objects, width, height, batch.ignored)
            torch.autograd.backward(self._scaler.scale(terms.sum() * images))
            if self._cuda_graphs:
                self._cuda_graphs.propagate(predictions)
        terms = terms.detach()
        del predictions  # a capture must not meet this step's autograd nodes, which belong to another stream
        if updating:
            self._update()
            # A graph would freeze BatchNorm's momentum, so it waits until that has settled.
            if self._wants_cuda_graphs and all(norm.momentum == momentum for norm, momentum in self._norms):
                self._wants_cuda_graphs = False
                with suppress(torch.OutOfMemoryError):  # a batch that only just fits goes on without
                    self._cuda_graphs = CudaGraphPasses(self.network, self._predict, batch.images)
        return terms

    def make_room(self) -> None:
        """For validation, on a card that training has nearly filled. The graphs are then captured again."""
        if self._group.device.type == "cuda" and torch.cuda.mem_get_info()[0] < VALIDATION_GPU_BYTES:
            self._wants_cuda_graphs |= self._cuda_graphs is not None
            self._cuda_graphs = None
            torch.cuda.empty_cache()

    def _predict(self, images: Tensor) -> Predictions:
        with torch.autocast(self._group.device.type, self._half, enabled=self._half is not None):
            predictions: Predictions = (self._synchronised or self.network)(as_network_input(images))
        return predictions

    def _update(self) -> None:
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        self.updates, self._pending_images = self.updates + 1, 0
        # The average forgets quickly at first, while the weights are still far from any good.
        torch._foreach_lerp_(self._averaged, self._live, 1 - 0.9999 * (1 - math.exp(-self.updates / 2000)))

    @property
    def diverged(self) -> bool:
        return not all(tensor.isfinite().all() for tensor in self._averaged)

    def state(self) -> dict[str, Any]:
        return {"updates": self.updates} | {name: part.state_dict() for name, part in self._parts().items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        for name, part in self._parts().items():
            if state[name]:  # a scaler that was off has no state
                part.load_state_dict(state[name])
        self._batches_seen = _batches_seen(self.network)

    def _parts(self) -> dict[str, Any]:
        parts = {"network": self.network, "average": self.average, "loss": self._loss}
        return {**parts, "optimizer": self._optimizer, "scaler": self._scaler}


def _batches_seen(network: nn.Module) -> int:
    counters = (count for name, count in network.named_buffers() if name.endswith("num_batches_tracked"))
    return min(map(int, counters), default=0)


def _float_state(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def _optimizer(
    network: nn.Module, recipe: Recipe, decay: float, half: torch.dtype | None, pretrained: Collection[str]
) -> torch.optim.Optimizer:
    biases = [p for name, p in network.named_parameters() if name.endswith("bias")]
    weights = [p for name, p in network.named_parameters() if not name.endswith("bias")]
    slowed = {p for name, p in network.named_parameters() if name in pretrained}
    kernels = {"weight_decay": decay, "cold_rate": 0}
    settings = [
        {"params": [p for p in weights if p.ndim > 1 and p not in slowed], **kernels},
        {"params": [p for p in weights if p.ndim <= 1], "weight_decay": 0, "cold_rate": 0},
        {"params": biases, "weight_decay": 0, "cold_rate": recipe.warmup_bias_rate},
    ]
    if learnt := [p for p in weights if p.ndim > 1 and p in slowed]:
        settings.append({"params": learnt, "rate_share": recipe.pretrained_rate, **kernels})
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(settings, momentum=recipe.momentum, nesterov=True, foreach=True)
    if recipe.optimizer == "muon":
        precision = torch.bfloat16 if half is torch.bfloat16 else torch.float32
        return Muon(settings, precision, betas=(recipe.momentum, 0.99))
    return torch.optim.AdamW(settings, betas=(recipe.momentum, 0.999), fused=True)
