"""Which side of each zone's edge and each line a track is on.

A track changes side when it is clear of the border by half its body in two sightings running. So neither a
wobbling box nor one wild box counts.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from ...core.arrays import Floats, Indices, Mask, Size
from ...core.regions import Line, Regions, Zone
from ..tables import Points, Table, table_from_text, table_to_text

_SIGHTINGS_TO_CHANGE = 2
_STANDING = np.dtype(
    [
        ("id", "i8"),
        ("known", "?"),
        ("side", "i1"),  # 1 inside a zone or on a line's `in` side, -1 on the other, 0 undecided
        ("streak", "i8"),  # sightings running that were clear on another side
        ("place", "c16"),  # at the last sighting: along the line (0 to 1), and the distance from it
        ("through", "?"),  # it last passed between the line's ends, not round one
    ],
    align=True,
)


class Borders:
    def __init__(self, regions: Regions, state: dict[str, Any] | None = None) -> None:
        self.regions = regions
        self._standings: dict[Zone | Line, Table] = {}
        if state:
            saved = _each(Regions.model_validate(state["regions"]))
            tables = (table_from_text(text).astype(_STANDING) for text in state["standings"])
            self._standings = dict(zip(saved, tables, strict=True))

    def update(self, tracks: Table, rows: Indices, canvas: Size) -> list[tuple[Zone | Line, int, int]]:
        """Takes the sightings of `rows`. Returns (region, row, new side) for each entry and crossing."""
        self._standings = {
            region: _aligned(self._standings.get(region), tracks["id"]) for region in _each(self.regions)
        }
        changes: list[tuple[Zone | Line, int, int]] = []
        if not self._standings or not len(rows):
            return changes
        seen = tracks.take(rows)
        for region, standings in self._standings.items():
            standing = standings.take(rows)
            if isinstance(region, Zone):
                changed = _enter(region, standing, seen, canvas)
            else:
                changed = _cross(region, standing, seen, canvas)
            standing["known"] = True
            standings.put(rows, standing)
            changes += [(region, row, int(standings["side"][row])) for row in rows[changed].tolist()]
        return changes

    def last_crossings(self, ended: Table) -> list[tuple[Line, int, int]]:
        """Crossings by tracks that were seen just once beyond a line, but well beyond, before they left."""
        crossings = []
        for line in self.regions.lines if len(ended) else ():
            standing = _aligned(self._standings.get(line), ended["id"])
            beyond = standing["through"] & (standing["place"].imag * standing["side"] < -ended["body"])
            crossings += [(line, row, -int(standing["side"][row])) for row in np.flatnonzero(beyond).tolist()]
        return crossings

    def state(self) -> dict[str, Any]:
        standings = (self._standings.get(region, np.zeros(0, _STANDING)) for region in _each(self.regions))
        return {
            "regions": self.regions.model_dump(mode="json"),
            "standings": [table_to_text(table) for table in standings],
        }


def depth_in(zone: Zone, points: Points, canvas: Size) -> Floats:
    """Each point's distance from the zone's edge, in pixels; negative outside."""
    corners = _pixels(zone.points + zone.points[:1], canvas)[:, None]
    edge, offset = corners[1:] - corners[:-1], points - corners[:-1]
    product = offset * edge.conj()
    along = np.clip(product.real / np.maximum(np.abs(edge) ** 2, 1e-12), 0, 1)
    distance = np.abs(offset - along * edge).min(axis=0)
    above = corners.imag > points.imag
    crossed = (above[1:] != above[:-1]) & (product.imag * edge.imag > 0)
    depth: Floats = np.where(crossed.sum(axis=0) % 2, distance, -distance)
    return depth


def _enter(zone: Zone, standing: Table, seen: Table, canvas: Size) -> Mask:
    depth = depth_in(zone, seen["position"], canvas)
    # An insect that appears in a zone has entered it. One that a new zone is drawn around has not.
    drawn_around = ~standing["known"] & seen["confirmed"] & (depth > 0)
    standing["side"][drawn_around] = 1
    margin = seen["body"] / 2
    side = (depth > np.minimum(margin, _half_way_in(zone, canvas))).astype(np.int8) - (depth < -margin)
    entered: Mask = _settle(standing, side, seen["confirmed"]) & (side > 0)
    return entered


@lru_cache(maxsize=256)
def _half_way_in(zone: Zone, canvas: Size) -> float:
    """Area over perimeter. It is deep enough to count in a zone that is smaller than the insect."""
    corners = _pixels(zone.points + zone.points[:1], canvas)
    return float(abs((corners[1:] * corners[:-1].conj()).imag.sum()) / 2 / np.abs(np.diff(corners)).sum())


def _cross(line: Line, standing: Table, seen: Table, canvas: Size) -> Mask:
    start, end = _pixels((line.start, line.end), canvas)
    relative = (seen["position"] - start) / (end - start)
    along, across = relative.real, relative.imag * abs(end - start)
    before = standing["place"]
    passed = np.flatnonzero(standing["known"] & ((before.imag > 0) != (across > 0)))
    if len(passed):
        old = before[passed]
        where = old.real + (along[passed] - old.real) * old.imag / (old.imag - across[passed])
        standing["through"][passed] = (where >= 0) & (where <= 1)
    standing["place"] = along + 1j * across
    side = (np.sign(across) * (np.abs(across) > seen["body"] / 2)).astype(np.int8)
    standing["side"] = np.where(standing["side"], standing["side"], side)
    crossed: Mask = _settle(standing, side, seen["confirmed"]) & standing["through"]
    return crossed


def _settle(standing: Table, side: Indices, confirmed: Mask) -> Mask:
    """Which tracks change to `side` now. An unconfirmed track's change waits for it."""
    standing["streak"] = (standing["streak"] + 1) * ((side != 0) & (side != standing["side"]))
    changed: Mask = (standing["streak"] >= _SIGHTINGS_TO_CHANGE) & confirmed
    standing["side"][changed], standing["streak"][changed] = side[changed], 0
    return changed


def _aligned(standings: Table | None, ids: Indices) -> Table:
    """A row for each id: its old one, or a blank."""
    if standings is None or not len(standings):
        standings = np.zeros(1, _STANDING)
    aligned: Table = standings.take(standings["id"].searchsorted(ids), mode="clip")
    aligned.view("u1").reshape(-1, _STANDING.itemsize)[aligned["id"] != ids] = 0
    aligned["id"] = ids
    return aligned


def _each(regions: Regions) -> tuple[Zone | Line, ...]:
    return (*regions.zones, *regions.lines)


@lru_cache(maxsize=256)
def _pixels(fractions: tuple[tuple[float, float], ...], canvas: Size) -> Points:
    return np.array([complex(x * canvas[0], y * canvas[1]) for x, y in fractions])
