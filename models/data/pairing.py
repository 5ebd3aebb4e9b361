"""Which photo a label belongs to. Between two that are equally likely, it never guesses."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ...edge.core.errors import PestwatchError
from .paths import LABEL_FOLDERS, PHOTO_FOLDERS

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts one before each name


class PhotoIndex:
    def __init__(self, photos: Iterable[Path]) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._in_place: dict[tuple[tuple[str, ...], str], list[Path]] = defaultdict(list)
        for photo in photos:
            place = _place(photo.parent)
            for name in (photo.stem, photo.name):  # some tools call a.jpg's labels a.jpg.txt
                self._by_name[_plain(name)].append(photo)
                self._in_place[place, name].append(photo)

    def named(self, name: str, label_folder: Path) -> list[Path]:
        """The photos that a label file of this name, with no suffix, may be about."""
        return (
            self._in_place.get((_place(label_folder), name))
            or self._by_name.get(_plain(name))
            or self._by_name.get(_UPLOAD_PREFIX.sub("", _plain(name)), [])
        )


def likeliest(photos: Sequence[Path], label_folder: Path, written: PurePosixPath, where: str) -> Path:
    """Of photos with one name: that in the label's own place, or else the one that the label describes."""
    if len(photos) == 1:
        return photos[0]
    home = _place(label_folder)

    def likeness(photo: Path) -> tuple[int, ...]:
        place = _place(photo.parent)
        shared = (Counter(place) & Counter(home)).total()
        return shared, place == home, photo.name == written.name, photo.parent.name == written.parent.name

    best, second = sorted(photos, key=likeness, reverse=True)[:2]
    if likeness(best) == likeness(second):
        raise PestwatchError(f"{where} fits both {best} and {second}; move the wrong one out of the set")
    return best


def _place(folder: Path) -> tuple[str, ...]:
    """The same for images/train and labels/train."""
    return tuple(part for part in folder.parts if part.lower() not in PHOTO_FOLDERS | LABEL_FOLDERS)


def _plain(name: str) -> str:
    """Without what an upload, an archive or another file system does to a name."""
    return unicodedata.normalize("NFC", unquote(name)).casefold().replace(" ", "_")
