"""Finds the description, the class names and the splits in a folder that a labelling tool wrote."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ...edge.core.errors import PestwatchError
from .coco import is_coco, subset_of
from .paths import LABEL_FOLDERS, PHOTO_FOLDERS, entries, split_named, subfolders_named
from .splitting import SPLITS
from .text import class_name, read_json, read_lines, read_text

YAML_SUFFIXES = (".yaml", ".yml")
_CLASS_LIST = re.compile(r"classes\.txt|[^.].*\.names|_darknet\.labels", re.IGNORECASE)


def unwrapped(folder: Path) -> Path:
    """Inside the folders that unpacking an archive put around a set."""
    while len(inside := entries(folder)) == 1 and inside[0].is_dir() and not inside[0].is_symlink():
        if split_named(inside[0].name) or inside[0].name.lower() in PHOTO_FOLDERS:
            break
        folder = inside[0]
    return folder


def yaml_in(folder: Path) -> Path | None:
    if (folder / "data.yaml").is_file():
        return folder / "data.yaml"
    files = [file for file in entries(folder) if file.suffix.lower() in YAML_SUFFIXES]
    files = [file for file in files if any(line.startswith("names") for line in read_text(file).splitlines())]
    if files[1:]:
        raise PestwatchError(f"{folder} holds both {files[0].name} and {files[1].name}; give the one to use")
    return files[0] if files else None


def class_list_in(folder: Path) -> Path | None:
    """labelImg keeps classes.txt among the labels, so there may be one a split."""
    for depth in ("", "*/", "*/*/"):
        files = sorted(file for file in folder.glob(f"{depth}*") if _CLASS_LIST.fullmatch(file.name))
        if other := next((file for file in files if class_list(file) != class_list(files[0])), None):
            raise PestwatchError(f"{files[0]} and {other} list different classes; give a YAML with `names`")
        if files:
            return files[0]
    return None


def class_list(file: Path) -> list[str]:
    return [class_name(line) for line in read_lines(file)]


def coco_files_in(folder: Path) -> list[Path]:
    homes = folder, *subfolders_named(folder, LABEL_FOLDERS)
    files = [file for home in homes for file in entries(home) if file.suffix.lower() == ".json"]
    if instances := [file for file in files if file.name.startswith("instances_")]:
        return instances  # captions and key points lie beside them
    found = []
    for file in files:
        content = read_json(file)
        if "shapes" in content:  # LabelMe's, of which there may be thousands
            return []
        if is_coco(content):
            found.append(file)
    if found[1:] and not all(split_named(subset_of(file)) for file in found):
        raise PestwatchError(f"{folder} holds both {found[0].name} and {found[1].name}; give the one to use")
    return found


def places_in(folder: Path) -> dict[str, list[Path]]:
    """For each split: its folders, COCO files or lists of photos."""
    if files := coco_files_in(folder):
        return _by_split(files, lambda file: split_named(subset_of(file)) or "train")
    if (folder / "obj.data").is_file():  # Darknet's layout, as CVAT writes it: a list for each subset
        lists = [f for f in folder.glob("*.txt") if (folder / f"obj_{f.stem}_data").is_dir()]
        if lists:
            return _by_split(lists, lambda file: split_named(file.stem) or "train")
    other = "train" if (folder / "labelmap.txt").is_file() else None  # CVAT's subsets may have any name
    if places := _by_split(folder.glob("ImageSets/Main/*.txt"), lambda file: split_named(file.stem) or other):
        return places
    for home in (folder, *subfolders_named(folder, PHOTO_FOLDERS)):
        if places := _by_split(filter(Path.is_dir, entries(home)), lambda path: split_named(path.name)):
            return places
    return {"train": [folder]}


def _by_split(paths: Iterable[Path], split_of: Callable[[Path], str | None]) -> dict[str, list[Path]]:
    named = [(split_of(path), path) for path in sorted(paths)]
    return {split: found for split in SPLITS if (found := [path for its, path in named if its == split])}
