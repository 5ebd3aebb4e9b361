"""Tiling, with a perfect detector: each tile reports the part of each insect that it can see."""

import numpy as np
import pytest

from pestwatch.edge import Detections
from pestwatch.edge.core.boxes import area, intersection, match
from pestwatch.edge.detect.seams import join_tiles
from pestwatch.edge.model.layout import LARGEST_AUTO_TILE, cheapest_tiles, letterbox, tiles

LAYOUT = tiles((1100, 1100), (640, 640), 32)


def joined(insects, layout=LAYOUT, jitter=0.0, seed=0):
    rng, insects, per_tile = np.random.default_rng(seed), np.float32(insects), []
    for window in layout.windows:
        seen = intersection(insects, window)
        seen = seen[area(seen) > 12] - window[[0, 1, 0, 1]]
        seen += rng.uniform(-jitter, jitter, seen.shape)
        per_tile.append(Detections(seen, rng.uniform(0.5, 1, len(seen)), np.zeros(len(seen), int)))
    return join_tiles(per_tile, layout).xyxy


@pytest.mark.parametrize("side", [10, 40, 150, 300, 700])
def test_an_insect_sliding_over_a_four_tile_corner_is_always_one(side):
    for start in range(max(470 - side, 0), min(660, 1100 - side), 7):
        insect = [[start, start + 3, start + side, start + side]]
        found = joined(insect, jitter=0.8, seed=start)
        assert len(found) == 1
        assert len(match(found, np.float32(insect), 0.6)[0]) == 1


@pytest.mark.parametrize(
    "pair",
    [
        [[0, 0, 30, 30], [30, 0, 60, 30]],
        [[0, 0, 30, 30], [18, 0, 48, 30]],
        [[0, 0, 90, 90], [20, 20, 45, 45]],
    ],
    ids=["touching", "overlapping", "small on large"],
)
def test_two_insects_stay_two_wherever_they_lie(pair):
    for shift in range(380, 700, 3):
        insects = np.float32(pair) + shift
        found = joined(insects, seed=shift)
        assert len(found) == len(match(found, insects, 0.8)[0]) == 2


@pytest.mark.parametrize("seed", range(10))
def test_a_dense_card_keeps_its_count(seed):
    rng = np.random.default_rng(seed)
    cells = np.stack(np.meshgrid(np.arange(0, 1960, 49), np.arange(0, 1470, 49)), -1).reshape(-1, 2)
    corners = cells + rng.uniform(0, 12, cells.shape)
    insects = np.hstack([corners, corners + rng.uniform(12, 37, cells.shape)])
    side = int(rng.choice([128, 256, 416, 640]))
    assert len(joined(insects, tiles((2000, 1500), (side, side), 32), 0.5, seed)) == len(insects)


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_any_frame(seed):
    size = tuple(np.random.default_rng(seed).integers(1, 3500, 2).tolist())
    for layout in (cheapest_tiles(size, 32), tiles(size, (320, 192), 32)):
        covered = np.zeros(size[::-1], bool)
        for left, top, right, bottom in layout.windows.astype(int):
            covered[top:bottom, left:right] = True
        assert covered.all()
        assert max(layout.shape) <= LARGEST_AUTO_TILE


def test_a_letterbox_pads_no_more_than_the_stride_needs():
    layout = letterbox((1920, 1080), (640, 640), 32)
    assert (layout.scaled, layout.shape, layout.origins) == ((640, 360), (640, 384), ((0, -12),))
