"""Writes the bundled strangers: insects of any species, picked at random from two public sets of cards.

python -m pestwatch.models.naming.strangers DATA edge/naming/strangers.names
"""

import sys
from pathlib import Path

import numpy as np

from ...edge.capture.photo import read_photo
from ...edge.naming.examples import Examples
from ...edge.naming.features import cut, embed
from ...edge.naming.names_file import save_names
from ...edge.naming.species import NONE_OF_THESE
from ..data.dataset import load_dataset

_PHOTOS_A_SET, _INSECTS_A_PHOTO = 10, 6


def strangers(data: Path) -> Examples:
    random, crops = np.random.default_rng(0), []
    for name in ("phone-cards", "trap-cards"):
        photos = load_dataset(data / name).photos("train")
        for photo in (photos[number] for number in random.permutation(len(photos))[:_PHOTOS_A_SET]):
            crops += cut(read_photo(photo.path), random.permutation(photo.xyxy)[:_INSECTS_A_PHOTO])
    return Examples.of(embed(crops), [NONE_OF_THESE] * len(crops), range(len(crops)))


if __name__ == "__main__":
    save_names(strangers(Path(sys.argv[1])), Path(sys.argv[2]))
