"""The training loop."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ...edge.core.arrays import Indices
from ...edge.core.errors import PestwatchError
from ...edge.core.machine import usable_cores
from ...edge.detect.detector import Detector
from ...edge.model.description import Model
from ..architectures import Design
from ..checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ..data.dataset import Dataset, fingerprint
from ..networks.pretrained import is_hub_name, load_published
from ..networks.ranger import Ranger
from ..torch_engine import TorchEngine, open_torch_engine
from .batches import Batch, Order, batches, open_sampler, shuffled_parts
from .folder import Epoch, TrainingFolder, best_epoch
from .framing import plan_framing
from .learner import Learner
from .process_group import ProcessGroup
from .recipe import Recipe
from .validation import Validator

LONGEST_WARMUP = 0.2  # of the run
USELESS_MAP50 = 0.05
FEW_UPDATES = 500

_log = logging.getLogger(__name__)


class Trainer:
    """Trains into a folder, going on from where the same run stopped if it is found there."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        out: Path,
        group: ProcessGroup | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self._group = group or ProcessGroup(torch.device("cpu"))
        if recipe.batch % self._group.size or recipe.batch < 2 * self._group.size:
            raise PestwatchError(
                f"give a batch that {self._group.size} processes share evenly, 2 or more each"
            )
        photos = dataset.photos("train")
        self._validator = Validator(dataset.photos("val"), recipe, self._seconds)
        self._design = Design(recipe.architecture, len(dataset.classes), recipe.switches)
        recipe, self.manifest = plan_framing(recipe, photos, dataset.classes)
        self.recipe = recipe
        self.folder = TrainingFolder(
            out, recipe, fingerprint(dataset.classes, photos + dataset.photos("val"))
        )
        resumed = self.folder.resume() if self._group.is_main else ([], None)
        self.history, state = self._group.broadcast(resumed)

        torch.manual_seed(recipe.seed)
        network = self._design.build()
        pretrained: list[str] = []
        if recipe.weights:
            pretrained = self._start_from(load_checkpoint(recipe.weights), network)
        elif isinstance(network, Ranger) and recipe.backbone:
            pretrained = self._start_from_backbone(recipe.backbone, network, resuming=bool(state))
        self.learner = Learner(network, recipe, self._group, set(pretrained))
        if state:
            self.learner.restore(state)
        self._sampler = open_sampler(photos, self.manifest, recipe)
        self._steps = math.ceil(len(self._sampler) / recipe.batch)
        self._began = 0.0

    def _start_from(self, start: Checkpoint, network: nn.Module) -> list[str]:
        own, theirs = network.state_dict(), start.network.state_dict()
        fitting = {
            name: value for name, value in theirs.items() if name in own and own[name].shape == value.shape
        }
        if not fitting:
            raise PestwatchError(
                f"no weight of {self.recipe.weights} fits {self.recipe.architecture}; "
                "to fine-tune a checkpoint, give it as the first argument"
            )
        network.load_state_dict(fitting, strict=False)
        self.manifest = replace(
            self.manifest,
            origin=self.manifest.origin or f"fine-tuned from {Path(self.recipe.weights or '').name}",
            licence=self.manifest.licence or start.manifest.licence,
        )
        if self._group.is_main:
            _log.info("Starting from %s: %d of %d tensors fit.", self.recipe.weights, len(fitting), len(own))
        return list(fitting)

    def _start_from_backbone(self, name: str, network: Ranger, resuming: bool) -> list[str]:
        if self._group.is_main and not resuming:  # other processes are sent the main one's weights
            load_published(network.backbone, name)
        origin = f"trained from the backbone {name if is_hub_name(name) else Path(name).name}"
        self.manifest = replace(self.manifest, origin=self.manifest.origin or origin)
        return [key for key, _ in network.backbone.named_parameters("backbone")]

    def epochs(
        self,
        on_step: Callable[[float], None] = lambda progress: None,
        on_validated_photo: Callable[[], None] = lambda: None,
    ) -> Iterator[Epoch]:
        """Train to the end, yielding each epoch once it is saved. `on_step` gets the share done."""
        self._began = self._clock() - (self.history[-1].seconds if self.history else 0)
        while not self._group.broadcast(self._finished()):
            number = len(self.history) + 1
            losses = self._train_epoch(number - 1, on_step)
            if self.learner.diverged:
                raise PestwatchError(f"training diverged in epoch {number}; lower the learning_rate")
            epoch = Epoch(number, self._seconds(), self.learner.rate, *losses)
            if self._group.is_main:
                epoch = self._validate_and_save(epoch, on_validated_photo)
            self.history.append(epoch)
            yield epoch

    def failure_to_learn(self) -> str | None:
        """After the run, if its model is of no use: that fact, and what to try."""
        best = best_epoch(self.history)
        if best is None or (best.map50 or 0) >= USELESS_MAP50:
            return None
        remedy = (
            f"It made only {self.learner.updates} updates: raise --minutes or --epochs, or lower --size."
            if self.learner.updates < FEW_UPDATES
            else "Check that the boxes fit the photos, and that the validation photos are like the others."
        )
        return f"The model has learnt next to nothing (mAP50 {best.map50:.3f}). {remedy}"

    def _seconds(self) -> float:
        return self._clock() - self._began

    def _progress(self, epochs_done: float) -> float:
        if self.recipe.minutes:
            return min(self._seconds() / (60 * self.recipe.minutes), 1)
        return epochs_done / self.recipe.epochs

    def _finished(self) -> bool:
        if not self.history or self.history[-1].map50_95 is None:
            return False
        best = best_epoch(self.history)
        stale = len(self.history) - best.epoch if best else 0
        return self._progress(len(self.history)) >= 1 or stale >= (self.recipe.patience or math.inf)

    def _batches(self, epoch: int) -> Iterator[Batch]:
        recipe, device = self.recipe, self._group.device
        workers = min(usable_cores(), 8) if device.type == "cuda" else 0
        workers = workers if recipe.workers is None else recipe.workers
        samples = steps = 0
        for part in shuffled_parts(self._sampler, np.random.default_rng([recipe.seed, epoch])):
            samples += len(part)
            first, steps = steps, math.ceil(samples / recipe.batch)
            # The last batch is filled from the start: BatchNorm over pooled features fails on a single image.
            rows = np.resize(part, (steps - first, recipe.batch))
            yield from batches(self._sampler, self._orders(epoch, first, rows), workers, device)

    def _orders(self, epoch: int, first_step: int, rows: Indices) -> Iterator[Order]:
        rank, processes = self._group.rank, self._group.size
        for step, indices in enumerate(rows, first_step):
            seed = [self.recipe.seed, epoch, step + 1, rank]
            yield Order(indices[rank::processes].tolist(), seed, self._progress(epoch + step / self._steps))

    def _train_epoch(self, epoch: int, on_step: Callable[[float], None]) -> list[float]:
        recipe, losses = self.recipe, []
        for step, batch in enumerate(self._batches(epoch), 1):
            done = epoch + step / self._steps
            progress = self._group.broadcast(self._progress(done)) if recipe.minutes else self._progress(done)
            warmth = (
                max(done / recipe.warmup_epochs, progress / LONGEST_WARMUP) if recipe.warmup_epochs else 1
            )
            self.learner.schedule(min(progress, 1), min(warmth, 1))
            losses.append(self.learner.learn(batch, flush=step == self._steps or progress >= 1))
            on_step(progress)
            if recipe.minutes and progress >= 1:
                break
        return torch.stack(losses).nanmean(0).tolist()

    def _validate_and_save(self, epoch: Epoch, on_photo: Callable[[], None]) -> Epoch:
        if self._validator.is_due(epoch.epoch, self._progress(epoch.epoch)):
            model = Model(self.folder.last, self.manifest)
            self.learner.make_room()
            open_engine = open_torch_engine if self._group.device.type == "cuda" else TorchEngine
            with Detector(model, open_engine(model, self.learner.average)) as detector:
                map50, map50_95, thresholds = self._validator.score(detector, on_photo)
            epoch = replace(epoch, seconds=self._seconds(), map50=map50, map50_95=map50_95)
            self.manifest = replace(self.manifest, thresholds=self.recipe.manifest.thresholds or thresholds)
        history = [*self.history, epoch]
        checkpoint = Checkpoint(self.learner.average, self.manifest, self._design)
        save_checkpoint(self.folder.last, checkpoint)
        if best_epoch(history) in (epoch, None):
            save_checkpoint(self.folder.best, checkpoint)
        self.folder.save(history, self.learner.state())
        return epoch
