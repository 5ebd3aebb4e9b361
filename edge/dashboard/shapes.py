"""Routes: a camera's zones and lines."""

import shlex
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ..core.errors import PestwatchError
from ..core.regions import Line, Regions, Zone
from ..reports.overview import overview
from ..reports.periods import local_time
from ..reports.tally import tally
from ..store import regions
from .routing import AnySource, Routes, only_at_a_station
from .site import Site

route = Routes()


class _Drawing(AnySource):
    regions: Regions | None


class _NewShape(AnySource):
    zone: Zone | None = None
    line: Line | None = None


class _Named(AnySource):
    name: str


@route("GET", "/api/regions")
def all_regions(site: Site, asked: AnySource) -> Any:
    return regions.regions_of(site.store, asked.one(site).source).model_dump(mode="json")


@route("POST", "/api/regions")
def replace_regions(site: Site, asked: _Drawing) -> Any:
    only_at_a_station(site)
    regions.draw_regions(site.store, asked.one(site).source, asked.regions)
    return all_regions(site, asked)


@route("GET", "/api/shapes")
def shapes(site: Site, asked: AnySource) -> Any:
    """Each with its counts on the last day that the camera saw anything."""
    store, source = site.store, asked.one(site).source
    found = overview(store, site.clock(), 1, source=source)
    last_seen = found.standings[0].last_seen
    day = last_seen or site.clock()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for what in ("zones", "lines"):
        for series in tally(store, "day", what, day - 1, day - 0.5, source).series:
            counts[series.place][series.direction or "all"] += np.nan_to_num(series.count[0]).round(2).item()
    layers = regions.layers_of(store, source)
    names_used = {*layers.former, *counts, *(shape.name for shape in layers.settings + layers.drawn)}
    counting = {shape.name for shape in layers.shapes}
    camera = site.cameras.get(source)
    is_finished = layers.drawn and (camera is None or camera.state == "finished")
    return {
        "day": local_time(day, found.zone),
        "shapes": [
            {
                "kind": "zone" if isinstance(shape, Zone) else "line",
                "shape": shape.model_dump(mode="json"),
                "counts": shape.name in counting,
                "count": last_seen and {way: counts[shape.name][way] for way in ("all", "in", "out")},
            }
            for shape in layers.shapes + [shape for shape in layers.settings if shape.name not in counting]
        ],
        "names_used": sorted(names_used),
        "recount": shlex.join(
            ["pestwatch", "recount", "--store", str(store.folder.resolve()), "--source", source]
        )
        if is_finished
        else None,
    }


@route("POST", "/api/shapes")
def add_shape(site: Site, asked: _NewShape) -> Any:
    only_at_a_station(site)
    if not (shape := asked.zone or asked.line) or (asked.zone and asked.line):
        raise PestwatchError("give either a zone or a line")
    regions.add_shape(site.store, asked.one(site).source, shape)
    return {}


@route("DELETE", "/api/shapes")
def remove_shape(site: Site, asked: _Named) -> Any:
    only_at_a_station(site)
    regions.remove_shape(site.store, asked.one(site).source, asked.name)
    return {}
