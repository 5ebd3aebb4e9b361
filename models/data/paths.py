"""What the folders of a data set are called, and where a path written on another machine now leads."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from ...edge.capture.listing import PHOTO_SUFFIXES, is_litter, list_folder

PHOTO_FOLDERS = frozenset({"images", "jpegimages"})
LABEL_FOLDERS = frozenset({"labels", "annotations"})

_SPLIT_NAMES = {"train": "train(ing)?|default", "val": "val(id(ation)?)?", "test": "test(ing)?"}
# Masks and painted previews share their photos' names.
_DERIVED_FOLDER = re.compile(r"Segmentation(Class|Object)\w*|(Annotations)?Visuali[sz]ation", re.IGNORECASE)


def split_named(name: str) -> str | None:
    """The split that a name such as `Validation` or `train2017` stands for."""
    matches = (split for split, form in _SPLIT_NAMES.items() if re.fullmatch(rf"(?i)({form})[\d_-]*", name))
    return next(matches, None)


def portable(written: str) -> PurePosixPath:
    return PurePosixPath(written.strip().replace("\\", "/"))


def relocate(written: PurePosixPath, folders: Sequence[Path]) -> Path | None:
    """The longest end of the path that exists in one of the folders."""
    parts = written.parts
    # valid/images must not shrink to some other `images`.
    last = next((n for n in range(max(len(parts) - 3, 0), len(parts)) if split_named(parts[n])), None)
    starts = range(max(len(parts), 1) if last is None else last + 1)
    tries = (folder.joinpath(*parts[start:]) for start in starts for folder in folders)
    return next((Path(os.path.normpath(path)) for path in tries if os.path.exists(path)), None)


def entries(folder: Path) -> list[Path]:
    """Without what operating systems leave behind."""
    return sorted(path for path in folder.iterdir() if not is_litter(path.name))


def subfolders_named(folder: Path, names: Iterable[str]) -> list[Path]:
    return [path for path in entries(folder) if path.name.lower() in names and path.is_dir()]


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    found = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not is_litter(name)]
        found += [Path(parent, name) for name in names if not is_litter(name)]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def photos_under(folder: Path) -> list[Path]:
    depth = len(folder.parts)
    return [
        path
        for path in list_folder(folder)
        if path.suffix.lower() in PHOTO_SUFFIXES
        and not any(map(_DERIVED_FOLDER.fullmatch, path.parts[depth:-1]))
    ]
