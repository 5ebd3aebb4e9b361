"""Candidate pairs of tracks and sightings, and the best one-to-one choice among them."""

import lap
import numpy as np

from ..core.arrays import Floats, Indices, Mask
from .tables import Points

_FEW_PAIRS = 60


def pairs_within(centres: Points, radius: Floats, points: Points) -> tuple[Indices, Indices]:
    """Every (i, j) for which points[j] is within radius[i] of centres[i], by a sweep along x."""
    order = points.real.argsort()
    xs = points.real[order]
    first = xs.searchsorted(centres.real - radius)
    counts = xs.searchsorted(centres.real + radius) - first
    rows = np.arange(len(centres)).repeat(counts)
    columns = order[np.arange(len(rows)) + (first + counts - counts.cumsum()).repeat(counts)]
    offset = points[columns] - centres[rows]
    near = offset.real**2 + offset.imag**2 < (radius**2)[rows]
    return rows[near], columns[near]


def best_pairs(rows: Indices, columns: Indices, gain: Floats) -> Indices:
    """Which of the pairs to take for the highest total gain, with no row or column taken twice."""
    open_pairs = np.flatnonzero(gain > 0)
    if not len(open_pairs):
        return open_pairs
    rows, columns, gain = rows[open_pairs], columns[open_pairs], gain[open_pairs]
    if len(gain) <= _FEW_PAIRS:
        return open_pairs[_solve(rows, columns, gain)]
    # A pair worth more than its best two alternatives together is in every best choice. That settles most.
    sure = gain > _best_other(rows, gain) + _best_other(columns, gain)
    contested = np.flatnonzero(_untouched(rows, sure) & _untouched(columns, sure))
    if len(contested):
        sure[contested] = _solve(rows[contested], columns[contested], gain[contested])
    return open_pairs[sure]


def _solve(rows: Indices, columns: Indices, gain: Floats) -> Mask:
    rows, columns = _renumber(rows), _renumber(columns)
    side = max(rows.max(), columns.max()) + 1
    cost = np.zeros((side, side))
    cost[rows, columns] = -gain
    column_of_row, _ = lap.lapjv(cost, return_cost=False)
    taken: Mask = column_of_row[rows] == columns
    return taken


def _best_other(group: Indices, gain: Floats) -> Floats:
    """For each pair, the highest gain among the others of its group."""
    best, second = np.zeros((2, group.max() + 1))
    np.maximum.at(best, group, gain)
    leads = gain == best[group]
    leads &= np.bincount(group, leads)[group] == 1
    np.maximum.at(second, group, gain * ~leads)
    other: Floats = np.where(leads, second[group], best[group])
    return other


def _untouched(group: Indices, taken: Mask) -> Mask:
    free: Mask = np.bincount(group, taken)[group] == 0
    return free


def _renumber(group: Indices) -> Indices:
    dense: Indices = (np.bincount(group) > 0).cumsum()[group] - 1
    return dense
