"""Geometry of axis-aligned boxes."""

import numpy as np

from .arrays import Boxes, Floats, Indices

_ALL_PAIRS_UP_TO = 20_000  # below this, comparing every pair is quicker than building a grid


def xywh_to_xyxy(xywh: Floats) -> Boxes:
    """From centre, width and height to corners."""
    half = xywh[..., 2:4] / 2
    return np.concatenate([xywh[..., :2] - half, xywh[..., :2] + half], axis=-1)


def centres(xyxy: Boxes) -> Floats:
    points: Floats = (xyxy[..., :2] + xyxy[..., 2:]) / 2
    return points


def sides(xyxy: Boxes) -> Floats:
    """Width and height, never negative."""
    lengths: Floats = np.maximum(xyxy[..., 2:] - xyxy[..., :2], 0)
    return lengths


def area(xyxy: Boxes) -> Floats:
    lengths = sides(xyxy)
    return lengths[..., 0] * lengths[..., 1]


def intersection(a: Boxes, b: Boxes) -> Boxes:
    """The box that a and b share, row by row. Its area is 0 where they are apart."""
    return np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], axis=-1)


def iou(a: Boxes, b: Boxes) -> Floats:
    """Intersection over union, row by row. `iou(a[:, None], b)` gives the matrix."""
    shared = area(intersection(a, b))
    ratio: Floats = shared / np.maximum(area(a) + area(b) - shared, 1e-12)
    return ratio


def overlapping_pairs(a: Boxes, b: Boxes) -> tuple[Indices, Indices]:
    """Every (i, j) for which a[i] and b[j] share some area, at a cost near linear in boxes and pairs."""
    if len(a) * len(b) <= _ALL_PAIRS_UP_TO:
        rows, columns = np.nonzero(area(intersection(a[:, None], b)) > 0)
        return rows, columns
    both = np.concatenate([a, b]).astype(np.float64)
    # With cells of the root-mean-square side, a box covers few on average, whatever the outliers.
    cell = max(float(np.sqrt(np.mean(sides(both).max(axis=1) ** 2))), 1e-6)
    cells = ((both - both.min()) / cell).astype(np.int64)
    row_length = int(cells.max()) + 1
    cells_a, cells_b = cells[: len(a)], cells[len(a) :]
    box_a, key_a = _covered_cells(cells_a, row_length)
    box_b, key_b = _covered_cells(cells_b, row_length)
    order = np.argsort(key_b, kind="stable")
    box_b, key_b = box_b[order], key_b[order]
    first = np.searchsorted(key_b, key_a, "left")
    entry, step = _count_off(np.searchsorted(key_b, key_a, "right") - first)
    i, j = box_a[entry], box_b[first[entry] + step]
    # A pair may meet in several cells: keep the one that holds the corner of their intersection.
    corner = np.maximum(cells_a[i, :2], cells_b[j, :2])
    once = corner[:, 1] * row_length + corner[:, 0] == key_a[entry]
    i, j = i[once], j[once]
    touching = area(intersection(a[i], b[j])) > 0
    return i[touching], j[touching]


def match(a: Boxes, b: Boxes, min_iou: float) -> tuple[Indices, Indices]:
    """Pair boxes one to one, the best overlaps first. Returns the indices into a and into b."""
    i, j = overlapping_pairs(a, b)
    overlap = iou(a[i], b[j])
    order = np.argsort(-overlap, kind="stable")[: np.count_nonzero(overlap >= min_iou)]
    partner: dict[int, int] = {}
    taken: set[int] = set()
    for first, second in zip(i[order].tolist(), j[order].tolist(), strict=True):
        if first not in partner and second not in taken:
            partner[first] = second
            taken.add(second)
    return np.array(list(partner), np.intp), np.array(list(partner.values()), np.intp)


def _covered_cells(cells: Indices, row_length: int) -> tuple[Indices, Indices]:
    """A (box, cell number) entry for each grid cell that each box covers."""
    spans = np.maximum(cells[:, 2:] - cells[:, :2], 0) + 1
    box, step = _count_off(spans[:, 0] * spans[:, 1])
    down, across = np.divmod(step, spans[box, 0])
    return box, (cells[box, 1] + down) * row_length + cells[box, 0] + across


def _count_off(counts: Indices) -> tuple[Indices, Indices]:
    """For counts [2, 3]: owners [0, 0, 1, 1, 1] and steps [0, 1, 0, 1, 2]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
