"""Splits a set by class, keeping the copies of a photo together."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping

from .copies import copy_groups
from .photos import LabelledPhoto


def split_by_class(
    photos: list[LabelledPhoto], shares: Mapping[str, float]
) -> dict[str, list[LabelledPhoto]]:
    """The same photos always split the same way, so a model is scored on what its training left out."""
    groups = defaultdict(list)
    for photo, group in zip(photos, copy_groups([photo.path for photo in photos]), strict=True):
        groups[group].append(photo)

    # A group goes with its rarest class, which has the fewest other chances to reach every split.
    frequency = Counter(label for photo in photos for label in set(photo.labels))
    strata = defaultdict(list)
    for members in groups.values():
        labels = {label for photo in members for label in photo.labels}
        strata[min(labels, key=lambda label: (frequency[label], label), default="")].append(members)

    splits: dict[str, list[LabelledPhoto]] = {name: [] for name, share in shares.items() if share}
    for label, stratum in sorted(strata.items()):
        random.Random(label).shuffle(stratum)
        taken = dict.fromkeys(splits, 0)
        for members in stratum:
            emptiest = min(splits, key=lambda name: (taken[name] / shares[name], -shares[name]))
            taken[emptiest] += len(members)
            splits[emptiest] += members
    return splits
