"""Joining the tiles' boxes into one box an insect.

Two tiles saw the same insect if their boxes agree inside the strip that both tiles cover. That holds for
a whole insect and for the pieces of one larger than the strip, and not for two that touch. Boxes of one
tile are never joined: the network has told them apart already.
"""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Boxes, Indices
from ..core.boxes import area, centres, intersection, iou, overlapping_pairs
from ..core.detections import Detections
from ..model.layout import Layout

_SAME_INSECT_IOU = 0.4
_EDGE_PIXELS = 3  # a box that ends this near a tile's inner edge was probably cut by it


def join_tiles(per_tile: Sequence[Detections], layout: Layout) -> Detections:
    """From each tile's boxes in its own pixels to the frame's boxes in scaled pixels, best first."""
    windows = layout.windows
    tile = np.repeat(np.arange(len(per_tile)), [len(found) for found in per_tile])
    found = Detections.concatenate(per_tile)
    boxes = found.xyxy + windows[tile][:, [0, 1, 0, 1]]
    if len(per_tile) == 1 or not len(found):
        return found.with_boxes(boxes)

    inner_edge = np.concatenate([windows[:, :2] > 0, windows[:, 2:] < layout.scaled], axis=1)
    clearance = (boxes - windows[tile]) * (1, 1, -1, -1)
    is_cut = (inner_edge[tile] & (clearance < _EDGE_PIXELS)).any(axis=1)

    # A tile answers for the insects whose centres are nearest to it. So the overlap gives no second
    # chance to a false box, and a sliver at a tile's edge is left to the tile that sees all of it.
    keep = _owners(boxes, layout) == tile
    for members in _same_insects(boxes, found.class_id, tile, windows):
        whole = [member for member in members if not is_cut[member]]
        best = max(whole or members, key=lambda member: found.score[member])
        extent = np.concatenate([boxes[members, :2].min(axis=0), boxes[members, 2:].max(axis=0)])
        # A tile can stop short of its edge on an insect that it sees only a part of.
        if not whole or area(boxes[best]) < 0.6 * area(extent):
            boxes[best] = extent
        seen_by_owner = keep[members].any() or len(whole) > 1 or not whole
        keep[members] = False
        keep[best] = seen_by_owner
    joined = found.with_boxes(boxes)[keep]
    return joined[np.argsort(-joined.score, kind="stable")]


def _owners(boxes: Boxes, layout: Layout) -> Indices:
    """For each box, the tile in which its centre lies farthest from an edge."""
    columns, rows = (np.unique(starts) for starts in np.array(layout.origins).T)
    x, y = centres(boxes).T
    column = np.searchsorted((columns[1:] + columns[:-1] + layout.shape[0]) / 2, x)
    row = np.searchsorted((rows[1:] + rows[:-1] + layout.shape[1]) / 2, y)
    number: Indices = row * len(columns) + column
    return number


def _same_insects(boxes: Boxes, class_id: Indices, tile: Indices, windows: Boxes) -> list[list[int]]:
    """Groups of two or more boxes, each from another tile, that show one insect."""
    i, j = overlapping_pairs(boxes, boxes)
    across = (tile[i] < tile[j]) & (class_id[i] == class_id[j])
    i, j = i[across], j[across]
    strip = intersection(windows[tile[i]], windows[tile[j]])
    agreement = iou(intersection(boxes[i], strip), intersection(boxes[j], strip))
    order = np.argsort(-agreement, kind="stable")[: np.count_nonzero(agreement >= _SAME_INSECT_IOU)]
    tile_of = tile.tolist()
    group_of: dict[int, list[int]] = {}
    for first, second in zip(i[order].tolist(), j[order].tolist(), strict=True):
        joined = group_of.get(first, [first]) + group_of.get(second, [second])
        if len({tile_of[member] for member in joined}) == len(joined):
            group_of.update(dict.fromkeys(joined, joined))
    return [group for member, group in group_of.items() if member == group[0]]
