"""The names that some examples teach."""

from collections.abc import Container

import numpy as np

from .classifier import Classifier
from .examples import Examples
from .features import Features
from .species import ANY_INSECT, NONE_OF_THESE, NOT_AN_INSECT
from .standing import standings_of


class Names:
    """The species that the user has `chosen` are given even where cross-validation doubts them."""

    def __init__(self, examples: Examples, chosen: Container[str] = ()) -> None:
        self.classifier = Classifier(examples)
        self.standings = standings_of(self.classifier, chosen)
        self.in_use = [
            each.name
            for each in self.standings
            if each.in_use and each.name not in (NONE_OF_THESE, ANY_INSECT)
        ]
        self.species = [name for name in self.in_use if name != NOT_AN_INSECT]

    def __call__(self, features: Features) -> list[str | None]:
        """None where it is unsure, or the insect is like none of the examples."""
        guesses = self.classifier(features)
        given = [name if name in self.in_use else None for name in self.classifier.names] + [None]
        return [given[number] for number in np.where(guesses.is_sure, guesses.likeliest, -1).tolist()]
