"""What a set holds, for a look before training on it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...edge.core.boxes import area
from .copies import copy_groups
from .dataset import Dataset

_EXAMPLES = 3
_HELD_OUT = {"val": "validation", "test": "test"}


@dataclass(frozen=True)
class Survey:
    boxes: dict[str, Counter[str]]  # by split, then class
    sides: dict[str, list[float]]  # by class: the 5th, 50th and 95th percentile of √area, in pixels


def survey(dataset: Dataset) -> Survey:
    boxes = {
        split: Counter(label for photo in photos for label in photo.labels)
        for split, photos in dataset.splits.items()
    }
    photos = dataset.photos("all")
    every_side = np.sqrt(np.concatenate([area(photo.xyxy) for photo in photos]))
    labels = np.array([label for photo in photos for label in photo.labels])
    sides = {
        str(name): np.percentile(every_side[labels == name], [5, 50, 95]).tolist() for name in set(labels)
    }
    return Survey(boxes, sides)


def copy_warnings(dataset: Dataset, splits: Sequence[str] = tuple(_HELD_OUT)) -> Iterator[str]:
    """Lines about the photos of these splits that copy a training photo, and about exact duplicates."""
    for split, pairs in leaks(dataset, splits).items():
        total = len(dataset.splits[split])
        yield (
            f"{len(pairs)} of {total} {_HELD_OUT[split]} photos ({len(pairs) / total:.0%}) "
            "copy a training photo, and so flatter the scores."
        )
        yield from (f"  {copy} copies {original}" for copy, original in pairs[:_EXAMPLES])
    if pairs := duplicates(dataset):
        yield f"Photos that are exact duplicates of others, and so count twice: {len(pairs)}."
        yield from (f"  {copy} is {original}" for copy, original in pairs[:_EXAMPLES])


def leaks(dataset: Dataset, splits: Sequence[str]) -> dict[str, list[tuple[Path, Path]]]:
    """By split, or for "all": each held-out photo that copies a training photo, and that photo."""
    train = [photo.path for photo in dataset.splits.get("train", ())]
    chosen = [name for name in _HELD_OUT if {name, "all"} & {*splits} and name not in dataset.made_splits]
    held_out = [(split, photo.path) for split in chosen for photo in dataset.splits.get(split, ())]
    if not train or not held_out:
        return {}
    groups = copy_groups(train + [path for _, path in held_out])
    found = defaultdict(list)
    for (split, path), first in zip(held_out, groups[len(train) :], strict=True):
        if first < len(train):
            found[split].append((path, train[first]))
    return dict(found)


def duplicates(dataset: Dataset) -> list[tuple[Path, Path]]:
    """Each file that has the same bytes as an earlier one, and that one."""
    sizes = {photo.path: photo.path.stat().st_size for photo in dataset.photos("all")}
    sharing = Counter(sizes.values())
    firsts: dict[bytes, Path] = {}
    pairs = [
        (path, firsts.setdefault(hashlib.sha256(path.read_bytes()).digest(), path))
        for path, size in sizes.items()
        if sharing[size] > 1
    ]
    return [(path, first) for path, first in pairs if path != first]
