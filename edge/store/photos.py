"""The pixels behind a record: a kept photo or its original file, and the crops cut from it."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2

from ..capture.frame import Frame
from ..capture.photo import frame_from_bytes
from ..core.arrays import Image, Size
from ..core.errors import PestwatchError
from ..core.resizing import scaled_size
from .records import Photo, Receipt
from .store import Store

_CROP_SIDE = 256
_LEAST_REACH = 24


def original_frame(receipt: Receipt) -> Frame | None:
    """None unless its file is still there, and unchanged."""
    path = Path(os.fsdecode(receipt.path))
    with suppress(OSError, PestwatchError):
        if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == receipt.digest:
            return frame_from_bytes(content, str(path))
    return None


def stored_frame(store: Store, photo: int) -> Frame | None:
    """From the original file, or else from the store's copy."""
    if original := next(map(original_frame, store.records(Receipt, "id = ?", photo)), None):
        return original
    with suppress(OSError, PestwatchError):
        return frame_from_bytes(store.pictures.path("photos", photo).read_bytes())
    return None


def photo_jpeg(store: Store, photo: Photo) -> bytes | None:
    """Upright and at full size. None if it has been pruned, and its file is gone."""
    with suppress(FileNotFoundError):
        return store.pictures.path("photos", photo.id).read_bytes()
    frame = stored_frame(store, photo.id)
    return as_jpeg(frame.image) if frame else None


def crop_window(box: Sequence[float], size: Size) -> tuple[int, int, int, int]:
    """The part of a photo that a crop shows: the insect with some of its surroundings."""
    left, top, right, bottom = box
    reach = max(0.8 * max(right - left, bottom - top), _LEAST_REACH)
    x, y = min((left + right) / 2, size[0]), min((top + bottom) / 2, size[1])
    return (
        max(round(x - reach), 0),
        max(round(y - reach), 0),
        min(round(x + reach), size[0]),
        min(round(y + reach), size[1]),
    )


def crop_jpeg(frame: Frame, box: Sequence[float]) -> bytes:
    left, top, right, bottom = crop_window(box, frame.size)
    crop = frame.image[top:bottom, left:right]
    if max(crop.shape) > _CROP_SIDE:
        size = scaled_size((crop.shape[1], crop.shape[0]), _CROP_SIDE / max(crop.shape))
        crop = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    return as_jpeg(crop)


def as_jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
