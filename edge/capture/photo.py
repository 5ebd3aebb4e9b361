"""Reading a photo upright, as BGR bytes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, ImageOps, UnidentifiedImageError
from PIL import Image as Pillow
from PIL.Image import open as open_photo  # bound now: Ultralytics, if imported later, replaces it

from ..core.arrays import Image, Size
from ..core.errors import PestwatchError, first_line
from .frame import Frame, Picture
from .pixels import MAX_PIXELS, as_bgr, check_pixel_limit, upright
from .times import file_time

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp"})
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}

# Pillow's own limit would warn of a 100-megapixel phone photo; ours applies before any decoding.
Pillow.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Pillow.DecompressionBombWarning)


@dataclass(frozen=True)
class PhotoHeader:
    size: Size
    """Of the upright picture."""
    orientation: int
    """EXIF's, 1 to 8. From 5 on, the stored picture lies on its side."""
    taken: str
    """EXIF's time as written, with its offset if it has one; or empty."""
    plain_jpeg: bool


def read_header(path: Path) -> PhotoHeader:
    with _opened(path) as photo:
        check_pixel_limit(str(path), *photo.size)
        # Pillow would decode a whole PNG to look for EXIF behind its pixels.
        exif = Pillow.Image.getexif(photo)
        details = exif.get_ifd(ExifTags.IFD.Exif)
        taken = details.get(ExifTags.Base.DateTimeOriginal) or details.get(ExifTags.Base.DateTimeDigitized)
        offset = details.get(ExifTags.Base.OffsetTimeOriginal, "")
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        width, height = photo.size
        if photo.format == "TIFF":  # its size is turned already, in some releases of Pillow
            width, height = exif[ExifTags.Base.ImageWidth], exif[ExifTags.Base.ImageLength]
        return PhotoHeader(
            (height, width) if orientation in (5, 6, 7, 8) else (width, height),
            orientation,
            f"{taken or exif.get(ExifTags.Base.DateTime, '')}{offset}",
            photo.format in ("JPEG", "MPO") and photo.mode != "CMYK",
        )


def read_photo(path: Path) -> Image:
    header = read_header(path)
    return _decode(path, header, header.size)


def photo_frame(path: Path, zone: tzinfo | None = None) -> Frame:
    """A frame that has read only the header so far. Times with no offset are in `zone`, or else local."""
    header = read_header(path)
    time, doubtful = file_time(path, header.taken, zone)
    return Frame(str(path), 0, time, Picture(header.size, partial(_decode, path, header)), doubtful)


def _decode(path: Path, header: PhotoHeader, at_least: Size) -> Image:
    with _opened(path) as photo:
        if header.plain_jpeg:
            spare = min(header.size[0] / at_least[0], header.size[1] / at_least[1])
            flags = next((flag for by, flag in _JPEG_REDUCTIONS.items() if by <= spare), cv2.IMREAD_COLOR)
        elif _is_16_bit(photo):  # Pillow would keep only the top byte of colour
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        elif photo.mode in ("I", "F"):
            raise ValueError("its pixels are 32-bit")
        else:
            photo.load()  # which turns a TIFF upright by itself
            turned = ImageOps.exif_transpose(photo) if header.orientation != 1 else photo
            return cv2.cvtColor(np.asarray(turned.convert("RGBA")), cv2.COLOR_RGBA2BGR)
        _keep_freed_memory()
        content = path.read_bytes()
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is None or (header.plain_jpeg and not _has_its_end(photo, content)):
            raise ValueError("it is cut short or damaged")
        # OpenCV turns a TIFF upright whatever the flags say.
        return upright(as_bgr(image), 1 if photo.format == "TIFF" else header.orientation)


def _has_its_end(jpeg: Any, content: bytes) -> bool:
    """OpenCV 4 fills in a JPEG that is cut short. A thumbnail, among the first segments, has an end too."""
    return content.find(b"\xff\xd9", sum(4 + len(segment) for _, segment in jpeg.applist) + 2) >= 0


@cache
def _keep_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block yet freed; see mallopt(3).

    Left alone, it hands a photo's buffers back each time, and faulting them in is a third of a decode.
    """
    np.empty(31 << 20, np.uint8)  # just under the largest size that counts; untouched, it costs nothing


def _is_16_bit(photo: Pillow.Image) -> bool:
    if photo.format == "TIFF":
        return bool(np.max(photo.getexif().get(ExifTags.Base.BitsPerSample, 8)) == 16)
    return photo.format == "PNG" and ";16" in str(photo.tile[0][3])  # type: ignore[attr-defined]


@contextmanager
def _opened(path: Path) -> Iterator[Pillow.Image]:
    try:
        with open_photo(path, formats=_FORMATS) as photo:
            yield photo
    except UnidentifiedImageError:
        raise PestwatchError(f"{path} is no JPEG, PNG, TIFF, WebP or BMP photo; save it as one") from None
    except Pillow.DecompressionBombError:
        raise PestwatchError(
            f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels; reduce it or cut it up"
        ) from None
    except (OSError, SyntaxError, ValueError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise PestwatchError(f"{path} cannot be read ({cause}); copy or save it again") from None
