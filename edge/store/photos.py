"""The pixels behind a record: a kept photo or its original file."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import cv2

from ..capture.frame import Frame
from ..capture.photo import frame_from_bytes
from ..core.arrays import Image
from ..core.errors import PestwatchError
from .records import Photo, Receipt
from .store import Store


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


def as_jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
