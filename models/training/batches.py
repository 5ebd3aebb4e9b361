"""The samplers, and how their samples become batches."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ...edge.core.arrays import Indices
from ...edge.core.errors import PestwatchError
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from ..scout.cards import ArenaSource, CardSource
from .assignment import Objects, Regions
from .augmentation import Sample, joined_labels
from .photo_sampler import PhotoSampler
from .recipe import Recipe


class Sampler(Protocol):
    def __len__(self) -> int:
        """Samples in an epoch."""

    def sample(self, index: int, rng: np.random.Generator, progress: float) -> Sample:
        """An augmented square of the recipe's size, drawn with `rng` alone. `progress` runs from 0 to 1."""


SAMPLERS: dict[str, Callable[[Sequence[LabelledPhoto], Manifest, Recipe], Sampler]] = {
    "photos": PhotoSampler,
    "cards": CardSource,
    "arenas": ArenaSource,
}


def open_sampler(photos: Sequence[LabelledPhoto], manifest: Manifest, recipe: Recipe) -> Sampler:
    if recipe.source not in SAMPLERS:
        raise PestwatchError(f"there is no sample source '{recipe.source}'; use one of {', '.join(SAMPLERS)}")
    return SAMPLERS[recipe.source](photos, manifest, recipe)


def shuffled_parts(sampler: Sampler, rng: np.random.Generator) -> Iterator[Indices]:
    """An epoch's sample numbers. Draw all of one part before asking for the next."""
    if isinstance(sampler, PhotoSampler):
        return sampler.shuffled_parts(rng)
    return iter([rng.permutation(len(sampler))])


class Order(NamedTuple):
    """All that decides a batch, so that any worker process makes the same one."""

    indices: list[int]
    seed: list[int]
    progress: float


class Batch(NamedTuple):
    images: Tensor  # BGR bytes, (batch, height, width, 3)
    objects: Objects
    ignored: Regions


class _Batches(Dataset[Batch | PestwatchError]):
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def __getitem__(self, order: Order) -> Batch | PestwatchError:
        rng = np.random.default_rng(order.seed)
        try:
            samples = [self._sampler.sample(index, rng, order.progress) for index in order.indices]
        except PestwatchError as error:
            return error  # raised in a worker, it would come back wrapped in a traceback
        xyxy, class_id, regions, unboxed = joined_labels(samples)
        box_owners, region_owners = (
            np.repeat(np.arange(len(samples)), counts)
            for counts in zip(*((len(sample.xyxy), len(sample.ignored)) for sample in samples), strict=True)
        )
        return Batch(
            torch.from_numpy(np.stack([sample.image for sample in samples])),
            Objects(*map(torch.from_numpy, (box_owners, class_id.astype(np.int64), xyxy.astype(np.float32)))),
            Regions(*map(torch.from_numpy, (region_owners, unboxed, regions))),
        )


def batches(sampler: Sampler, orders: Iterable[Order], workers: int, device: torch.device) -> Iterator[Batch]:
    """The batches ordered, on the device."""
    loader = DataLoader(
        _Batches(sampler),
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
        ignored = (part.to(device, non_blocking=True) for part in batch.ignored)
        yield Batch(images, Objects(*objects), Regions(*ignored))
