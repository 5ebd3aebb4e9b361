"""Sets with a label file for each photo: Pascal VOC, YOLO and LabelMe."""

import filecmp
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...edge.core.errors import PestwatchError
from .labelme import LabelMeFile
from .mistakes import Mistakes
from .pairing import PhotoIndex, likeliest
from .paths import (
    LABEL_FOLDERS,
    PHOTO_FOLDERS,
    files_under,
    photos_under,
    portable,
    relocate,
    subfolders_named,
)
from .photos import LabelledPhoto, Sheet
from .text import read_lines
from .voc import VocFile
from .yolo import YoloFile

LabelFile = VocFile | YoloFile | LabelMeFile

_SUFFIXES = (".xml", ".txt", ".json")  # of a photo's labels in several formats, the first is read

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelFiles:
    classes: list[str]
    mistakes: Mistakes

    def read(self, place: Path, root: Path) -> list[LabelledPhoto]:
        if place.is_dir():
            return self._in_folder(place)
        is_image_set = place.parent.parts[-2:] == ("ImageSets", "Main")
        return self._in_image_set(place) if is_image_set else self._in_list(place, root)

    def _in_folder(self, folder: Path) -> list[LabelledPhoto]:
        photos = photos_under(folder)
        labels = self._pair(photos, _label_files([folder]))
        if any(isinstance(file, YoloFile) for file in labels.values()):
            # What lies beside `images`, such as a plot or a logo, is no example of anything.
            apart = subfolders_named(folder, PHOTO_FOLDERS)
            photos = [p for p in photos if p in labels or not apart or any(map(p.is_relative_to, apart))]
        return self._labelled(photos, labels, folder)

    def _in_list(self, listing: Path, root: Path) -> list[LabelledPhoto]:
        """A text file of photos' paths, from its own folder or from the set's root."""
        photos = []
        for line in read_lines(listing):
            if photo := relocate(portable(line), (listing.parent, root)):
                photos.append(photo)
            else:
                self.mistakes.add(f"{listing}: the photo {line} is missing; restore it or remove the line")
        # Other lists may name the other photos of these folders, whose labels are then no strays.
        folders = list(dict.fromkeys(photo.parent for photo in photos))
        neighbours = dict.fromkeys(photo for folder in folders for photo in photos_under(folder))
        return self._labelled(photos, self._pair([*neighbours], _label_files(folders)), listing)

    def _in_image_set(self, listing: Path) -> list[LabelledPhoto]:
        """VOC's ImageSets/Main/train.txt, which gives names with no suffix."""
        root, names = listing.parents[2], {str(portable(line)) for line in read_lines(listing)}

        def is_listed(file: Path) -> bool:
            return file.stem in names or "/".join(file.relative_to(root).with_suffix("").parts[1:]) in names

        photos = photos_under(root)
        labels = self._pair(photos, [*filter(is_listed, files_under(root, [".xml"]))])
        labelled = {photo.stem for photo in labels}
        photos = [p for p in photos if p in labels or (is_listed(p) and p.stem not in labelled)]
        return self._labelled(photos, labels, listing)

    def _pair(self, photos: Sequence[Path], paths: Sequence[Path]) -> dict[Path, LabelFile]:
        index, claims = PhotoIndex(photos), defaultdict(list)
        for path in sorted(paths, key=lambda path: _SUFFIXES.index(path.suffix.lower())):
            with self.mistakes.noted():
                candidates = index.named(path.stem, path.parent)
                if file := self._open(path, bool(candidates)):
                    written = file.photo_name
                    if not (candidates := candidates or index.named(written.stem, path.parent)):
                        raise PestwatchError(
                            f"{path} has no photo; put one named {path.stem} in the set, or remove the file"
                        )
                    claims[likeliest(candidates, path.parent, written, str(path))].append(file)
        for photo, (first, *others) in claims.items():
            for other in others:
                if type(other) is type(first) and not filecmp.cmp(first.path, other.path, shallow=False):
                    self.mistakes.add(f"{first.path} and {other.path} both label {photo}; remove one")
        return {photo: files[0] for photo, files in claims.items()}

    def _open(self, path: Path, has_photo: bool) -> LabelFile | None:
        if path.suffix.lower() == ".txt":
            return YoloFile(path, self.classes) if has_photo or YoloFile.holds_labels(path) else None
        return VocFile.read(path) if path.suffix.lower() == ".xml" else LabelMeFile.read(path)

    def _labelled(
        self, photos: list[Path], labels: dict[Path, LabelFile], place: Path
    ) -> list[LabelledPhoto]:
        if photos and not labels:
            raise PestwatchError(
                f"no photo in {place} has labels; put them beside it, or in `labels` beside `images`"
            )
        if not any(isinstance(file, YoloFile) for file in labels.values()):
            # Only in YOLO does the lack of a file say that someone looked and saw nothing.
            if left_out := [photo for photo in photos if photo not in labels]:
                _log.warning(
                    "Photos with no label file are left out: %d, such as %s.", len(left_out), left_out[0]
                )
            photos = [photo for photo in photos if photo in labels]
        elif not self.classes:
            raise PestwatchError(f"{place} has no class names; add classes.txt, or a YAML with `names`")
        read = []
        for photo in photos:
            with self.mistakes.noted():
                sheet = Sheet(photo)
                if photo in labels:
                    labels[photo].add_to(sheet, self.mistakes)
                read.append(sheet.finish())
        return read


def _label_files(photo_folders: Sequence[Path]) -> list[Path]:
    """Those among the photos, and those under `labels` in place of the last `images`."""
    folders = list(photo_folders)
    for folder in photo_folders:
        if images := next((f for f in (folder, *folder.parents) if f.name.lower() in PHOTO_FOLDERS), None):
            folders += [
                f / folder.relative_to(images) for f in subfolders_named(images.parent, LABEL_FOLDERS)
            ]
    return list(dict.fromkeys(file for folder in folders for file in files_under(folder, _SUFFIXES)))
