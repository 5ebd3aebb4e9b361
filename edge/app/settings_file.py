"""Reading a station's YAML file, with errors that name the line."""

import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, SecretStr, ValidationError

from ..core.errors import PestwatchError
from .settings import Settings
from .yaml_text import QUOTE_IT, YamlText

_LARGEST_BYTES = 256_000
_MOST_VALUES = 100_000
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_Place = tuple[str | int, ...]


def load_settings(path: Path) -> Settings:
    """Paths in the file are relative to it, and `${NAME}` is taken from the environment."""
    with path.open("rb") as file:
        content = file.read(_LARGEST_BYTES + 1)
    if len(content) > _LARGEST_BYTES:
        raise PestwatchError(f"{path} is over {_LARGEST_BYTES // 1000} kB; give a station's YAML file")
    text = YamlText(path, content)
    reader = _Reader(text)
    try:
        fields = reader.read(node, ()) if (node := text.compose()) else {}
    except RecursionError:
        raise PestwatchError(f"{path} is nested too deeply; give a station's YAML file") from None
    try:
        settings = Settings.model_validate(fields)
    except ValidationError as error:
        place, problem = explain(error)
        line = next(
            reader.lines[place[:end]] for end in range(len(place), -1, -1) if place[:end] in reader.lines
        )
        raise PestwatchError(f"{path}, line {line}: {problem}") from None
    return _beside(settings, path.absolute().parent)  # type: ignore[no-any-return]


def explain(error: ValidationError) -> tuple[_Place, str]:
    """The place of the likeliest mistake in some settings, and one line about it."""
    # A misspelt key also makes the right one missing; and of a value's alternatives, ours says the most.
    errors = error.errors()
    order = {"extra_forbidden": 0, "value_error": 1, "literal_error": 2}
    first = min(errors, key=lambda one: order.get(one["type"], 3 + one["type"].endswith("_type")))
    place, section = _known_part(first["loc"], first["type"] == "extra_forbidden")
    problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if first["type"] == "extra_forbidden":
        keys = [field.alias or name for name, field in section.model_fields.items()]
        key = str(place[-1])
        problem = f"unknown key; {_hint(key, keys)}"
        # In {password: ab,cd} and {password:abcd}, YAML finds keys with no value.
        if first["input"] is None and not (key.isidentifier() and get_close_matches(key, keys)):
            return place, f"a key has no value; write `key: value`, and {QUOTE_IT}"
    elif first["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", first["ctx"]["expected"])
        problem = f"unknown value {first['input']!r}; {_hint(str(first['input']), choices)}"
    elif first["type"] == "missing":
        problem = "this is needed"
    elif first["type"] in ("tuple_type", "model_type"):
        problem = "it should be " + ("a list" if first["type"] == "tuple_type" else "lines of `key: value`")
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    return place, f"{name}: {problem}" if name else problem


class _Reader:
    """Reads each value as text, for its field to interpret: YAML makes False of `off`, and 8 of 010."""

    def __init__(self, text: YamlText) -> None:
        self.lines: dict[_Place, int] = {(): 1}
        self._text = text

    def read(self, node: yaml.Node, place: _Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        if len(self.lines) > _MOST_VALUES:
            raise self._error(node, f"it has over {_MOST_VALUES} values; give a station's YAML file")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        assert isinstance(node, yaml.ScalarNode)
        text = self._text.as_typed(node) if node.style or _may_be_secret(place) else node.value
        return _VARIABLE.sub(lambda found: self._variable(found[1], node), text)

    def _mapping(self, node: yaml.MappingNode, place: _Place) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            name = str(key.value).strip() if isinstance(key, yaml.ScalarNode) else "?"
            if (*place, name) in self.lines:
                raise self._error(key, f"{name} is given twice; keep one")
            self.lines[(*place, name)] = key.start_mark.line + 1
            if name != "source" and _may_be_secret((*place, name)) and self._text.runs_into_comment(value):
                raise self._error(value, f"{name}: {QUOTE_IT}, or begin a comment with '# '")
            if name == "<<" and isinstance(value, yaml.MappingNode):
                inherited = self.read(value, (*place, name))
            elif value.tag.endswith(":null"):
                own[name] = None  # a key with nothing after it keeps its default, but is still checked
            else:
                own[name] = self.read(value, (*place, name))
        known = _known_part((*place, "?"), True)[1].model_fields
        return {
            name: value for name, value in (inherited | own).items() if value is not None or name not in known
        }

    def _variable(self, name: str, node: yaml.Node) -> str:
        if name not in os.environ:
            raise self._error(node, f"the environment has no {name}; set it before starting")
        return os.environ[name]

    def _error(self, node: yaml.Node, problem: str) -> PestwatchError:
        return self._text.error(node.start_mark.line, problem)


def _known_part(place: _Place, ends_in_key: bool) -> tuple[_Place, type[BaseModel]]:
    """The place without the names that pydantic gives to alternatives, and the section that it ends in."""
    section: type[BaseModel] = Settings
    inner: type[BaseModel] | None = Settings
    kept: list[str | int] = []
    for part in place:
        if isinstance(part, str):
            if inner is None:
                break
            section = inner
            fields = {field.alias or name: field for name, field in section.model_fields.items()}
            if part not in fields and not ends_in_key:
                break
            inner = next(_sections_in(fields[part].annotation), None) if part in fields else None
        kept.append(part)
    return tuple(kept), section


def _may_be_secret(place: _Place) -> bool:
    known, section = _known_part(place, False)
    key = next((part for part in reversed(known) if isinstance(part, str)), "")
    field = section.model_fields.get(key) if known == place else None
    return bool(field and (SecretStr.__name__ in str(field.annotation) or key == "source"))


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for part in get_args(annotation):
        yield from _sections_in(part)


def _hint(given: str, choices: list[str]) -> str:
    nearest = get_close_matches(given.lower(), choices, 1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"


def _beside(value: Any, folder: Path) -> Any:
    """With each path that the file gives taken from its folder."""
    if isinstance(value, Path):
        return folder / value.expanduser()
    if isinstance(value, tuple):
        return tuple(_beside(item, folder) for item in value)
    if not isinstance(value, BaseModel):
        return value
    changes: Mapping[str, Any] = {
        name: _beside(getattr(value, name), folder) for name in value.model_fields_set
    }
    source = changes.get("source", "0")
    if "://" not in source and not (source.isdecimal() and len(source) < 3):
        changes = {**changes, "source": str(folder / Path(source).expanduser())}
    return value.model_copy(update=changes)
