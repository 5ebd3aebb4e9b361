"""The names file: the examples' features, as NumPy arrays in a zip file, with no pickle and no picture."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np

from ..core.errors import PestwatchError, first_line
from ..core.files import atomic_path
from .examples import LONGEST_NAME, MOST_NAMES, MOST_ROWS, Examples
from .features import WIDTH

VERSION = 1
BUNDLED_NAMES = {"greenhouse": Path(__file__).with_name("greenhouse.names")}

_MOST_BYTES = 8 * 10**6


def to_bytes(examples: Examples) -> bytes:
    np.savez_compressed(
        file := io.BytesIO(),
        pestwatch_names=np.array(VERSION),
        features=examples.features,
        names=np.array(examples.names, str),
        insect=examples.insect,
        photo=examples.photo,
    )
    return file.getvalue()


def from_bytes(content: bytes, origin: str) -> Examples:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError("it is too large")
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            if (version := int(arrays["pestwatch_names"])) != VERSION:
                raise PestwatchError(
                    f"{origin} is a names file of version {version}, and this pestwatch reads version "
                    f"{VERSION}; upgrade pestwatch, or teach the names again"
                )
            features, names, insect, photo = (arrays[key] for key in ("features", "names", "insect", "photo"))
        is_sound = (
            names.shape == insect.shape == photo.shape == (len(features),)
            and features.shape == (len(features), WIDTH)
            and (features.dtype, names.dtype.kind, insect.dtype.kind, photo.dtype.kind)
            == ("u1", "U", "i", "i")
            and 0 < len(features) <= MOST_ROWS
            and len(set(names)) <= MOST_NAMES
            and all(0 < len(name) <= LONGEST_NAME for name in names)
        )
        if not is_sound:
            raise ValueError("its arrays do not fit together")
    except PestwatchError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise PestwatchError(
            f"{origin} is no names file, or is damaged ({first_line(error)}); make one with `pestwatch teach`"
        ) from None
    return Examples(features, tuple(names.tolist()), insect, photo)


def locate(names: str | os.PathLike[str]) -> Path:
    """A file outranks a bundled set of the same name."""
    path = Path(names).expanduser()
    return path if path.is_file() else BUNDLED_NAMES.get(str(names), path)


def load_names(names: str | os.PathLike[str]) -> Examples:
    path = locate(names)
    if not path.is_file():
        raise PestwatchError(
            f"{path}: no such names file; give one from `pestwatch teach`, or {', '.join(BUNDLED_NAMES)}"
        )
    with path.open("rb") as file:
        return from_bytes(file.read(_MOST_BYTES), str(path))


def save_names(examples: Examples, path: Path) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(to_bytes(examples))


def is_replaceable(path: Path) -> bool:
    """Whether it is absent, empty, or a names file of any version."""
    if not path.is_file() or not path.stat().st_size:
        return True
    with path.open("rb") as file:
        return b"pestwatch_names.npy" in file.read(64)
