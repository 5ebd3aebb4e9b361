"""Reading a photo upright, as BGR bytes."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import ClassVar
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from PIL import ExifTags
from PIL import Image as Pillow

from ..core.arrays import Image, Size
from ..core.errors import PestwatchError, first_line
from .address import source_name
from .frame import Frame, Picture
from .listing import RAW_SUFFIXES
from .pixels import as_bgr, check_pixel_limit, upright
from .times import DateOrders, Taken, file_time, stated_time
from .wholeness import is_whole

# Readers are called directly. `PIL.Image.open` has a pixel limit below a phone's largest photo, and knows
# HEIC only once it is registered; both could be changed only for the whole of the user's program.
_READERS = {
    rb"\xff\xd8\xff": "PIL.JpegImagePlugin:JpegImageFile",
    rb"\x89PNG": "PIL.PngImagePlugin:PngImageFile",
    rb"BM": "PIL.BmpImagePlugin:BmpImageFile",
    rb"II[*+]\0|MM\0[*+]": "PIL.TiffImagePlugin:TiffImageFile",
    rb"RIFF....WEBP": "PIL.WebPImagePlugin:WebPImageFile",
    rb"....ftyp(....)*?avi[fs]": "PIL.AvifImagePlugin:AvifImageFile",
    rb"....ftyp(he[iv].|m[is]f1)": "pi_heif.as_plugin:HeifImageFile",
}
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}
_LONGEST_SHAPE = 100  # one side over the other
_LARGEST_TIFF_FOR_PILLOW = 80_000_000  # pixels
_KEPT_BYTES = 256 << 20


@dataclass(frozen=True)
class PhotoHeader:
    size: Size
    """Of the upright picture."""
    orientation: int
    """EXIF's, 1 to 8. From 5 on, the stored picture lies on its side."""
    taken: str
    """EXIF's time as written, with its offset if it has one; or empty."""
    plain_jpeg: bool


def read_header(path: Path, content: bytes | None = None) -> PhotoHeader:
    with _opened(path, content) as photo:
        check_pixel_limit(str(path), *photo.size)
        # Pillow would decode a whole PNG to look for EXIF behind its pixels.
        exif = Pillow.Image.getexif(photo)
        details = exif.get_ifd(ExifTags.IFD.Exif)
        taken = details.get(ExifTags.Base.DateTimeOriginal) or details.get(ExifTags.Base.DateTimeDigitized)
        offset = details.get(ExifTags.Base.OffsetTimeOriginal, "")
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        width, height = photo.size
        if photo.format == "TIFF":  # its size is turned already, in some releases of Pillow
            if ExifTags.Base.DNGVersion in exif or exif.get(ExifTags.Base.NewSubfileType, 0) & 1:
                raise _raw_photo_error(path)  # what Pillow sees is its thumbnail
            width, height = exif[ExifTags.Base.ImageWidth], exif[ExifTags.Base.ImageLength]
        if max(width, height) > _LONGEST_SHAPE * min(width, height):
            raise PestwatchError(f"{path} is a strip of {width} x {height} pixels, and no photo; remove it")
        return PhotoHeader(
            (height, width) if orientation in (5, 6, 7, 8) else (width, height),
            orientation,
            f"{taken or exif.get(ExifTags.Base.DateTime, '')}{offset}",
            photo.format == "JPEG" and photo.mode != "CMYK",
        )


def read_photo(path: Path) -> Image:
    header = read_header(path)
    return _decode(path, None, header, header.size)


def photo_frame(
    path: Path, zone: tzinfo | None = None, orders: DateOrders | None = None, content: bytes | None = None
) -> Frame:
    """A frame that has read only the header so far. Times with no offset are in `zone`, or else local.

    A caller that has read the file already gives its `content`, and it is not read again.
    """
    header = read_header(path, content)
    with _named_errors(path):
        return _frame(path, content, header, file_time(path, header.taken, zone, orders))


def frame_from_bytes(content: bytes, name: str = "photo", zone: tzinfo | None = None) -> Frame:
    """For a photo that is no file, such as an upload. If it states no time, it has the present, in doubt."""
    path = Path(name)
    header = read_header(path, content)
    taken = stated_time(path, header.taken, zone, DateOrders([])) or Taken(time.time(), "clock", True)
    return _frame(path, content, header, taken)


def _frame(path: Path, content: bytes | None, header: PhotoHeader, taken: Taken) -> Frame:
    picture = Picture(header.size, _Pixels(path, content, header))
    return Frame(str(path), 0, taken.time, picture, taken.doubtful, time_origin=taken.origin)


