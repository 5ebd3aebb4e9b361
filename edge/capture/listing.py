"""The photos and videos that a path, a folder or a glob stands for."""

import glob
import logging
import os
import re
from functools import cache
from pathlib import Path

from ..core.errors import PestwatchError
from .address import redact, source_name

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp"}
    | {".heic", ".heif", ".hif", ".avif"}
)
RAW_SUFFIXES = frozenset(
    {".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".orf", ".rw2", ".raf", ".pef"}
    | {".srw", ".x3f", ".3fr", ".iiq", ".rwl", ".gpr", ".raw", ".erf", ".kdc", ".mrw"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv"}
    | {".flv", ".3gp", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".264", ".265", ".dav", ".asf"}
    | {".ogv", ".mxf", ".vob", ".3g2"}
)
OUTPUT_MARKER = ".pestwatch-output"
"""A subfolder that holds this file has annotated copies, which must not be counted again."""

# Listed so that they are named as unreadable, and not silently left out of a count.
_UNREAD_SUFFIXES = RAW_SUFFIXES | {
    *(".gif", ".jxl", ".jxr", ".jp2", ".j2k", ".jpf", ".jpx", ".jps", ".insp", ".psd", ".tga", ".exr"),
    *(".ppm", ".pgm", ".pnm", ".dib", ".pcx"),
}
_LISTED_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES | _UNREAD_SUFFIXES
_LITTER_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"})
_log = logging.getLogger(__name__)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def natural_key(path: Path) -> list[str | int]:
    """Sorts card2 before card10."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_folder(folder: Path) -> list[Path]:
    """The photos and videos in a folder and its subfolders, in natural order.

    A subfolder that cannot be listed stands for its files, and is reported when its turn comes to be read.
    """
    found: list[Path] = []

    def keep_unlisted(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise PestwatchError(f"{folder} cannot be listed ({error.strerror}); check its permissions")
        found.append(Path(error.filename))

    for parent, subfolders, names in os.walk(folder, onerror=keep_unlisted):
        subfolders[:] = [
            name
            for name in subfolders
            if not is_litter(name) and not os.path.exists(os.path.join(parent, name, OUTPUT_MARKER))
        ]
        found += [Path(parent, name) for name in names if is_media(name)]
    return sorted(_without_raw_twins(found), key=natural_key)


def list_files(pattern: str) -> list[Path]:
    """Never empty."""
    path = Path(os.path.expanduser(pattern))
    if os.path.isdir(path):
        found = list_folder(path)
    elif os.path.lexists(path):
        return [path]
    elif glob.escape(pattern) != pattern:
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]
        files = {file for match in matches if match.is_dir() for file in list_folder(match)}
        files |= {match for match in matches if is_media(match.name) and not match.is_dir()}
        wanted = [file for file in files if _LITTER_FOLDERS.isdisjoint(file.parts)]
        found = sorted(_without_raw_twins(wanted), key=natural_key)
    else:
        raise PestwatchError(f"{redact(source_name(pattern))}: no such file or folder; check the path")
    if not found:
        raise PestwatchError(f"{redact(source_name(pattern))} holds no photos or videos; check the path")
    return found


def _without_raw_twins(files: list[Path]) -> list[Path]:
    """A camera that is set to RAW+JPEG writes each photo twice."""
    raw = [file for file in files if file.suffix.lower() in RAW_SUFFIXES]
    photos = raw and {file.with_suffix("") for file in files if file.suffix.lower() in PHOTO_SUFFIXES}
    twins = {file for file in raw if file.with_suffix("") in photos}
    for twin in twins:
        _note_raw_twins(twin.parent, twin.suffix)
    return [file for file in files if file not in twins] if twins else files


@cache  # a watched folder is listed again and again
def _note_raw_twins(folder: Path, suffix: str) -> None:
    _log.warning("%s: where a %s file has a photo of the same name, only that is counted", folder, suffix)


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER_FOLDERS


def is_media(name: str) -> bool:
    return not is_litter(name) and os.path.splitext(name)[1].lower() in _LISTED_SUFFIXES
