"""Training samples from labelled photos."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ...edge.capture.photo import photo_frame
from ...edge.core.arrays import Boxes, Indices
from ...edge.core.boxes import centres, iou, overlapping_pairs
from ...edge.core.errors import PestwatchError
from ...edge.core.resizing import resize
from ...edge.detect.framing import Framing
from ...edge.model.description import Model
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from .augmentation import Sample, crop, mosaic, recolour, warp
from .recipe import Recipe

MOSAIC_TRIES = 4
CROPS_ON_AN_INSECT = 0.5  # the rest fall anywhere, and teach the background


class ScaledPhotos:
    """Photos at the scale that `detect` gives them, decoded once for as many as the cache holds."""

    def __init__(self, photos: Sequence[LabelledPhoto], manifest: Manifest, cache_gigabytes: float) -> None:
        self._photos, self._classes = photos, manifest.classes
        self._framing = Framing.choose(Model(Path(), manifest))
        self.sizes = [self._framing.layout((photo.width, photo.height)).scaled for photo in photos]
        held = np.count_nonzero(np.cumsum(3 * np.prod(self.sizes, 1)) <= cache_gigabytes * 1e9)
        with ThreadPoolExecutor(4) as pool:
            self._cache = list(pool.map(self._load, range(held)))

    def __getitem__(self, index: int) -> Sample:
        return self._cache[index] if index < len(self._cache) else self._load(index)

    def _load(self, index: int) -> Sample:
        photo = self._photos[index]
        frame = photo_frame(photo.path)
        layout = self._framing.layout(frame.size)
        image = resize(self._framing.pixels(frame, layout), layout.scaled)
        factors = np.tile(np.divide(layout.scaled, frame.size), 2).astype(np.float32)
        return Sample(image, photo.xyxy * factors, photo.class_ids(self._classes))


class PhotoSource:
    """An epoch shows each photo once or, where the model tiles, as many crops as would cover it."""

    def __init__(self, photos: Sequence[LabelledPhoto], manifest: Manifest, recipe: Recipe) -> None:
        self._size, self._settings = recipe.size, recipe.augmentation
        self._plain_from = 1 - min(self._settings.plain_epochs / recipe.epochs, 0.25)
        self._cropping = manifest.tile != "off"
        self._photos = ScaledPhotos(photos, manifest, recipe.cache_gigabytes)
        crops = [math.ceil(w * h / self._size**2) if self._cropping else 1 for w, h in self._photos.sizes]
        self._photo_of = np.repeat(np.arange(len(photos)), crops)

        self._kinds = [frozenset(photos[number].labels) for number in self._photo_of.tolist()]
        self._companions: dict[frozenset[str], list[Indices]] = {}
        if self._settings.together is not None:
            groups = [frozenset(group) for group in self._settings.together]
            if unknown := frozenset().union(*groups) - set(manifest.classes):
                raise PestwatchError(f"augmentation.together names '{min(unknown)}'; use the data's classes")
            for kind in set(self._kinds):
                allowed = [group for group in groups if kind <= group] or [kind]
                self._companions[kind] = [np.flatnonzero([k <= g for k in self._kinds]) for g in allowed]

    def __len__(self) -> int:
        return len(self._photo_of)

    def sample(self, index: int, rng: np.random.Generator, progress: float) -> Sample:
        mosaic_due = progress < self._plain_from and rng.random() < self._settings.mosaic
        sample = self._mosaic(index, rng) if mosaic_due else self._view(index, rng)
        return recolour(warp(sample, self._size, self._settings, rng), self._settings.hsv, rng)

    def _view(self, index: int, rng: np.random.Generator) -> Sample:
        photo = self._photos[self._photo_of[index]]
        if not self._cropping:
            return photo
        limit = np.maximum(np.array(photo.image.shape[1::-1]) - self._size, 0)
        corner = rng.uniform(0, limit)
        if len(photo.xyxy) and rng.random() < CROPS_ON_AN_INSECT:
            corner = np.clip(rng.choice(centres(photo.xyxy)) - rng.uniform(0, self._size, 2), 0, limit)
        left, top = corner.astype(int).tolist()
        return crop(photo, left, top, left + self._size, top + self._size)

    def _mosaic(self, index: int, rng: np.random.Generator) -> Sample:
        pools = self._companions.get(self._kinds[index])
        for _ in range(MOSAIC_TRIES):
            others = rng.choice(pools[rng.integers(len(pools))] if pools else len(self), 3)
            joined = mosaic([self._view(n, rng) for n in rng.permutation([index, *others])], self._size, rng)
            if self._settings.max_overlap == 1 or _worst_overlap(joined.xyxy) <= self._settings.max_overlap:
                return joined
        return self._view(index, rng)


def _worst_overlap(xyxy: Boxes) -> float:
    first, second = overlapping_pairs(xyxy, xyxy)
    return float(iou(xyxy[first], xyxy[second])[first != second].max(initial=0))
