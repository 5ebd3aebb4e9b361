"""Splits a set by class, keeping the copies of a photo together."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, compress

from ...edge.core.errors import PestwatchError
from .copies import copy_groups
from .photos import LabelledPhoto

SPLITS = ("train", "val", "test")
_Group = list[LabelledPhoto]


def split_by_class(
    photos: list[LabelledPhoto], shares: Sequence[float], wider: Sequence[float] | None = None
) -> dict[str, list[LabelledPhoto]]:
    """The same photos always split the same way, so a model is scored on what its training left out.

    `wider` shares only move further photos out of `train`, so that this holds with or without them.
    """
    strata = _strata(photos, copy_groups([photo.path for photo in photos]))
    splits: dict[str, list[LabelledPhoto]] = {name: [] for name in compress(SPLITS, shares)}
    for label, stratum in sorted(strata.items()):
        random.Random(label).shuffle(stratum)
        for name, part in zip(splits, _deal(stratum, [*filter(None, shares)], wider or ()), strict=True):
            splits[name] += chain.from_iterable(part)
    return splits


def grouped_folds(photos: list[LabelledPhoto], names: Sequence[str], count: int) -> list[list[LabelledPhoto]]:
    """Photos of one name, and copies, share a fold. Each class is spread as evenly as that allows."""
    from scipy.cluster.hierarchy import DisjointSet  # `export` reads data sets without the train extra

    joined, firsts = DisjointSet(range(len(photos))), dict[str, int]()
    for index, original in enumerate(copy_groups([photo.path for photo in photos])):
        joined.merge(index, original)
        joined.merge(index, firsts.setdefault(names[index], index))
    folds: list[_Group] = [[] for _ in range(count)]
    strata = _strata(photos, [joined[index] for index in range(len(photos))])
    for label in sorted(strata, key=lambda label: (not label, label)):  # photos with no box fill up
        taken = [0] * count
        random.Random(label).shuffle(strata[label])
        for group in sorted(strata[label], key=len, reverse=True):
            emptiest = min(range(count), key=lambda n: (taken[n], len(folds[n])))
            taken[emptiest] += len(group)
            folds[emptiest] += group
    if (usable := sum(len(stratum) for label, stratum in strata.items() if label)) < count:
        raise PestwatchError(
            f"the photos with boxes fall into {usable} groups, too few for {count} folds; "
            "lower --folds, or give a finer --group"
        )
    return folds


def _strata(photos: list[LabelledPhoto], group_numbers: Sequence[int]) -> dict[str, list[_Group]]:
    """A group goes with its rarest class, which has the fewest other chances to reach every split."""
    groups = defaultdict(list)
    for photo, group in zip(photos, group_numbers, strict=True):
        groups[group].append(photo)
    frequency = Counter(label for photo in photos for label in set(photo.labels))
    strata = defaultdict(list)
    for members in groups.values():
        labels = {label for photo in members for label in photo.labels}
        strata[min(labels, key=lambda label: (frequency[label], label), default="")].append(members)
    return strata


def _deal(groups: list[_Group], shares: Sequence[float], wider: Sequence[float]) -> list[list[_Group]]:
    parts: list[list[_Group]] = [[] for _ in shares]
    taken = [0] * len(shares)
    for group in groups:
        emptiest = min(range(len(shares)), key=lambda n: (taken[n] / shares[n], -shares[n]))
        taken[emptiest] += len(group)
        parts[emptiest].append(group)
    train = parts[0]
    for part, count, share in zip(parts[1:], taken[1:], wider[1:], strict=False):
        while len(train) > 1 and count + len(train[-1]) / 2 < sum(taken) * share / sum(wider):
            count += len(train[-1])
            part.append(train.pop())
    return parts
