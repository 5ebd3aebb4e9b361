"""Pascal VOC labels: an XML file for each photo."""

from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from ...edge.core.errors import PestwatchError
from .photos import IGNORED, LabelledPhoto, Sheet, class_name, photos_under


def xml_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.xml") if not path.name.startswith("."))


def read_voc(folder: Path, only: set[str] | None = None) -> list[LabelledPhoto]:
    """The XML files under the folder, each paired with the photo of its own name or the one that it names."""
    photos: dict[str, list[Path]] = {}
    for photo in photos_under(folder):
        if not photo.parent.name.startswith("Segmentation"):  # VOC's masks share their photos' names
            photos.setdefault(photo.stem, []).append(photo)
    return [_read_file(file, photos) for file in xml_under(folder) if only is None or file.stem in only]


def _read_file(file: Path, photos: dict[str, list[Path]]) -> LabelledPhoto:
    try:
        root = ElementTree.parse(file).getroot()
    except ElementTree.ParseError as error:
        raise PestwatchError(f"{file}: {error}; repair the XML") from error
    named = PureWindowsPath(root.findtext("filename", "").strip()).stem
    candidates = photos.get(file.stem) or photos.get(named)
    if not candidates:
        raise PestwatchError(f"{file} has no photo; put one named {file.stem} in the set, or remove the file")
    # Class folders may reuse a name: take the photo whose path has most in common with the file's.
    sheet = Sheet(max(candidates, key=lambda photo: len(set(photo.parts) & set(file.parts))))
    if root.find("size") is not None:
        width, height = (_number(root, f"size/{side}", str(file)) for side in ("width", "height"))
        sheet.declare_size(width, height, str(file))
    for number, item in enumerate(root.findall("object"), 1):
        where = f"{file}, object {number}"
        if not (name := class_name(item.findtext("name", ""))):
            raise PestwatchError(f"{where}: <name> is missing; give the class")
        left, top, right, bottom = (
            _number(item, f"bndbox/{side}", where) for side in ("xmin", "ymin", "xmax", "ymax")
        )
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        sheet.add(IGNORED if difficult else name, (left, top, right, bottom), where)
    return sheet.finish()


def _number(element: ElementTree.Element, field: str, where: str) -> float:
    text = element.findtext(field, "")
    try:
        return float(text)
    except ValueError as error:
        raise PestwatchError(f"{where}: <{field}> is '{text}'; give a number") from error
