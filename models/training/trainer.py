"""The training loop."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ...edge.core.errors import PestwatchError
from ...edge.core.machine import usable_cores
from ...edge.detect.detector import Detector
from ...edge.model.description import Model
from ..architectures import Design
from ..checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ..data.dataset import Dataset
from ..evaluation.average_precision import precision_table
from ..evaluation.matching import best_thresholds
from ..evaluation.predictions import candidates, true_boxes
from ..networks.pretrained import load_published
from ..networks.ranger import Ranger
from ..torch_engine import TorchEngine, open_torch_engine
from .devices import Team
from .framing import plan_manifest
from .learner import Learner
from .recipe import Recipe
from .run_folder import Epoch, RunFolder, best_epoch
from .sources import Order, batches, open_samples

LONGEST_WARMUP = 0.2  # of the run

_log = logging.getLogger(__name__)


class Trainer:
    """Trains into a folder, going on from where the same run stopped if it is found there."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        out: Path,
        team: Team | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self.recipe, self._team = recipe, team or Team(torch.device("cpu"))
        if recipe.batch % self._team.size or recipe.batch < 2 * self._team.size:
            raise PestwatchError(
                f"give a batch that {self._team.size} processes share evenly, 2 or more each"
            )
        photos, self._validation = dataset.photos("train"), dataset.photos("val")
        if not any(photo.labels for photo in self._validation):
            raise PestwatchError("the validation photos have no boxes; check that their labels are in place")
        self._design = Design(recipe.architecture, len(dataset.classes), recipe.switches)
        self.manifest = plan_manifest(recipe, photos, dataset.classes)
        self.folder = RunFolder(out, recipe, _fingerprint(dataset))
        self.history, state = self._team.agree(self.folder.resume() if self._team.leads else ([], None))

        torch.manual_seed(recipe.seed)
        network = self._design.build()
        if recipe.weights:
            self._start_from(load_checkpoint(recipe.weights), network)
        elif isinstance(network, Ranger) and recipe.backbone and not state:
            load_published(network.backbone, recipe.backbone)
        self.learner = Learner(network, recipe, self._team)
        if state:
            self.learner.restore(state)
        self._source = open_samples(photos, self.manifest, recipe)
        self._steps = math.ceil(len(self._source) / recipe.batch)
        self._began = 0.0

    def _start_from(self, start: Checkpoint, network: nn.Module) -> None:
        own, theirs = network.state_dict(), start.network.state_dict()
        fitting = {
            name: value for name, value in theirs.items() if name in own and own[name].shape == value.shape
        }
        network.load_state_dict(fitting, strict=False)
        self.manifest = replace(
            self.manifest,
            origin=self.manifest.origin or f"fine-tuned from {Path(self.recipe.weights or '').name}",
            licence=self.manifest.licence or start.manifest.licence,
        )
        if self._team.leads:
            _log.info("Starting from %s: %d of %d tensors fit.", self.recipe.weights, len(fitting), len(own))

    def epochs(self, on_step: Callable[[float], None] = lambda progress: None) -> Iterator[Epoch]:
        """Train to the end, yielding each epoch once it is saved. `on_step` gets the share done."""
        self._began = self._clock() - (self.history[-1].seconds if self.history else 0)
        while not self._team.agree(self._finished()):
            number = len(self.history) + 1
            losses = self._train_epoch(number - 1, on_step)
            if self.learner.diverged:
                raise PestwatchError(f"training diverged in epoch {number}; lower the learning_rate")
            epoch = Epoch(number, self._clock() - self._began, self.learner.rate, *losses)
            if self._team.leads:
                epoch = self._validate_and_save(epoch)
            self.history.append(epoch)
            yield epoch

    def _progress(self, epochs_done: float) -> float:
        if self.recipe.minutes:
            return min((self._clock() - self._began) / (60 * self.recipe.minutes), 1)
        return epochs_done / self.recipe.epochs

    def _finished(self) -> bool:
        if not self.history or self.history[-1].map50_95 is None:
            return False
        best = best_epoch(self.history)
        stale = len(self.history) - best.epoch if best else 0
        return self._progress(len(self.history)) >= 1 or stale >= (self.recipe.patience or math.inf)

    def _orders(self, epoch: int) -> Iterator[Order]:
        seed, team = self.recipe.seed, self._team
        # The last batch is filled from the start: BatchNorm over pooled features fails on a single image.
        shuffled = np.random.default_rng([seed, epoch]).permutation(len(self._source))
        for step, indices in enumerate(np.resize(shuffled, (self._steps, self.recipe.batch))):
            progress = self._progress(epoch + step / self._steps)
            yield Order(
                indices[team.rank :: team.size].tolist(), [seed, epoch, step + 1, team.rank], progress
            )

    def _train_epoch(self, epoch: int, on_step: Callable[[float], None]) -> list[float]:
        recipe, device = self.recipe, self._team.device
        workers = min(usable_cores(), 8) if device.type == "cuda" else 0
        workers = workers if recipe.workers is None else recipe.workers
        losses = []
        for step, batch in enumerate(batches(self._source, self._orders(epoch), workers, device), 1):
            done = epoch + step / self._steps
            progress = self._team.agree(self._progress(done)) if recipe.minutes else self._progress(done)
            warmth = (
                max(done / recipe.warmup_epochs, progress / LONGEST_WARMUP) if recipe.warmup_epochs else 1
            )
            self.learner.schedule(min(progress, 1), min(warmth, 1))
            losses.append(self.learner.learn(batch, flush=step == self._steps or progress >= 1))
            on_step(progress)
            if recipe.minutes and progress >= 1:
                break
        return torch.stack(losses).nanmean(0).tolist()

    def _validate_and_save(self, epoch: Epoch) -> Epoch:
        if epoch.epoch % self.recipe.validate_every == 0 or self._progress(epoch.epoch) >= 1:
            model = Model(self.folder.last, self.manifest)
            self.learner.make_room()
            open_engine = open_torch_engine if self._team.device.type == "cuda" else TorchEngine
            with Detector(model, open_engine(model, self.learner.average)) as detector:
                found = candidates(detector, self._validation)
            truth, classes = true_boxes(self._validation, self.manifest.classes), self._design.classes
            map50, map50_95 = precision_table(truth, found, classes).mean()
            epoch = replace(epoch, seconds=self._clock() - self._began, map50=map50, map50_95=map50_95)
            if not self.recipe.manifest.thresholds:
                self.manifest = replace(self.manifest, thresholds=best_thresholds(truth, found, classes))
        history = [*self.history, epoch]
        checkpoint = Checkpoint(self.learner.average, self.manifest, self._design)
        save_checkpoint(self.folder.last, checkpoint)
        if best_epoch(history) in (epoch, None):
            save_checkpoint(self.folder.best, checkpoint)
        self.folder.save(history, self.learner.state())
        return epoch


def _fingerprint(dataset: Dataset) -> str:
    """Follows the classes, names and labels, and so survives moving the folder."""
    digest = hashlib.sha256(repr(dataset.classes).encode())
    for photo in dataset.photos("train") + dataset.photos("val"):
        digest.update(repr((photo.path.name, photo.labels)).encode() + photo.xyxy.tobytes())
    return digest.hexdigest()
