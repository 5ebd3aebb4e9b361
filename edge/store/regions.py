"""Each source's zones and lines: those of the settings, under a layer of what was drawn on the page."""

import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple

from ..core.errors import PestwatchError
from ..core.regions import Line, Regions, Zone
from .rows import note, set_note
from .store import Store

Shape = Zone | Line


class Layers(NamedTuple):
    settings: list[Shape]
    drawn: list[Shape]
    hidden: set[str]
    """The names of the settings' shapes that were removed on the page."""
    former: set[str]
    """The names of all that were ever removed. Their counts are kept under them."""

    @property
    def shapes(self) -> list[Shape]:
        """Those that count."""
        covered = self.hidden | _names(self.drawn)
        return [shape for shape in self.settings if shape.name not in covered] + self.drawn


def layers_of(store: Store, source: str) -> Layers:
    with store.reading() as database:
        return _read(database, source)


def regions_of(store: Store, source: str) -> Regions:
    return Regions.model_construct(None, **_by_kind(layers_of(store, source).shapes))


def draw_regions(store: Store, source: str, regions: Regions | None) -> None:
    """Replaces all that the source has now. None goes back to those of the settings."""

    def replace(layers: Layers) -> Layers:
        if regions is None:
            return layers._replace(drawn=[], hidden=set())
        return layers._replace(drawn=[*regions.zones, *regions.lines], hidden=_names(layers.settings))

    _change(store, source, replace)


def add_shape(store: Store, source: str, shape: Shape) -> None:
    def add(layers: Layers) -> Layers:
        if shape.name in _names(layers.shapes):
            raise PestwatchError(f"There is a zone or line called {shape.name} already. Give another name.")
        if shape in layers.settings:
            return layers._replace(hidden=layers.hidden - {shape.name})
        return layers._replace(drawn=[*layers.drawn, shape])

    _change(store, source, add)


def remove_shape(store: Store, source: str, name: str) -> None:
    def remove(layers: Layers) -> Layers:
        drawn = [shape for shape in layers.drawn if shape.name != name]
        return layers._replace(drawn=drawn, hidden=layers.hidden | ({name} & _names(layers.settings)))

    _change(store, source, remove)


def _change(store: Store, source: str, change: Callable[[Layers], Layers]) -> None:
    """In one transaction, so that of two browsers neither loses its change."""

    def work(database: sqlite3.Connection) -> None:
        after = change(before := _read(database, source))
        Regions(**_by_kind(after.shapes))  # not too many
        former = before.former | (_names(before.shapes) - _names(after.shapes))
        drawn = Regions(**_by_kind(after.drawn)).model_dump(mode="json")
        drawn |= {"hidden": sorted(after.hidden), "former": sorted(former)}
        set_note(database, "drawn regions", drawn, source)

    store.write(work)


def _read(database: sqlite3.Connection, source: str) -> Layers:
    settings = _shapes(note(database, "regions", {}, source))
    drawn = note(database, "drawn regions", {"hidden": []}, source)
    hidden = drawn.get("hidden", _names(settings))  # in version 1, a drawing replaced them all
    return Layers(settings, _shapes(drawn), set(hidden), set(drawn.get("former", ())))


def _shapes(kept: dict[str, Any]) -> list[Shape]:
    regions = Regions(zones=kept.get("zones", ()), lines=kept.get("lines", ()))
    return [*regions.zones, *regions.lines]


def _by_kind(shapes: list[Shape]) -> dict[str, Any]:
    kinds = {"zones": Zone, "lines": Line}
    return {key: tuple(shape for shape in shapes if isinstance(shape, kind)) for key, kind in kinds.items()}


def _names(shapes: list[Shape]) -> set[str]:
    return {shape.name for shape in shapes}
