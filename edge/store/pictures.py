"""Crops and photos, kept as files so that they can be deleted when the disk is too full for a transaction."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .database import lacking_bytes

PICTURE_FOLDERS = ("photos", "crops")
"""In the order in which they are given up."""

_PER_FOLDER = 1000
_BLOCK_BYTES = 4096
_HEADROOM = 0.05  # of the cap, pruned beyond what is needed, so that pruning is rare


class Pictures:
    def __init__(self, folder: Path) -> None:
        self.cap_bytes: float = float("inf")
        """For the whole store."""
        self.squeezed = False
        """The disk, not the cap, is what limits the pictures."""
        self._folder = folder
        self._bytes: int | None = None
        self._lock = threading.RLock()

    def path(self, kind: str, number: int) -> Path:
        return self._folder / kind / str(number // _PER_FOLDER) / f"{number}.jpg"

    def store_bytes(self) -> int:
        """The size of the whole store."""
        with self._lock:
            if self._bytes is None:
                self._bytes = sum(_on_disk(_size(file)) for file in self._oldest_first())
            return self._bytes + sum(_size(file) for file in self._folder.glob("*.db*"))

    def add(self, kind: str, files: dict[int, bytes]) -> None:
        """Keeps what there is room for. A picture that cannot be kept never holds up its count."""
        with self._lock:
            if not files or not self.make_room(sum(_on_disk(len(jpeg)) for jpeg in files.values()), kind):
                return
            for number, jpeg in files.items():
                path = self.path(kind, number)
                partial, replaced = self._folder / kind / ".partial", _size(path)
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    partial.write_bytes(jpeg)
                    partial.replace(path)  # so that a kill cannot spoil one that is there
                except OSError:
                    with suppress(OSError):
                        partial.unlink()
                    return
                self._bytes = (self._bytes or 0) + _on_disk(len(jpeg)) - _on_disk(replaced)

    def make_room(self, wanted: int = 0, kind: str = "crops") -> bool:
        """Prunes until `wanted` more bytes fit. No crop is given up for a photo."""
        with self._lock:
            over_cap = self.store_bytes() + wanted - self.cap_bytes
            over_disk = lacking_bytes(self._folder) + wanted
            self.squeezed = over_disk > 0
            excess = max(over_cap, over_disk)
            spare = _HEADROOM * self.cap_bytes if over_cap > 0 else 0
            return excess <= 0 or self.prune(excess + spare, kind) >= excess

    def prune(self, wanted: float, last_kind: str = "crops") -> int:
        """Deletes the oldest photos, and then the oldest crops. Returns the bytes freed."""
        freed = 0
        with self._lock:
            self.store_bytes()
            for file in self._oldest_first(last_kind):
                if freed >= wanted:
                    break
                freed += _on_disk(_size(file))
                file.unlink(missing_ok=True)
                with suppress(OSError):
                    file.parent.rmdir()
            self._bytes = (self._bytes or 0) - freed
        return freed

    def hide_from_listings(self) -> None:
        """A store may lie inside the folder that it counts."""
        from ..capture.listing import OUTPUT_MARKER  # it loads OpenCV, which a report does without

        for kind in PICTURE_FOLDERS:
            (self._folder / kind).mkdir(exist_ok=True)
            (self._folder / kind / OUTPUT_MARKER).touch()

    def _oldest_first(self, last_kind: str = "crops") -> Iterator[Path]:
        for kind in PICTURE_FOLDERS[: PICTURE_FOLDERS.index(last_kind) + 1]:
            for group in _by_number(self._folder / kind):
                yield from _by_number(group)


def _by_number(folder: Path) -> list[Path]:
    """Only what has a number for a name, so that nothing of the user's is ever pruned."""
    names = os.listdir(folder) if folder.is_dir() else []
    numbered = [name for name in names if name.removesuffix(".jpg").isdecimal()]
    return [folder / name for name in sorted(numbered, key=lambda name: (len(name), name))]


def _size(file: Path) -> int:
    with suppress(OSError):
        return file.stat().st_size
    return 0


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
