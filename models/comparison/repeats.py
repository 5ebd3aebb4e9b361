"""The seeds or folds over which every contender is trained."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...edge.core.errors import PestwatchError
from ..data.dataset import Dataset
from ..data.photos import LabelledPhoto
from ..data.splitting import grouped_folds


@dataclass(frozen=True)
class Repeat:
    name: str
    seed: int
    dataset: Dataset
    scored_split: str

    @property
    def scored(self) -> list[LabelledPhoto]:
        return self.dataset.photos(self.scored_split)


def over_seeds(dataset: Dataset, first: int, count: int) -> list[Repeat]:
    split = "test" if any(photo.labels for photo in dataset.splits.get("test", ())) else "val"
    return [Repeat(f"seed-{seed}", seed, dataset, split) for seed in range(first, first + count)]


def over_folds(dataset: Dataset, seed: int, count: int, group: re.Pattern[str] | None) -> list[Repeat]:
    """The training and validation photos, each held out once. Test photos stay unseen."""
    photos = [*dataset.photos("train"), *dataset.splits.get("val", ())]
    folds = grouped_folds(photos, _group_names(photos, group), count)
    repeats = []
    for number, held_out in enumerate(folds, 1):
        rest = [photo for fold in folds if fold is not held_out for photo in fold]
        split = Dataset(dataset.classes, {"train": rest, "val": held_out})
        repeats.append(Repeat(f"fold-{number}", seed, split, "val"))
    return repeats


def _group_names(photos: Sequence[LabelledPhoto], pattern: re.Pattern[str] | None) -> list[str]:
    if pattern is None:
        return [photo.path.name.partition(".")[0] for photo in photos]
    names = []
    for photo in photos:
        if not (found := pattern.findall(photo.path.as_posix())):
            raise PestwatchError(
                f"--group matches nothing in {photo.path}; give a pattern that fits every photo"
            )
        names.append(str(found[-1]))
    return names
