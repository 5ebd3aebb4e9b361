"""Splits a set by class, keeping the copies of a photo together."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, compress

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
    groups = defaultdict(list)
    for photo, group in zip(photos, copy_groups([photo.path for photo in photos]), strict=True):
        groups[group].append(photo)

    # A group goes with its rarest class, which has the fewest other chances to reach every split.
    frequency = Counter(label for photo in photos for label in set(photo.labels))
    strata = defaultdict(list)
    for members in groups.values():
        labels = {label for photo in members for label in photo.labels}
        strata[min(labels, key=lambda label: (frequency[label], label), default="")].append(members)

    splits: dict[str, list[LabelledPhoto]] = {name: [] for name in compress(SPLITS, shares)}
    for label, stratum in sorted(strata.items()):
        random.Random(label).shuffle(stratum)
        for name, part in zip(splits, _deal(stratum, [*filter(None, shares)], wider or ()), strict=True):
            splits[name] += chain.from_iterable(part)
    return splits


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
