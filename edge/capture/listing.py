"""The photos and videos that a path, a folder or a glob stands for."""

import glob
import os
import re
from pathlib import Path

from ..core.errors import PestwatchError
from .address import redact
from .photo import PHOTO_SUFFIXES

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv"}
    | {".flv", ".3gp", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"}
)
OUTPUT_MARKER = ".pestwatch-output"
"""A subfolder that holds this file has annotated copies, which must not be counted again."""

# HEIC and AVIF are listed so that they are named as unreadable, and not silently left out of a count.
_LISTED_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES | {".heic", ".heif", ".avif"}
_LITTER_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def natural_key(path: Path) -> list[str | int]:
    """Sorts card2 before card10."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_folder(folder: Path) -> list[Path]:
    """The photos and videos in a folder and its subfolders, in natural order."""

    def refuse(error: OSError) -> None:
        raise PestwatchError(f"{error.filename} cannot be listed ({error.strerror}); check its permissions")

    found = []
    for parent, subfolders, names in os.walk(folder, onerror=refuse):
        subfolders[:] = [
            name
            for name in subfolders
            if not _is_litter(name) and not os.path.exists(os.path.join(parent, name, OUTPUT_MARKER))
        ]
        found += [Path(parent, name) for name in names if is_media(name)]
    return sorted(found, key=natural_key)


def list_files(pattern: str) -> list[Path]:
    """Never empty."""
    path = Path(os.path.expanduser(pattern))
    if os.path.isdir(path):
        found = list_folder(path)
    elif os.path.exists(path):
        return [path]
    elif glob.escape(pattern) != pattern:
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]
        files = {file for match in matches for file in (list_folder(match) if match.is_dir() else [match])}
        wanted = (file for file in files if is_media(file.name) and _LITTER_FOLDERS.isdisjoint(file.parts))
        found = sorted(wanted, key=natural_key)
    else:
        raise PestwatchError(f"{redact(pattern)}: no such file or folder; check the path")
    if not found:
        raise PestwatchError(f"{redact(pattern)} holds no photos or videos; check the path")
    return found


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER_FOLDERS


def is_media(name: str) -> bool:
    return not _is_litter(name) and os.path.splitext(name)[1].lower() in _LISTED_SUFFIXES
