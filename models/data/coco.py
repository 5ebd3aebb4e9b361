"""COCO labels: one JSON file for many photos."""

from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from pydantic import AliasPath, Field

from ...edge.core.errors import PestwatchError
from .labelme import BACKGROUND
from .mistakes import Mistakes
from .pairing import PhotoIndex, likeliest
from .paths import LABEL_FOLDERS, PHOTO_FOLDERS, photos_under, portable, split_named, subfolders_named
from .photos import IGNORED, LabelledPhoto, Sheet
from .text import Record, checked, class_name, read_json


class Image(Record):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class Annotation(Record):
    image_id: str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = None
    ignore: bool | None = None
    degrees: float = Field(default=0, validation_alias=AliasPath("attributes", "rotation"))  # CVAT's


class Category(Record):
    id: int
    name: str
    supercategory: str | None = None


class Document(Record):
    images: list[Image]
    annotations: list[Any]
    categories: list[Category]


def is_coco(content: dict[str, Any]) -> bool:
    return "images" in content and "annotations" in content


def subset_of(file: Path) -> str:
    """annotations/instances_train2017.json describes train2017."""
    words = file.stem.replace("-", "_").replace(".", "_").split("_")
    return next(filter(split_named, words), file.stem.removeprefix("instances_"))


def read_coco(file: Path, mistakes: Mistakes) -> tuple[list[LabelledPhoto], list[str]]:
    """The photos, and the class names in the order of their ids."""
    if not is_coco(content := read_json(file)):
        raise PestwatchError(f"{file} lacks `images` and `annotations`; it should be COCO JSON")
    document = checked(Document, content, f"{file}, ")
    names = {c.id: class_name(c.name) for c in sorted(document.categories, key=lambda c: c.id)}
    sheets, used = _sheets(file, document.images, mistakes), set()
    for number, entry in enumerate(document.annotations):
        where = f"{file}, annotations.{number}"
        with mistakes.noted():
            item = checked(Annotation, entry, f"{where}.")
            if item.image_id not in sheets or item.category_id not in names:
                raise PestwatchError(
                    f"{where}: image {item.image_id} or category {item.category_id} is not listed; add it"
                )
            used.add(names[item.category_id])
            if sheet := sheets[item.image_id]:
                x, y, width, height = item.bbox
                label = IGNORED if item.iscrowd or item.ignore else names[item.category_id]
                sheet.add(label, (x, y, x + width, y + height), where, item.degrees)

    # Roboflow lists the project itself as a category: the parent of the others, with no boxes.
    spare = {BACKGROUND, *(c.supercategory for c in document.categories if c.supercategory != c.name)}
    classes = [name for name in dict.fromkeys(names.values()) if name in used or name not in spare]
    return [sheet.finish() for sheet in sheets.values() if sheet], classes


def _sheets(file: Path, images: list[Image], mistakes: Mistakes) -> dict[str, Sheet | None]:
    """By id. None for an entry that is itself a mistake."""
    sheets: dict[str, Sheet | None] = {}
    finder, claims = _PhotoFinder(file), dict[Path, str]()
    for number, image in enumerate(images):
        where = f"{file}, images.{number}"
        with mistakes.noted():
            if image.id in sheets:
                raise PestwatchError(f"{where}: the id {image.id} is used twice; give each image its own")
            sheets[image.id] = None
            photo = finder.find(image.file_name, where)
            if (other := claims.setdefault(photo, image.file_name)) != image.file_name:
                raise PestwatchError(
                    f"{where}: {image.file_name} and {other} both lead to {photo}; restore the missing one"
                )
            sheet = Sheet(photo)
            sheet.declare_size(image.width or 0, image.height or 0, where)
            sheets[image.id] = sheet
    return sheets


class _PhotoFinder:
    def __init__(self, file: Path) -> None:
        self._file, self._subset = file, subset_of(file)
        roots = file.parent, file.parent.parent
        homes = [home for root in roots for home in (root, *subfolders_named(root, PHOTO_FOLDERS))]
        self._folders = [f for home in homes for f in (home / self._subset, home) if f.is_dir()]

    def find(self, name: str, where: str) -> Path:
        _, _, local = name.partition("?d=")  # Label Studio's address of a file on its server
        written = portable(unquote(local) or name)
        near = self._file.parent / self._subset
        photos = [*dict.fromkeys(path for f in self._folders if (path := f / written).is_file())]
        if not photos:  # the path is another machine's
            near = Path(near, *written.parent.parts[written.is_absolute() :])
            photos = [p for p in self._index.named(written.stem, near) if self._may_belong(p, written)]
        if not photos:
            raise PestwatchError(
                f"{where}: the photo {name} is missing; put it beside the JSON file or in images/"
            )
        return likeliest(photos, near, written, where)

    @cached_property
    def _index(self) -> PhotoIndex:
        folder = self._file.parent
        return PhotoIndex(photos_under(folder.parent if folder.name.lower() in LABEL_FOLDERS else folder))

    def _may_belong(self, photo: Path, written: PurePosixPath) -> bool:
        """Splits may reuse names, so another split's photo is never a stand-in."""
        own, its = split_named(self._subset), split_named(photo.parent.name)
        return not own or its in (None, own) or photo.parent.name in written.parts
