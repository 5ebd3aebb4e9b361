import cv2
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from pestwatch.benchmarks.swarms import SWARMS, read_mot, simulate
from pestwatch.benchmarks.tracking import FIRST_REPORTED_SEED, PEERS, clips_of, ours, score
from pestwatch.edge.core.regions import Zone
from pestwatch.edge.counting.assignment import best_pairs, pairs_within
from pestwatch.edge.counting.tracking.borders import depth_in


@pytest.mark.parametrize("seed", range(20))
def test_the_assignment_is_as_good_as_scipys(seed):
    random = np.random.default_rng(seed)
    gain = random.integers(-3, 9, random.integers(1, 30, 2)) * 1.0  # whole numbers, for ties
    gain *= random.random(gain.shape) < random.choice([0.05, 0.2, 1])
    rows, columns = np.nonzero(gain)
    chosen = best_pairs(rows, columns, gain[rows, columns])
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    best = gain.clip(0)[linear_sum_assignment(gain.clip(0), maximize=True)].sum()
    assert gain[rows[chosen], columns[chosen]].sum() == best


@pytest.mark.parametrize("seed", range(10))
def test_the_sweep_finds_what_comparing_every_pair_does(seed):
    random = np.random.default_rng(seed)
    centres, points = (random.uniform(0, 100, (random.integers(40), 2)) @ [1, 1j] for _ in range(2))
    radius = random.choice([0, 5, 30, np.inf], len(centres))
    expected = np.nonzero(np.abs(centres[:, None] - points) < radius[:, None])
    assert sorted(zip(*pairs_within(centres, radius, points), strict=True)) == list(
        zip(*expected, strict=True)
    )


@pytest.mark.parametrize("seed", range(5))
def test_depth_in_a_zone_agrees_with_opencv(seed):
    random = np.random.default_rng(seed)
    corners, points = random.random((7, 2)), random.uniform(0, 500, (100, 2))
    depth = depth_in(Zone(name="any", points=corners.tolist()), points @ [1, 1j], (640, 480))
    outline = (corners * (640, 480)).astype(np.float32)
    assert depth == pytest.approx([cv2.pointPolygonTest(outline, tuple(p), True) for p in points], abs=0.01)


@pytest.mark.parametrize("every", [1, 5])
def test_real_flies_are_counted_exactly(shared, every):
    pytest.importorskip("trackers")
    scenes = [read_mot(path) for path in sorted((shared / "data" / "fly-videos").glob("*.gt.txt"))]
    clips = clips_of(scenes * 2, FIRST_REPORTED_SEED)
    result = score(ours, clips, every)
    assert (result.insects, result.count_error) == (6, 0)
    assert result.idf1 >= max(score(PEERS[name], clips, every).idf1 for name in ("ByteTrack", "OC-SORT"))


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize("swarm", SWARMS)
def test_swarms_are_counted_with_half_the_error_of_bytetrack_and_ocsort(swarm, every):
    pytest.importorskip("trackers")
    clips = clips_of([simulate(SWARMS[swarm], FIRST_REPORTED_SEED, seconds=12)], FIRST_REPORTED_SEED)
    result = score(ours, clips, every)
    peers = [score(PEERS[name], clips, every) for name in ("ByteTrack", "OC-SORT")]
    assert result.count_error <= min(peer.count_error for peer in peers) / 2
    assert result.idf1 >= max(peer.idf1 for peer in peers)
