"""Pascal VOC labels: an XML file for each photo."""

import re
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from ...edge.core.errors import PestwatchError
from .mistakes import Mistakes
from .paths import portable
from .photos import IGNORED, Sheet
from .text import class_name

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']((?i:(?!utf))[\w-]+)""")


class VocFile:
    def __init__(self, path: Path, root: ElementTree.Element) -> None:
        self.path, self._root = path, root

    @classmethod
    def read(cls, path: Path) -> "VocFile | None":
        """None for XML that holds no labels."""
        try:
            content = path.read_bytes()
            declared = _DECLARED_ENCODING.match(content)  # expat itself decodes no GB2312 or Shift JIS
            root = ElementTree.fromstring(content.decode(declared[1].decode()) if declared else content)
        except (ElementTree.ParseError, LookupError, OSError, ValueError) as error:
            raise PestwatchError(f"{path}: {error}; repair the XML, and save it as UTF-8") from error
        if root.tag == "annotations":
            raise PestwatchError(f"{path} is in CVAT's own format; export as COCO, YOLO or Pascal VOC")
        return cls(path, root) if root.tag == "annotation" or root.find("object") is not None else None

    @property
    def photo_name(self) -> PurePosixPath:
        return portable(self._root.findtext("folder", "")) / portable(self._root.findtext("filename", ""))

    def add_to(self, sheet: Sheet, mistakes: Mistakes) -> None:
        width, height = (
            _number(self._root, f"size/{side}", str(self.path), 0) for side in ("width", "height")
        )
        sheet.declare_size(width, height, str(self.path))
        for number, item in enumerate(self._root.findall("object"), 1):
            with mistakes.noted():
                _add_object(sheet, item, f"{self.path}, object {number}")


def _add_object(sheet: Sheet, item: ElementTree.Element, where: str) -> None:
    if not (name := class_name(item.findtext("name", ""))):
        raise PestwatchError(f"{where}: <name> is missing; give the class")
    left, top, right, bottom = (
        _number(item, f"bndbox/{side}", where) for side in ("xmin", "ymin", "xmax", "ymax")
    )
    difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
    degrees = _number(item, "attributes/attribute[name='rotation']/value", where, 0)  # CVAT's
    sheet.add(IGNORED if difficult else name, (left, top, right, bottom), where, degrees)


def _number(element: ElementTree.Element, field: str, where: str, default: float | None = None) -> float:
    text = element.findtext(field, "").strip()
    try:
        return float(text) if text or default is None else default
    except ValueError as error:
        raise PestwatchError(f"{where}: <{field}> is '{text}'; give a number") from error
