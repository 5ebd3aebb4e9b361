import json
import tracemalloc

import numpy as np
import pytest
from pydantic import ValidationError
from sightings import SIZE, boxes, only, play

from pestwatch.edge.core.detections import Detections
from pestwatch.edge.core.regions import Line, Regions, Zone
from pestwatch.edge.counting.tracking import Tracker
from pestwatch.edge.counting.tracking.visits import (
    LineCrossed,
    VisitBegan,
    VisitCounter,
    VisitEnded,
    ZoneEntered,
)
from pestwatch.edge.detect.doubles import one_box_an_insect

GATE = Line(name="gate", start=(0.5, 0.75), end=(0.5, 0.25))  # x = 500, y from 200 to 600; `in` is rightward
FLOWER = Zone(name="flower", points=((0.6, 0.25), (0.8, 0.25), (0.8, 0.75), (0.6, 0.75)))  # x from 600 to 800
REGIONS = Regions(zones=(FLOWER,), lines=(GATE,))


def counter(state=None, **settings):
    return VisitCounter(Tracker(2, state=state and state["tracker"], **settings), REGIONS, state)


def along(xs, y=400):
    return [[(x, y)] for x in xs]


def directions(events):
    return [event.direction for event in only(LineCrossed, events)]


@pytest.mark.parametrize("fps", [5, 30])
@pytest.mark.parametrize("jump", [3, 8, 15, 30])
def test_one_frame_of_jitter_is_no_crossing(jump, fps):
    events = play(counter(), along([492] * 3 + [500 + jump] + [492] * 3), fps)
    assert len(only(VisitBegan, events)) == 1
    assert directions(events) == []


@pytest.mark.parametrize("x", [500, 597])
def test_an_insect_that_sits_on_a_border_triggers_nothing(x):
    events = play(counter(), along(x + np.random.default_rng(1).normal(0, 1.5, 1500)))
    assert [type(event) for event in events] == [VisitBegan, VisitEnded]


def test_unconfirmed_insects_on_opposite_sides_count_nothing():
    assert play(counter(), [[(450, 400)], [(550, 400)], [], [], [], []]) == []
    assert play(counter(), [[(450, 400), (550, 400)]] * 2) == []


@pytest.mark.parametrize("fps", [5, 30, 120])
@pytest.mark.parametrize("speed", [0, 40, 150, 290])
def test_a_beetle_hidden_for_a_second_is_one_visit(speed, fps):
    frames = [
        [] if fps <= index < 2 * fps else [(100 + speed * index / fps, 100)] for index in range(3 * fps)
    ]
    (ended,) = only(VisitEnded, play(counter(), frames, fps))
    assert ended.dwell_seconds == pytest.approx(3 - 1 / fps)


@pytest.mark.parametrize("score", [0.3, 0.9])
@pytest.mark.parametrize("fps", [1, 5, 30, 60])
def test_a_small_fast_insect_is_one_track(fps, score):
    events = play(counter(), [boxes((x, 400), score=score) for x in range(10, 990, 25)], fps)
    assert [type(event) for event in events] == [VisitBegan, LineCrossed, ZoneEntered, VisitEnded]
    assert events[0].time == 0


def test_an_insect_that_comes_long_after_another_left_is_a_new_visit():
    frames = along([100] * 60) + [[]] * 90 + along([100] * 60)
    assert [event.time for event in only(VisitBegan, play(counter(), frames))] == [0, 5]


def test_a_long_rest_earns_patience_with_missed_boxes():
    frames = along([100] * 300) + [[]] * 50 + along([100] * 20)
    assert len(only(VisitBegan, play(counter(), frames, fps=5))) == 1


@pytest.mark.parametrize("later", [600, 1.8e9, -3600])
def test_an_outage_or_a_jump_of_the_clock_counts_nobody_twice(later):
    visits = counter()
    events = play(visits, along([100] * 30), finish=False) + play(visits, along([100] * 30), start=later)
    (ended,) = only(VisitEnded, events)
    assert 1.9 < ended.dwell_seconds < 63


def test_an_insect_elsewhere_after_an_outage_is_another():
    visits = counter()
    events = play(visits, along(range(20, 180, 8), y=67), fps=10, finish=False)
    events += play(visits, along(range(20, 180, 8), y=30), fps=10, start=10)
    assert [event.dwell_seconds for event in only(VisitEnded, events)] == pytest.approx([1.9, 1.9])


def test_a_change_of_resolution_keeps_the_visit():
    visits = counter()
    events = play(visits, along([700] * 10), finish=False)
    for index in range(10, 20):
        events += visits.update(boxes((1400, 540), side=17), index / 30, (2000, 1080))
    assert [type(event) for event in events] == [VisitBegan, ZoneEntered]


def test_the_class_is_voted():
    frames = [boxes((100, 100), class_id=int(index > 3 and index % 4 > 0), score=0.5) for index in range(40)]
    began, ended = play(counter(), frames)
    assert (began.class_id, began.xyxy) == (0, (95, 95, 105, 105))
    assert (ended.visit, ended.class_id, ended.score) == (began.visit, 1, 0.5)


