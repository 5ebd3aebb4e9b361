"""COCO labels: one JSON file for many photos."""

from pathlib import Path, PureWindowsPath

from pydantic import BaseModel, ValidationError

from ...edge.core.errors import PestwatchError
from .photos import IGNORED, LabelledPhoto, Sheet, class_name, read_text


class Image(BaseModel):
    id: int | str
    file_name: str
    width: float = 0
    height: float = 0


class Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False
    ignore: bool = False


class Category(BaseModel):
    id: int
    name: str
    supercategory: str | None = None


class Document(BaseModel):
    images: list[Image]
    annotations: list[Annotation]
    categories: list[Category]


def read_coco(file: Path) -> tuple[list[LabelledPhoto], list[str]]:
    """The photos, and the class names in the order of their ids."""
    try:
        document = Document.model_validate_json(read_text(file))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise PestwatchError(f"{file}, {place}: {first['msg']}; it should be COCO JSON") from error
    names = {c.id: class_name(c.name) for c in sorted(document.categories, key=lambda c: c.id)}
    sheets = {}
    for number, image in enumerate(document.images):
        where = f"{file}, images.{number}"
        if image.id in sheets:
            raise PestwatchError(f"{where}: the id {image.id} is used twice; give each image its own")
        sheets[image.id] = Sheet(_find_photo(file, image.file_name, where))
        sheets[image.id].declare_size(image.width, image.height, where)
    for number, item in enumerate(document.annotations):
        where = f"{file}, annotations.{number}"
        if item.image_id not in sheets or item.category_id not in names:
            raise PestwatchError(
                f"{where}: image {item.image_id} or category {item.category_id} is not listed; add it"
            )
        x, y, width, height = item.bbox
        label = IGNORED if item.iscrowd or item.ignore else names[item.category_id]
        sheets[item.image_id].add(label, (x, y, x + width, y + height), where)

    # Roboflow lists the project itself as a category: the parent of the others, with no boxes.
    used = {names[item.category_id] for item in document.annotations}
    parents = {c.supercategory for c in document.categories if c.supercategory != c.name}
    classes = [name for name in dict.fromkeys(names.values()) if name in used or name not in parents]
    return [sheet.finish() for sheet in sheets.values()], classes


def _find_photo(file: Path, name: str, where: str) -> Path:
    name = PureWindowsPath(name).as_posix()
    split = file.stem.rpartition("_")[2]  # annotations/instances_train2017.json describes train2017/
    for root in (file.parent, file.parent.parent):
        for folder in (split, f"images/{split}", "", "images"):
            if (photo := root / folder / name).is_file():
                return photo
    raise PestwatchError(f"{where}: the photo {name} is missing; put it beside the JSON file or in images/")
