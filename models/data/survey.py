"""What a set holds, for a look before training on it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...edge.core.boxes import area
from .copies import copy_groups
from .dataset import Dataset


@dataclass(frozen=True)
class Survey:
    boxes: dict[str, Counter[str]]  # by split, then class
    sides: dict[str, list[float]]  # by class: the 5th, 50th and 95th percentile of √area, in pixels
    leaks: list[tuple[Path, Path]]  # a validation photo, and the training photo that it is a copy of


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

    train = dataset.photos("train")
    paths = [photo.path for photo in train + dataset.photos("val")]
    groups = [] if dataset.split_here else copy_groups(paths)  # a split made here keeps copies together
    leaks = [(paths[n], paths[first]) for n, first in enumerate(groups) if first < len(train) <= n]
    return Survey(boxes, sides, leaks)
