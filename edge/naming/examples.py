"""What names are taught from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest

import numpy as np

from ..core.arrays import Indices
from ..core.errors import PestwatchError
from .features import WIDTH, Features
from .species import NONE_OF_THESE, NOT_AN_INSECT

MOST_EXAMPLES = 1000
"""Insects in all. The time to teach grows with its cube."""
MOST_NAMES = 200
MOST_ROWS = 2 * MOST_EXAMPLES
LONGEST_NAME = 200


@dataclass(frozen=True, eq=False)
class Examples:
    """Parallel arrays. An insect may have a second row, framed another way."""

    features: Features
    names: tuple[str, ...]
    insect: Indices
    photo: Indices
    """Or card. The insects on one share its light, and would flatter a cross-validation."""

    @classmethod
    def of(cls, features: Features, names: Sequence[str], photos: Sequence[int]) -> Examples:
        """A row an insect."""
        return cls(features, tuple(names), np.arange(len(names)), np.array(photos, np.int64))

    @classmethod
    def join(cls, parts: Sequence[Examples]) -> Examples:
        """Names that differ only in case are one species, spelt as in the first part."""
        spellings = {name: name for name in (NONE_OF_THESE, NOT_AN_INSECT)}
        names = tuple(spellings.setdefault(name.casefold(), name) for part in parts for name in part.names)
        features = np.concatenate([np.zeros((0, WIDTH), np.uint8), *(part.features for part in parts)])
        return cls(
            features, names, _apart([part.insect for part in parts]), _apart([part.photo for part in parts])
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Indices) -> Examples:
        names = tuple(self.names[row] for row in np.arange(len(self))[rows])
        return Examples(self.features[rows], names, self.insect[rows], self.photo[rows])

    @cached_property
    def first_rows(self) -> Indices:
        """One for each insect."""
        return np.sort(np.unique(self.insect, return_index=True)[1])

    @cached_property
    def folds(self) -> list[Indices]:
        """The rows that are held out together: a species' on one photo.

        Where a photo holds over a third of a species, too little would be left, and each insect is a fold.
        """
        folds, names = [], np.array(self.names)
        for name in set(self.names):
            rows = np.flatnonzero(names == name)
            for photo in np.unique(self.photo[rows]):
                on_it = rows[self.photo[rows] == photo]
                insects, is_small = self.insect[on_it], len(on_it) <= len(rows) / 3
                folds += [on_it] if is_small else [on_it[insects == each] for each in np.unique(insects)]
        return folds

    def within_limits(self) -> Examples:
        first = self.first_rows
        kept = first[fair_share([self.names[row] for row in first])]
        return self[np.isin(self.insect, self.insect[kept])]


def fair_share(names: Sequence[str]) -> list[int]:
    """Which of these examples to keep: the first of each name, so that a rare species loses none."""
    by_name: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        by_name.setdefault(name, []).append(row)
    if len(by_name) > MOST_NAMES:
        raise PestwatchError(f"there are {len(by_name)} names, and at most {MOST_NAMES} can be taught")
    in_turn = (row for row in chain.from_iterable(zip_longest(*by_name.values())) if row is not None)
    return sorted(islice(in_turn, MOST_EXAMPLES))


def _apart(parts: Sequence[Indices]) -> Indices:
    """Numbered anew, so that no two parts share a number."""
    numbers = np.zeros(0, np.int64)
    for part in parts:
        numbers = np.concatenate([numbers, len(numbers) + np.unique(part, return_inverse=True)[1]])
    return numbers
