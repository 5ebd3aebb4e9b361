"""YOLO labels: a text file for each photo, and a box or a polygon on each line."""

from pathlib import Path

from ...edge.core.errors import PestwatchError
from .photos import LabelledPhoto, Sheet, read_text


def read_yolo(photos: list[Path], classes: list[str]) -> list[LabelledPhoto]:
    """A photo with no label file shows no objects."""
    files = [_label_file(photo) for photo in photos]
    if photos and not any(file.exists() for file in files):
        raise PestwatchError(
            f"no photo in {photos[0].parent} has labels; they belong in files such as {files[0]}"
        )
    return [_read_photo(photo, file, classes) for photo, file in zip(photos, files, strict=True)]


def _label_file(photo: Path) -> Path:
    """Under `labels` in place of the last `images` folder, or else beside the photo."""
    beside = photo.with_suffix(".txt")
    images = next((folder for folder in photo.parents if folder.name == "images"), None)
    if images is None:
        return beside
    apart = images.with_name("labels") / beside.relative_to(images)
    return beside if beside.exists() and not apart.exists() else apart


def _read_photo(photo: Path, file: Path, classes: list[str]) -> LabelledPhoto:
    sheet = Sheet(photo)
    for number, line in enumerate(read_text(file).splitlines() if file.exists() else [], 1):
        if line.strip():
            _read_line(line, sheet, classes, f"{file}, line {number}")
    return sheet.finish()


def _read_line(line: str, sheet: Sheet, classes: list[str], where: str) -> None:
    try:
        class_id, *values = map(float, line.split())
    except ValueError as error:
        raise PestwatchError(f"{where}: {error}; write numbers with a point, apart by spaces") from error
    if class_id not in range(len(classes)):
        raise PestwatchError(f"{where}: there is no class {class_id:g}; use 0 to {len(classes) - 1}")
    if len(values) < 4 or len(values) % 2:
        raise PestwatchError(
            f"{where}: {len(values) + 1} numbers; write 'class x y width height', or a class and x y pairs"
        )
    if not all(abs(value) < 1.5 for value in values):
        raise PestwatchError(f"{where}: coordinates must lie in 0-1; divide pixels by the photo's size")
    xs, ys = values[0::2], values[1::2]
    if len(values) == 4:
        left, right, top, bottom = (middle + side * half for middle, side in (xs, ys) for half in (-0.5, 0.5))
    else:
        left, right, top, bottom = min(xs), max(xs), min(ys), max(ys)
    box = left * sheet.width, top * sheet.height, right * sheet.width, bottom * sheet.height
    sheet.add(classes[int(class_id)], box, where)
