"""Training samples from labelled photos."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...edge.core.arrays import Boxes, Indices
from ...edge.core.boxes import centres, iou, overlapping_pairs
from ...edge.core.errors import PestwatchError
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from ..data.text import class_name
from .augmentation import Sample, crop, flip, mosaic, recolour, warp
from .recipe import Recipe
from .scaled_photos import ScaledPhotos

MOSAIC_TRIES = 4
CROPS_ON_AN_INSECT = 0.5  # the rest fall anywhere, and teach the background
RARE_SHARE = 0.5  # of the commonest class's photos


class PhotoSampler:
    """An epoch shows each photo once or, where the model tiles, as many crops as would cover it."""

    def __init__(self, photos: Sequence[LabelledPhoto], manifest: Manifest, recipe: Recipe) -> None:
        self._size, self._settings = recipe.size, recipe.augmentation
        self._plain_from = 1 - min(self._settings.plain_epochs / recipe.epochs, 0.25)
        self._cropping = manifest.tile != "off"
        self._kinds = [frozenset(photo.labels) for photo in photos]
        self._groups = [_known(g, "together", manifest) for g in self._settings.together or ()]
        doubled = self._settings.flip_oversample
        doubled_classes = (
            _rare(self._kinds) if doubled == "rare" else _known(doubled, "flip_oversample", manifest)
        )

        self._photos = ScaledPhotos(photos, manifest, recipe.cache_gigabytes)
        crops = [math.ceil(w * h / self._size**2) if self._cropping else 1 for w, h in self._photos.sizes]
        originals = np.repeat(np.arange(len(photos)), crops)
        has_copy = np.array([bool(kind & doubled_classes) for kind in self._kinds])
        self._photo_of = np.concatenate([originals, originals[has_copy[originals]]])
        self._first_copy = len(originals)
        self._draw_from(np.arange(len(self)))

    def __len__(self) -> int:
        return len(self._photo_of)

    def shuffled_parts(self, rng: np.random.Generator) -> Iterator[Indices]:
        """An epoch's samples, a cacheful of photos at a time, so that each photo is decoded only once."""
        if self._photos.cachefuls == 1:
            yield rng.permutation(len(self))
            return
        for held in self._photos.deal(rng):
            self._photos.hold(held.tolist())
            self._draw_from(np.flatnonzero(np.isin(self._photo_of, held)))
            yield rng.permutation(self._at_hand)

    def sample(self, index: int, rng: np.random.Generator, progress: float) -> Sample:
        mosaic_due = progress < self._plain_from and rng.random() < self._settings.mosaic
        sample = self._mosaic(index, rng) if mosaic_due else self._view(index, rng, self._margin)
        return recolour(warp(sample, self._size, self._settings, rng), self._settings.hsv, rng)

    @property
    def _margin(self) -> int:
        """Around a crop, so that zooming out shows more of the photo, and not grey."""
        return max(math.ceil(self._size * (1 / min(self._settings.scale) - 1) / 2), 0)

    def _draw_from(self, indices: Indices) -> None:
        self._at_hand = indices
        self._companions: dict[frozenset[str], list[Indices]] = {}

    def _view(self, index: int, rng: np.random.Generator, margin: int = 0) -> Sample:
        view = self._photos[self._photo_of[index]]
        if self._cropping:
            limit = np.maximum(np.array(view.image.shape[1::-1]) - self._size, 0)
            corner = rng.uniform(0, limit)
            if len(view.xyxy) and rng.random() < CROPS_ON_AN_INSECT:
                corner = np.clip(rng.choice(centres(view.xyxy)) - rng.uniform(0, self._size, 2), 0, limit)
            room = np.minimum(np.minimum(corner, limit - corner), margin).astype(int)
            low = corner.astype(int)
            view = crop(view, *(low - room).tolist(), *(low + self._size + room).tolist())
        return view if index < self._first_copy else flip(view, upside_down=index % 2 == 0)

    def _mosaic(self, index: int, rng: np.random.Generator) -> Sample:
        pools = self._pools(self._kinds[self._photo_of[index]])
        for _ in range(MOSAIC_TRIES):
            others = rng.choice(pools[rng.integers(len(pools))], 3)
            joined = mosaic([self._view(n, rng) for n in rng.permutation([index, *others])], self._size, rng)
            if self._settings.max_overlap == 1 or _worst_overlap(joined.xyxy) <= self._settings.max_overlap:
                return joined
        return self._view(index, rng, self._margin)

    def _pools(self, kind: frozenset[str]) -> list[Indices]:
        """The samples that may join a photo of these classes: one pool for each group that it fits."""
        if self._settings.together is None:
            return [self._at_hand]
        if kind not in self._companions:
            allowed = [group for group in self._groups if kind <= group] or [kind]
            fitting = (np.array([other <= group for other in self._kinds]) for group in allowed)
            self._companions[kind] = [self._at_hand[fits[self._photo_of[self._at_hand]]] for fits in fitting]
        return self._companions[kind]


def _known(names: Iterable[str], setting: str, manifest: Manifest) -> frozenset[str]:
    classes = frozenset(map(class_name, names))
    if unknown := classes - set(manifest.classes):
        raise PestwatchError(f"augmentation.{setting} names '{min(unknown)}'; use the data's classes")
    return classes


def _rare(kinds: Sequence[frozenset[str]]) -> frozenset[str]:
    photos = Counter(name for kind in kinds for name in kind)
    return frozenset(name for name, count in photos.items() if count <= RARE_SHARE * max(photos.values()))


def _worst_overlap(xyxy: Boxes) -> float:
    first, second = overlapping_pairs(xyxy, xyxy)
    return float(iou(xyxy[first], xyxy[second])[first != second].max(initial=0))
