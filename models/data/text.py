"""The text files of a data set."""

import json
import unicodedata
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ...edge.core.errors import PestwatchError
from ...edge.core.validation import first_problem


class Record(BaseModel):
    """A part of another tool's file. Keys that mean nothing to us are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


AnyRecord = TypeVar("AnyRecord", bound=Record)


def checked(kind: type[AnyRecord], content: Any, where: str) -> AnyRecord:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise PestwatchError(f"{where}{first_problem(error)}; correct it") from error


def class_name(text: str) -> str:
    """One spelling, so that a class labelled on two computers, or pasted from a page, does not become two."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\u200b", "").split()))


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise PestwatchError(f"cannot read {path} ({error}); it should be a UTF-8 text file") from error


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file holds anything but an object."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise PestwatchError(f"{path}: {error}; repair the JSON, and save it as UTF-8") from error
    return content if isinstance(content, dict) else {}
