"""A set's photos and labels, from a data YAML, a COCO file or a folder."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...edge.core.errors import PestwatchError
from .coco import read_coco
from .description import Description, read_description
from .label_files import LabelFiles
from .layouts import YAML_SUFFIXES, class_list, class_list_in, coco_files_in, places_in, unwrapped, yaml_in
from .mistakes import Mistakes
from .photos import IGNORED, LabelledPhoto
from .splitting import split_by_class


@dataclass(frozen=True)
class Dataset:
    classes: list[str]
    splits: dict[str, list[LabelledPhoto]]  # "train", "val" and "test", where the set has them
    made_splits: tuple[str, ...] = ()  # those cut from the training photos, with copies kept together

    @property
    def split_here(self) -> bool:
        """The set came with no validation photos."""
        return bool(self.made_splits)

    def photos(self, split: str) -> list[LabelledPhoto]:
        """The photos of one split, or of "all"."""
        chosen = [photo for name, photos in self.splits.items() if split in (name, "all") for photo in photos]
        if not chosen:
            reason = "too few distinct photos to make" if self.split_here else "no photos in"
            raise PestwatchError(f"the data set has {reason} a '{split}' split; name one in its YAML")
        return chosen


def fingerprint(classes: list[str], photos: Sequence[LabelledPhoto]) -> str:
    """Follows the classes, names and labels, and so survives moving the folder."""
    digest = hashlib.sha256(repr(classes).encode())
    for photo in photos:
        digest.update(repr((photo.path.name, photo.labels)).encode() + photo.xyxy.tobytes())
        digest.update(photo.ignored.tobytes() + "".join(sorted(photo.only_boxed or ())).encode())
    return digest.hexdigest()


def load_dataset(path: str | Path, shares: tuple[float, float, float] | None = None) -> Dataset:
    """`shares` holds out more than the usual tenths, of a set that neither has nor asks for a split."""
    path = Path(os.path.abspath(os.path.expanduser(path)))
    if not path.exists():
        raise PestwatchError(f"{path} does not exist; give a data YAML, a COCO JSON file or a folder")
    if path.is_dir():
        path = unwrapped(path)
        path = yaml_in(path) or path
    description = read_description(path) if path.suffix.lower() in YAML_SUFFIXES else Description()
    root = path if path.is_dir() else description.root(path)
    classes = description.classes(path)
    if path.is_file() and path.suffix.lower() not in YAML_SUFFIXES:
        places = {"train": [path]}
    else:
        places = description.places(path) or places_in(root)
    if not classes and path.suffix.lower() != ".json" and (listed := class_list_in(root)):
        classes = Description(names=tuple(class_list(listed))).classes(listed)

    splits, classes = _read_places(places, root, classes, path)
    if unknown := {*description.ignore, *(description.only_boxed or ())} - set(classes):
        raise PestwatchError(f"{path}: there is no class '{min(unknown)}'; use one of: {', '.join(classes)}")
    only_boxed = None if description.only_boxed is None else frozenset(description.only_boxed)
    for photos in splits.values():
        photos[:] = [replace(photo.ignoring(description.ignore), only_boxed=only_boxed) for photo in photos]
    if not any(photo.labels for photos in splits.values() for photo in photos):
        raise PestwatchError(f"{path} leads to no labelled photos; see docs/datasets.md for the layouts")

    made = {}
    if splits.get("train") and not splits.get("val"):
        count = 2 if splits.get("test") else 3
        wider = shares[:count] if shares and "split" not in description.model_fields_set else None
        made = split_by_class(splits["train"], description.split[:count], wider)
    classes = [name for name in classes if name not in (IGNORED, *description.ignore)]
    return Dataset(classes, splits | made, tuple(made))


def _read_places(
    places: dict[str, list[Path]], root: Path, classes: list[str], path: Path
) -> tuple[dict[str, list[LabelledPhoto]], list[str]]:
    """Each split's photos, and the classes: those given, or else those that the labels name."""
    mistakes = Mistakes()
    label_files = LabelFiles(classes, mistakes)
    splits: dict[str, list[LabelledPhoto]] = {split: [] for split in places}
    listed: list[str] = []

    def read(place: Path) -> Iterator[LabelledPhoto]:
        coco_files = coco_files_in(place) if place.is_dir() else [place] * (place.suffix.lower() == ".json")
        for file in coco_files:
            photos, names = read_coco(file, mistakes)
            listed.extend(names)
            yield from photos
        if not coco_files:
            yield from label_files.read(place, root)

    for split, locations in places.items():
        for place in locations:
            with mistakes.noted():
                splits[split] += read(place)
    users = {label: photo.path for photos in splits.values() for photo in photos for label in photo.labels}
    for name in sorted(users.keys() - set(classes)) if classes else ():
        mistakes.add(f"the labels of {users[name]} use the class '{name}'; add it to the names in {path}")
    mistakes.raise_any()
    return splits, classes or list(dict.fromkeys(listed + sorted(users)))
