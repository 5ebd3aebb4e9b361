"""Finds a set's photos and labels from a data YAML, a COCO file or a folder."""

from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import yaml
from pydantic import AliasChoices, BaseModel, Field, NonNegativeFloat, PositiveFloat, ValidationError

from ...edge.core.errors import PestwatchError
from .coco import read_coco
from .photos import LabelledPhoto, class_name, photos_under, read_lines, read_text
from .splitting import split_by_class
from .voc import read_voc, xml_under
from .yolo import read_yolo

FOLDER_NAMES = {"train": ("train",), "val": ("val", "valid"), "test": ("test",)}


class Description(BaseModel):
    """A data YAML. Other tools add keys of their own, which are ignored."""

    path: str | None = None
    train: str | list[str] | None = None
    val: str | list[str] | None = Field(
        default=None, validation_alias=AliasChoices("val", "valid", "validation")
    )
    test: str | list[str] | None = None
    names: list[str] | dict[int, str] | None = None
    nc: int | None = None
    split: tuple[PositiveFloat, PositiveFloat, NonNegativeFloat] = (8, 1, 1)
    ignore: list[str] = []
    only_boxed: list[str] | None = None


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


def load_dataset(path: str | Path, shares: tuple[float, float, float] | None = None) -> Dataset:
    """`shares` holds out more than the usual tenths, of a set that neither has nor asks for a split."""
    path = Path(path).absolute()
    if not path.exists():
        raise PestwatchError(f"{path} does not exist; give a data YAML, a COCO JSON file or a folder")
    if (path / "data.yaml").is_file():
        path /= "data.yaml"
    if path.suffix.lower() in (".yaml", ".yml"):
        description = _describe(path)
        classes, places = _class_names(description, path), _places_named(description, path)
    else:
        listed = path / "classes.txt"
        description = Description(names=read_lines(listed) if listed.is_file() else None)
        classes, places = _class_names(description, listed), _places_found(path)

    splits: dict[str, list[LabelledPhoto]] = {}
    found: dict[str, None] = {}
    for split, locations in places.items():
        for location in locations:
            photos, names = _read(location, classes)
            splits.setdefault(split, []).extend(photos)
            found |= dict.fromkeys(names)
    used = {label for photos in splits.values() for photo in photos for label in photo.labels}
    if unknown := classes and used - set(classes):
        raise PestwatchError(f"the labels use the class '{min(unknown)}'; add it to the names in {path}")
    if not used:
        raise PestwatchError(f"{path} leads to no labelled photos; see docs/training.md for the layouts")
    classes = classes or list(found | dict.fromkeys(sorted(used)))
    ignored = {class_name(name) for name in description.ignore}
    boxed = None if description.only_boxed is None else frozenset(map(class_name, description.only_boxed))
    if unknown := ignored.union(boxed or ()) - set(classes):
        raise PestwatchError(f"{path}: there is no class '{min(unknown)}'; use one of: {', '.join(classes)}")
    for photos in splits.values():
        photos[:] = [replace(photo.ignoring(ignored), only_boxed=boxed) for photo in photos]

    made = {}
    if splits.get("train") and not splits.get("val"):
        count = 2 if splits.get("test") else 3
        wider = shares[:count] if shares and "split" not in description.model_fields_set else None
        made = split_by_class(splits["train"], description.split[:count], wider)
    return Dataset([name for name in classes if name not in ignored], splits | made, tuple(made))


def _describe(file: Path) -> Description:
    try:
        # BaseLoader keeps a class called "no" or "007" as it is written.
        content = yaml.load(read_text(file), yaml.BaseLoader)
        if not isinstance(content, dict):
            raise PestwatchError(f"{file} is no data YAML; it needs `train`, `val` and `names`")
        return Description.model_validate({k: v for k, v in content.items() if v not in ("", "null", "~")})
    except yaml.YAMLError as error:
        raise PestwatchError(f"{file}: {' '.join(str(error).split())}; repair the YAML") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise PestwatchError(f"{file}, {first['loc'][0]}: {first['msg']}; correct it") from error


def _class_names(description: Description, file: Path) -> list[str]:
    names = description.names or [str(number) for number in range(description.nc or 0)]
    if isinstance(names, dict):
        if sorted(names) != list(range(len(names))):
            raise PestwatchError(f"{file}: the names' numbers have gaps; number them from 0")
        names = [names[number] for number in range(len(names))]
    if description.nc not in (None, len(names)):
        raise PestwatchError(f"{file}: nc is {description.nc}, but there are {len(names)} names; correct one")
    names = [class_name(name) for name in names]
    if len(set(names)) < len(names):
        raise PestwatchError(f"{file}: two classes share a name; rename one")
    return names


def _places_named(description: Description, file: Path) -> dict[str, list[Path]]:
    # `path` often names a folder on the machine that wrote the YAML, so the YAML's own folder is tried too.
    roots = [file.parent / _portable(description.path or ""), file.parent]
    places: dict[str, list[Path]] = {}
    for split, entries in description.model_dump(include=set(FOLDER_NAMES), exclude_none=True).items():
        for entry in [entries] if isinstance(entries, str) else entries:
            # Roboflow writes ../valid/images for a folder that lies beside the YAML.
            written = _portable(entry)
            tries = [root / form for root in roots for form in (written.removeprefix("../"), written)]
            place = next((path for path in tries if path.exists()), None)
            if place:
                places.setdefault(split, []).append(place)
            elif split != "test" and written != "../valid/images":
                # Roboflow names all three splits, even those that the download lacks.
                raise PestwatchError(f"{file}: '{entry}' is not found; give `{split}` relative to the YAML")
    return places


def _portable(path: str) -> str:
    return PureWindowsPath(path).as_posix()


def _places_found(path: Path) -> dict[str, list[Path]]:
    if path.is_file():
        return {"train": [path]}
    for pattern in ("ImageSets/Main/{}.txt", "annotations/instances_{}*.json", "{}", "images/{}"):
        places = {
            split: [place for name in names for place in sorted(path.glob(pattern.format(name)))]
            for split, names in FOLDER_NAMES.items()
        }
        if any(places.values()):
            return {split: list(dict.fromkeys(found)) for split, found in places.items()}
    return {"train": [path]}


def _read(place: Path, classes: list[str]) -> tuple[list[LabelledPhoto], list[str]]:
    """The photos of one folder, list or COCO file, and the classes that such a file lists."""
    if place.is_file() and place.suffix.lower() == ".json":
        return read_coco(place)
    if (place / "_annotations.coco.json").is_file():
        return read_coco(place / "_annotations.coco.json")
    if place.parent.parts[-2:] == ("ImageSets", "Main"):
        photos = read_voc(place.parents[2], only=set(read_lines(place)))
    elif place.is_dir() and xml_under(place):
        photos = read_voc(place)
    elif not classes:
        raise PestwatchError(
            f"{place} has no VOC labels and no class names; give a COCO JSON file, or a YAML with `names`"
        )
    elif place.is_dir():
        photos = read_yolo(photos_under(place), classes)
    else:
        photos = read_yolo([place.parent / _portable(line) for line in read_lines(place)], classes)
    return photos, []
