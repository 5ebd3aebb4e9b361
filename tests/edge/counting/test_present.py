import json

import numpy as np
import pytest
from sightings import SIZE, boxes

from pestwatch.edge.core.detections import Detections
from pestwatch.edge.core.regions import Regions, Zone
from pestwatch.edge.counting.tracking import Tracker
from pestwatch.edge.counting.tracking.present import PresentCounter

LEFT = Regions(zones=(Zone(name="left", points=((0, 0), (0.5, 0), (0.5, 1), (0, 1))),))
APHIDS = np.mgrid[100:1000:200, 100:800:200].reshape(2, -1).T + 30  # 20, of which 8 on the left


def poor_frames(seed, count):
    """A fifth of the aphids missed, a tenth of them misnamed, and a false box in every other frame."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        seen = APHIDS[random.random(len(APHIDS)) > 0.2]
        found = boxes(*(seen + random.normal(0, 0.7, seen.shape)))
        found.class_id[random.random(len(seen)) < 0.1] = 1
        yield Detections.concatenate(
            [found, boxes(*random.uniform(0, 800, (random.integers(2), 2)), score=0.4)]
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fps", [10, 30])
def test_the_estimate_is_steady_through_misses_false_boxes_and_flickering_classes(seed, fps):
    counter = PresentCounter(Tracker(2), LEFT)
    counts = [counter.update(frame, i / fps, SIZE) for i, frame in enumerate(poor_frames(seed, 5 * fps))]
    assert counts[2 * fps :] == [{None: [20, 0], "left": [8, 0]}] * 3 * fps


def test_the_estimate_follows_a_change_within_two_seconds():
    counter = PresentCounter(Tracker(1))
    frames = [boxes(*APHIDS[:5])] * 30 + [boxes(*APHIDS)] * 30 + [boxes()] * 30
    counts = [counter.update(frame, index / 15, SIZE)[None][0] for index, frame in enumerate(frames)]
    assert counts[:30] == [5] * 30
    assert (counts[59], counts[89]) == (20, 0)


def test_a_panning_camera_does_not_inflate_the_count():
    counter, row = PresentCounter(Tracker(1)), np.arange(0, 4000, 100)
    for index in range(90):
        xs = row - 15 * index
        counts = counter.update(boxes(*[(x, 400) for x in xs if 0 <= x < 1000]), index / 30, SIZE)
        assert 9 <= counts[None][0] <= 10


def test_photos_and_frames_far_apart_are_counted_as_they_are():
    counter = PresentCounter(Tracker(1), LEFT)
    for minute, count in enumerate([20, 3, 0, 9]):
        expected = {None: [count], "left": [min(count, 8)]}
        assert counter.count_photo(boxes(*APHIDS[:count]), SIZE) == expected
        assert counter.update(boxes(*APHIDS[:count]), 60 * minute, SIZE) == expected


def test_resuming_from_json_and_replacing_zones():
    whole, resumed = PresentCounter(Tracker(2)), PresentCounter(Tracker(2))
    for index, frame in enumerate(poor_frames(0, 40)):
        regions = whole.regions = LEFT if index >= 20 else Regions()
        state = json.loads(json.dumps(resumed.state()))
        resumed = PresentCounter(Tracker(2, state=state["tracker"]), regions, state)
        counts = whole.update(frame, index / 10, SIZE)
        assert resumed.update(frame, index / 10, SIZE) == counts
        assert ("left" in counts) == (index >= 20)