class _Pixels:
    """A photo's finest decoding so far, which serves every request that is no finer.

    Only the latest photos keep theirs, or a list of a season's frames would fill the memory.
    """

    _latest: ClassVar["WeakKeyDictionary[_Pixels, Image]"] = WeakKeyDictionary()
    _latest_lock = threading.Lock()

    def __init__(self, path: Path, content: bytes | None, header: PhotoHeader) -> None:
        self._path, self._content, self._header = path, content, header
        self._decoding = threading.Lock()

    def __call__(self, at_least: Size) -> Image:
        width, height = map(min, at_least, self._header.size)
        with self._decoding:
            image = self._latest.get(self)
            if image is None or image.shape[1] < width or image.shape[0] < height:
                image = _decode(self._path, self._content, self._header, (width, height))
                self._keep(image)
            return image

    def _keep(self, image: Image) -> None:
        with self._latest_lock:
            self._latest.pop(self, None)
            kept_bytes = 0
            for pixels, older in reversed(list(self._latest.items())):
                if kept_bytes > _KEPT_BYTES:
                    del self._latest[pixels]
                kept_bytes += older.nbytes
            self._latest[self] = image


def _decode(path: Path, content: bytes | None, header: PhotoHeader, at_least: Size) -> Image:
    _keep_freed_memory()
    with _named_errors(path):
        content = path.read_bytes() if content is None else content
    with _opened(path, content) as photo:
        if not is_whole(content, photo.format or ""):
            raise ValueError("it is cut short or only partly written")
        # Both libraries turn a TIFF upright by themselves.
        orientation = 1 if photo.format == "TIFF" else header.orientation
        if header.plain_jpeg:
            spare = min(header.size[0] / at_least[0], header.size[1] / at_least[1])
            flags = next((flag for by, flag in _JPEG_REDUCTIONS.items() if by <= spare), cv2.IMREAD_COLOR)
        elif photo.mode in ("I", "F"):
            raise ValueError("its pixels are 32-bit")
        elif _is_beyond_pillow(photo):
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        else:
            photo.load()
            colours = np.asarray(photo if photo.mode == "RGB" else photo.convert("RGBA"))
            return upright(cv2.cvtColor(colours, cv2.COLOR_RGB2BGR), orientation)
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is None:
            raise ValueError("it is cut short or damaged")
        return upright(as_bgr(image), orientation)


@cache
def _keep_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block yet freed; see mallopt(3).

    Left alone, it hands a photo's buffers back each time, and faulting them in is a third of a decode.
    """
    np.empty(31 << 20, np.uint8)  # just under the largest size that counts; untouched, it costs nothing


def _is_beyond_pillow(photo: Pillow.Image) -> bool:
    """It keeps only the top byte of 16-bit colour, and applies its own pixel limit to a TIFF."""
    if photo.format == "TIFF":
        bits = np.max(photo.getexif().get(ExifTags.Base.BitsPerSample, 8))
        return bool(bits == 16) or photo.width * photo.height > _LARGEST_TIFF_FOR_PILLOW
    return photo.format == "PNG" and ";16" in str(photo.tile[0][3])  # type: ignore[attr-defined]


@contextmanager
def _opened(path: Path, content: bytes | None) -> Iterator[Pillow.Image]:
    if path.suffix.lower() in RAW_SUFFIXES:
        raise _raw_photo_error(path)
    with _named_errors(path):
        if content is None and path.is_fifo():  # opening it would wait for ever
            raise ValueError("it is a pipe")
        with path.open("rb") if content is None else BytesIO(content) as file:
            start = file.read(48)
            reader = next((name for magic, name in _READERS.items() if re.match(magic, start, re.S)), None)
            if not reader:
                raise PestwatchError(
                    f"{path} is no JPEG, PNG, HEIC, AVIF, TIFF, WebP or BMP photo; save it as one"
                )
            module, _, name = reader.partition(":")
            file.seek(0)
            yield getattr(import_module(module), name)(file)


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PestwatchError:
        raise
    except Exception as error:  # decoders meet a damaged file with errors of any kind
        cause = getattr(error, "strerror", None) or first_line(error)
        name = source_name(str(path))  # it may be a camera's address, given by mistake
        raise PestwatchError(f"{name} cannot be read ({cause}); copy or save it again") from None


def _raw_photo_error(path: Path) -> PestwatchError:
    return PestwatchError(f"{path} is a camera's raw file, which is not read; export it as a JPEG")
