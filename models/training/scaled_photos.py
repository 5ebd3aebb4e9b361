"""Labelled photos at the scale that `detect` gives them."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ...edge.capture.photo import photo_frame
from ...edge.core.arrays import Indices
from ...edge.core.machine import usable_cores
from ...edge.core.resizing import resize
from ...edge.detect.framing import Framing
from ...edge.model.description import Model
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from .augmentation import Sample

FEWEST_HELD = 8  # however small the cache; with fewer, a batch would show one scene


class ScaledPhotos:
    """A set that fits the cache is decoded once. Of a larger one, the photos last asked for by `hold` are."""

    def __init__(self, photos: Sequence[LabelledPhoto], manifest: Manifest, cache_gigabytes: float) -> None:
        self._photos, self._classes = photos, manifest.classes
        self._framing = Framing.choose(Model(Path(), manifest))
        self._layouts = [self._framing.labelled_layout((p.width, p.height), p.xyxy) for p in photos]
        self.sizes = [layout.scaled for layout in self._layouts]
        self._bytes = 3 * np.prod(self.sizes, 1, np.int64)
        cachefuls = math.ceil(self._bytes.sum() / max(cache_gigabytes * 1e9, 1))
        self.cachefuls = max(min(cachefuls, len(photos) // FEWEST_HELD), 1)
        self._held: dict[int, Sample] = {}
        if self.cachefuls == 1:
            self.hold(range(len(photos)))

    def __getitem__(self, index: int) -> Sample:
        return self._held[index] if index in self._held else self._load(index)

    def deal(self, rng: np.random.Generator) -> list[Indices]:
        """The photos' numbers, at random, in parts that each fit the cache."""
        order = rng.permutation(len(self._photos))
        filled = np.cumsum(self._bytes[order])
        ends = np.searchsorted(filled, filled[-1] * np.arange(1, self.cachefuls) / self.cachefuls, "right")
        return [part for part in np.split(order, ends) if len(part)]

    def hold(self, indices: Sequence[int]) -> None:
        self._held = {index: self._held[index] for index in indices if index in self._held}
        missing = [index for index in indices if index not in self._held]
        with ThreadPoolExecutor(min(usable_cores(), 16)) as pool:
            self._held.update(zip(missing, pool.map(self._load, missing), strict=True))

    def _load(self, index: int) -> Sample:
        photo, layout = self._photos[index], self._layouts[index]
        image = resize(self._framing.pixels(photo_frame(photo.path), layout), layout.scaled)
        factors = np.tile(np.divide(layout.scaled, (photo.width, photo.height)), 2).astype(np.float32)
        # A photo that boxes only some species is one large region, ignored for the others.
        regions = np.vstack([photo.ignored, [0, 0, photo.width, photo.height]]).astype(np.float32)
        unboxed = np.ones((len(regions), len(self._classes)), bool)
        unboxed[-1] = ~photo.exhaustive(self._classes)
        kept = unboxed.any(1)
        class_id = photo.class_ids(self._classes)
        return Sample(image, photo.xyxy * factors, class_id, regions[kept] * factors, unboxed[kept])
