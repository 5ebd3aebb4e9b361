"""Where samples come from, and how they become batches."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ...edge.core.errors import PestwatchError
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from ..scout.cards import CardSource
from .assignment import Objects
from .augmentation import Sample
from .photo_source import PhotoSource
from .recipe import Recipe


class SampleSource(Protocol):
    def __len__(self) -> int:
        """Samples in an epoch."""

    def sample(self, index: int, rng: np.random.Generator, progress: float) -> Sample:
        """An augmented square of the recipe's size, drawn with `rng` alone. `progress` runs from 0 to 1."""


SOURCES: dict[str, Callable[[Sequence[LabelledPhoto], Manifest, Recipe], SampleSource]] = {
    "photos": PhotoSource,
    "cards": CardSource,
}


def open_samples(photos: Sequence[LabelledPhoto], manifest: Manifest, recipe: Recipe) -> SampleSource:
    if recipe.source not in SOURCES:
        raise PestwatchError(f"there is no sample source '{recipe.source}'; use {' or '.join(SOURCES)}")
    return SOURCES[recipe.source](photos, manifest, recipe)


class Order(NamedTuple):
    """All that decides a batch, so that any worker process makes the same one."""

    indices: list[int]
    seed: list[int]
    progress: float


class Batch(NamedTuple):
    images: Tensor  # BGR bytes, (batch, height, width, 3)
    objects: Objects


class _Batches(Dataset[Batch | PestwatchError]):
    def __init__(self, source: SampleSource) -> None:
        self._source = source

    def __getitem__(self, order: Order) -> Batch | PestwatchError:
        rng = np.random.default_rng(order.seed)
        try:
            samples = [self._source.sample(index, rng, order.progress) for index in order.indices]
        except PestwatchError as error:
            return error  # raised in a worker, it would come back wrapped in a traceback
        images, boxes, ids = zip(*samples, strict=True)
        owners = np.repeat(np.arange(len(samples)), [len(xyxy) for xyxy in boxes])
        columns = owners, np.concatenate(ids).astype(np.int64), np.concatenate(boxes).astype(np.float32)
        return Batch(torch.from_numpy(np.stack(images)), Objects(*map(torch.from_numpy, columns)))


def batches(
    source: SampleSource, orders: Iterable[Order], workers: int, device: torch.device
) -> Iterator[Batch]:
    """The batches ordered, on the device."""
    loader = DataLoader(
        _Batches(source),
        batch_size=None,
        sampler=orders,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        # Forked workers share the cache of photos; others would each be sent a copy.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
    )
    for batch in loader:
        if isinstance(batch, PestwatchError):
            raise batch
        images, *objects = (part.to(device, non_blocking=True) for part in (batch.images, *batch.objects))
        yield Batch(images, Objects(*objects))