def test_an_insect_boxed_as_two_classes_is_one_visit():
    both = Detections.concatenate([boxes((100, 100), score=0.4), boxes((100.5, 100), class_id=1, score=0.6)])
    assert [event.class_id for event in play(counter(), [one_box_an_insect(both)] * 10)] == [1, 1]


def test_a_stay_shorter_than_min_seconds_is_no_visit():
    assert play(counter(min_seconds=1), along([100] * 25)) == []
    assert len(play(counter(min_seconds=1), along([100] * 35))) == 2


def test_crossings_have_a_direction_and_entries_repeat():
    there = list(range(400, 700, 6))
    events = play(counter(), along(there + there[::-1] + there))
    assert directions(events) == ["in", "out", "in"]
    assert [event.zone for event in only(ZoneEntered, events)] == ["flower", "flower"]


def test_going_round_the_end_of_a_line_is_no_crossing():
    assert directions(play(counter(), along(range(400, 600, 6), y=150))) == []


def test_a_crossing_just_after_arriving_or_just_before_leaving_counts():
    assert directions(play(counter(), along(range(490, 590, 20)))) == ["in"]
    assert directions(play(counter(), along(range(375, 520, 20)))) == ["in"]


def test_a_zone_smaller_than_the_insect_can_be_entered():
    spot = Zone(name="spot", points=((0.49, 0.49), (0.51, 0.49), (0.51, 0.51), (0.49, 0.51)))
    frames = [boxes((min(x, 500), 400), side=80) for x in range(400, 560, 4)]
    assert len(only(ZoneEntered, play(VisitCounter(Tracker(1), Regions(zones=(spot,))), frames))) == 1


def test_regions_can_be_replaced_while_running():
    visits = VisitCounter(Tracker(1))
    play(visits, along([700] * 10), finish=False)
    visits.regions = REGIONS
    events = play(visits, along([700] * 10 + list(range(700, 400, -6))), start=1 / 3)
    assert only(ZoneEntered, events) == []
    assert directions(events) == ["out"]


@pytest.mark.parametrize("seed", range(3))
def test_resuming_from_json_at_every_frame_changes_nothing(seed):
    random = np.random.default_rng(seed)
    paths = (
        random.uniform((450, 350), (600, 450), (8, 2))
        + random.normal(0, 4, (80, 8, 2)).cumsum(0).cumsum(0) / 5
    )
    frames = [boxes(*centres[random.random(8) > 0.2], class_id=random.integers(2)) for centres in paths]
    expected = play(counter(), frames)
    events, visits = [], counter()
    for index, frame in enumerate(frames):
        events += visits.update(frame, index / 30, SIZE)
        visits = counter(state=json.loads(json.dumps(visits.state(), allow_nan=False)))
    assert events + visits.finish() == expected
    assert only(LineCrossed, expected) and only(ZoneEntered, expected)


@pytest.mark.parametrize("seed", range(5))
def test_any_boxes_at_any_times_give_orderly_events(seed):
    random = np.random.default_rng(seed)
    visits, events, time = counter(), [], 0.0
    for _ in range(200):
        time += random.choice([0, 1e-6, 0.03, 0.03, 0.03, 1, -5, 1e6])
        centres = random.integers(10, 13, (random.integers(6), 2)) * 50
        with np.errstate(all="raise", under="ignore"):
            events += visits.update(boxes(*centres, side=random.choice([0, 10, 10, 10, 900])), time, SIZE)
    open_visits, ever = set(), set()
    for event in events + visits.finish():
        if isinstance(event, VisitBegan):
            assert event.visit not in ever
            open_visits.add(event.visit)
            ever.add(event.visit)
        assert event.visit in open_visits
        if isinstance(event, VisitEnded):
            assert event.dwell_seconds > 0
            open_visits.remove(event.visit)
    assert ever and not open_visits


def test_memory_is_flat_after_100000_short_tracks():
    visits = counter()
    grid = np.mgrid[20:1000:40, 20:800:40].reshape(2, -1).T
    began, held = 0, []
    for wave in range(200):
        if wave in (20, 180):
            tracemalloc.start()
        events = play(visits, [boxes(*grid, side=4)] * 5 + [[]] * 4, fps=1, start=9 * wave, finish=False)
        began += len(only(VisitBegan, events))
        if wave in (39, 199):
            held.append((tracemalloc.get_traced_memory()[0], len(json.dumps(visits.state()))))
            tracemalloc.stop()
    assert began == 100_000
    assert held[1] == pytest.approx(held[0], rel=0.1)


@pytest.mark.parametrize(
    ("regions", "cause"),
    [
        ({"zones": [{"name": "a", "points": [[0, 0], [0.5, 0.5], [1, 1]]}]}, "needs an area"),
        ({"zones": [{"name": "a", "points": [[0, 0], [640, 0], [0, 480]]}]}, "less than or equal to 1"),
        ({"lines": [{"name": "a", "start": [0, 0], "end": [0, 0]}]}, "same point"),
        ({"lines": [{"name": "a", "start": [0, 0], "end": [1, 1]}] * 2}, "rename one"),
    ],
)
def test_senseless_regions_are_refused(regions, cause):
    with pytest.raises(ValidationError, match=cause):
        Regions.model_validate(regions)
