"""Examples from a folder that has a subfolder of crops for each species."""

import hashlib
import logging
import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..capture.listing import is_litter, is_media, is_video, list_folder
from ..capture.photo import read_photo
from ..core.errors import PestwatchError
from .examples import LONGEST_NAME, Examples, fair_share
from .features import embed, middle
from .species import NONE_OF_THESE, NOT_AN_INSECT

_INSIDE_A_MARGIN = 0.7  # people cut with a margin, and a detector's boxes have none
_AT_ONCE = 16
_log = logging.getLogger(__name__)


def examples_in(folder: Path, on_progress: Callable[[float], None] = lambda share: None) -> Examples:
    """A crop that cannot be read raises. One that is there twice counts once."""
    files = _crops_by_species(folder)
    if not files:
        raise PestwatchError(
            f"{folder} holds no examples; give it a subfolder of crops for each species, "
            "or give a labelled data set or a store"
        )
    order = np.random.default_rng(0).permutation(len(files))
    chosen = [files[row] for row in sorted(order[fair_share([files[row][0] for row in order])])]
    parts = []
    for start in range(0, len(chosen), _AT_ONCE):
        names, paths = zip(*chosen[start : start + _AT_ONCE], strict=True)
        crops = [read_photo(path) for path in paths]
        features = embed([*crops, *(middle(crop, _INSIDE_A_MARGIN) for crop in crops)])
        insects = np.tile(np.arange(len(crops)), 2)
        parts.append(Examples(features, names * 2, insects, insects))
        on_progress((start + len(crops)) / len(chosen))
    return Examples.join(parts)


def _crops_by_species(folder: Path) -> list[tuple[str, Path]]:
    entries = [entry for entry in sorted(folder.iterdir()) if not is_litter(entry.name)]
    species = [entry for entry in entries if entry.is_dir()]
    loose = [entry for entry in entries if is_media(entry.name) and not entry.is_dir()]
    if len(species) == 1 and not loose and not any(is_media(name) for name in os.listdir(species[0])):
        return _crops_by_species(species[0])  # as unzipping leaves it
    if loose and species:
        _log.warning("%d files in %s are in no species' folder, and are left out.", len(loose), folder)
    by_digest: dict[bytes, tuple[str, Path]] = {}
    for place in species:
        name, crops = _name_of(place), [file for file in list_folder(place) if not is_video(file)]
        if not crops:
            _log.warning("%s holds no crops, and is left out.", place)
        for crop in crops:
            other, twin = by_digest.setdefault(hashlib.sha256(crop.read_bytes()).digest(), (name, crop))
            if other.casefold() != name.casefold():
                raise PestwatchError(f"{twin} and {crop} are the same picture; remove the one that is wrong")
    return list(by_digest.values())


def _name_of(folder: Path) -> str:
    """macOS stores an accent apart from its letter."""
    name = " ".join(unicodedata.normalize("NFC", os.fsencode(folder.name).decode(errors="replace")).split())
    words = re.sub("[-_]", " ", name).casefold()
    return words if words in (NONE_OF_THESE, NOT_AN_INSECT) else name[:LONGEST_NAME] or "unnamed"
