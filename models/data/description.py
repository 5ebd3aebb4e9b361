"""A data YAML: where a set's splits lie, and what its classes are."""

import os
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BeforeValidator, NonNegativeFloat, PositiveFloat

from ...edge.core.errors import PestwatchError
from .paths import portable, relocate, split_named
from .splitting import SPLITS
from .text import Record, checked, class_name, read_text

_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Entries = Annotated[tuple[str, ...], _OneOrMore]
ClassName = Annotated[str, AfterValidator(class_name)]
ClassNames = Annotated[tuple[ClassName, ...], _OneOrMore]


class Description(Record):
    path: str = ""
    train: Entries = ()
    val: Entries = ()
    test: Entries = ()
    names: tuple[ClassName, ...] | dict[int, ClassName] = ()
    nc: int | None = None
    split: tuple[PositiveFloat, PositiveFloat, NonNegativeFloat] = (8, 1, 1)
    ignore: ClassNames = ()
    only_boxed: ClassNames | None = None

    def classes(self, file: Path) -> list[str]:
        names = self.names or [str(number) for number in range(self.nc or 0)]
        if isinstance(names, dict):
            if sorted(names) != list(range(len(names))):
                raise PestwatchError(f"{file}: the names' numbers have gaps; number them from 0")
            names = [names[number] for number in range(len(names))]
        if self.nc not in (None, len(names)):
            raise PestwatchError(f"{file}: nc is {self.nc}, but there are {len(names)} names; correct one")
        if "" in names:
            raise PestwatchError(f"{file}: class {names.index('')} has no name; give it one")
        if len(set(names)) < len(names):
            raise PestwatchError(f"{file}: two classes share a name; rename one")
        return list(names)

    def root(self, file: Path) -> Path:
        """`path` often names a folder on the machine that wrote the YAML."""
        return relocate(portable(self.path), [file.parent]) or file.parent

    def places(self, file: Path) -> dict[str, list[Path]]:
        roots = [self.root(file), file.parent]
        places: dict[str, list[Path]] = {}
        claims: dict[Path, tuple[str, ...]] = {}
        for split in SPLITS:
            for entry in getattr(self, split):
                written = portable(entry)
                # Roboflow writes ../valid/images for a folder that lies beside the YAML.
                beside = (root / str(written).removeprefix("../") for root in roots)
                place = next(filter(os.path.exists, beside), None)
                if not place and (place := relocate(written, roots)):
                    ends = written.parts[-3:]
                    place = place if claims.setdefault(place, ends) == ends else None
                if place:
                    places.setdefault(split, []).append(place)
                elif split != "test" and str(written) != "../valid/images":
                    # Roboflow names all three splits, even those that the download lacks.
                    raise PestwatchError(
                        f"{file}: '{entry}' is not found; give `{split}` relative to the YAML"
                    )
        return places


def read_description(file: Path) -> Description:
    try:
        # BaseLoader keeps a class called "no" or "007" as it is written. Web pages put in no-break spaces.
        content = yaml.load(read_text(file).replace("\u00a0", " "), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise PestwatchError(f"{file}: {' '.join(str(error).split())}; repair the YAML") from error
    except RecursionError:
        raise PestwatchError(f"{file} is nested too deeply; give a data YAML") from None
    if not isinstance(content, dict):
        raise PestwatchError(f"{file} is no data YAML; it needs `train`, `val` and `names`")
    fields: dict[str, Any] = {}
    for key, value in content.items():
        # CVAT has a key for each subset, under whatever name the user gave it.
        split = split_named(key) or ("train" if value == f"{key}.txt" and key != "names" else None)
        if value in ("", "null", "~"):
            continue
        if split:
            fields.setdefault(split, []).extend(value if isinstance(value, list) else [value])
        else:
            fields[key.lower()] = value
    return checked(Description, fields, f"{file}, ")
