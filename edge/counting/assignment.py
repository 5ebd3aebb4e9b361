"""The best one-to-one choice among candidate pairs."""

import lap
import numpy as np

from ..arrays import Floats, Indices


def best_pairs(rows: Indices, columns: Indices, gain: Floats) -> Indices:
    """Which of the pairs to take for the highest total gain, with no row or column taken twice."""
    open_pairs = np.flatnonzero(gain > 0)
    if not len(open_pairs):
        return open_pairs
    rows, columns, gain = rows[open_pairs], columns[open_pairs], gain[open_pairs]
    # A pair worth more than its best two rivals together is in every best choice. That settles most.
    sure = gain > _best_rival(rows, gain) + _best_rival(columns, gain)
    contested = np.flatnonzero(_untouched(rows, sure) & _untouched(columns, sure))
    if not len(contested):
        return open_pairs[sure]
    row, column = _renumber(rows[contested]), _renumber(columns[contested])
    side = max(row.max(), column.max()) + 1
    cost = np.zeros((side, side))
    cost[row, column] = -gain[contested]
    column_of_row, _ = lap.lapjv(cost, return_cost=False)
    sure[contested[column_of_row[row] == column]] = True
    return open_pairs[sure]


def _best_rival(group: Indices, gain: Floats) -> Floats:
    """For each pair, the highest gain among the others of its group."""
    best, second = np.zeros((2, group.max() + 1))
    np.maximum.at(best, group, gain)
    leads = gain == best[group]
    leads &= np.bincount(group, leads)[group] == 1
    np.maximum.at(second, group, gain * ~leads)
    return np.where(leads, second[group], best[group])


def _untouched(group: Indices, taken: Indices) -> Indices:
    free: Indices = np.bincount(group, taken)[group] == 0
    return free


def _renumber(group: Indices) -> Indices:
    return np.cumsum(np.bincount(group) > 0)[group] - 1
