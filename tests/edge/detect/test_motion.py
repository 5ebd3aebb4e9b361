"""In video, what moves is an insect, and a mark that never moves is none."""

import cv2
import numpy as np
import pytest
from blobs import blob_detector, board

from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.core.boxes import centres

MARKS = [16] * 9
GREY = (170, 170, 170)


def live(images, skip_still=False, **settings):
    rng = np.random.default_rng(0)
    noisy = (cv2.add(image, rng.integers(0, 7, image.shape, np.uint8)) for image in images)
    frames = (Frame("v", n, n / 10, Picture.of(image), position=n / 10) for n, image in enumerate(noisy))
    results = blob_detector(**settings).stream(frames, skip_still, moving_only=True)
    return [centres(result.detections.xyxy) for result in results]


def with_insect(image, x, y, level=10, length=18):
    return cv2.ellipse(image.copy(), ((x, y), (length, 0.7 * length), 0), (level,) * 3, -1)


@pytest.mark.parametrize("skip_still", [False, True])
def test_a_visitor_counts_while_it_rests_and_the_marks_never_do(skip_still):
    card = board((480, 360), MARKS)
    path = [*range(20, 200, 12)] + [200] * 40
    found = live([card, *(with_insect(card, x, 110) for x in path), card], skip_still)
    assert [len(points) for points in found] == [0, *[1] * len(path), 0]
    assert np.concatenate(found)[:, 0] == pytest.approx(path, abs=2)


def test_an_insect_that_was_there_from_the_start_counts_once_it_walks():
    card = board((480, 360), MARKS)
    found = live([with_insect(card, x, 110) for x in [100] * 5 + [*range(104, 200, 4)]])
    assert [len(points) for points in found[:5] + found[8:]] == [0] * 5 + [1] * 21


def test_a_mark_is_not_woken_by_an_insect_that_walks_over_it():
    card = board((480, 360), MARKS)
    found = live([card, *(with_insect(card, x, 56) for x in range(14, 150, 5)), *[card] * 5])
    assert max(map(len, found)) == 1
    assert [len(points) for points in found[-5:]] == [0] * 5


def test_light_and_a_knocked_or_trembling_camera_wake_no_mark():
    card = board((480, 360), MARKS)
    dimmed = [cv2.convertScaleAbs(card, alpha=light) for light in (0.95, 0.7, 0.7, 1)]
    trembling = [np.roll(card, step, 0) for step in (1, 0, -1, 0)]
    knocked = [np.roll(card, (9, -14), (0, 1))] * 5
    assert not any(map(len, live([card, *dimmed, *trembling, *knocked])))


@pytest.mark.parametrize(
    ("background", "level"), [(40, 220), (200, 120)], ids=["light on dark", "dark on light"]
)
def test_a_traveller_that_the_model_misses_is_found_and_leaves_no_ghost(background, level):
    arena, path = board((480, 360), [], (background,) * 3), [*range(60, 300, 6)] + [300] * 30
    found = live([with_insect(arena, x, 200, level) for x in path], sides=(999, 999))
    assert [len(points) for points in found[12:]] == [1] * 58  # from four lengths on
    assert np.concatenate(found[12:])[:, 0] == pytest.approx(path[12:], abs=4)


def test_a_pale_traveller_on_black_is_found_though_the_model_misses_it():
    black = np.zeros((360, 480, 3), np.uint8)
    found = live([black] * 3 + [with_insect(black, x, 200, 200) for x in range(20, 400, 12)])
    assert [len(points) for points in found[15:]] == [1] * 20


def test_a_wing_is_no_second_insect_while_the_model_misses_its_owner():
    arena = np.full((360, 480, 3), GREY, np.uint8)
    faded = with_insect(arena, 200, 200, level=72, length=60)  # too faint for the model
    wings = [with_insect(faded, 165, 200 + y, level=100, length=10) for y in (0, 6, 12)]
    dim = with_insect(arena, 200, 200, level=60, length=60)
    found = live([dim] * 5 + wings + [dim] * 3, sides=(20, 110))
    assert [len(points) for points in found] == [1] * 5 + [0] * 3 + [1] * 3


def test_a_thing_that_only_sways_is_no_insect():
    arena = board((480, 360), [], GREY)
    swaying = [with_insect(arena, 200 + 10 * np.sin(n), 200, 100) for n in range(40)]
    assert not any(map(len, live(swaying, sides=(999, 999))))


@pytest.mark.parametrize(
    ("image", "score", "count"),
    [
        (board((480, 360), [40], GREY), 0.9, 1),
        (board((480, 360), [40], GREY), 0.4, 0),
        (board((480, 360), [14], GREY), 0.9, 0),
        (board((480, 360), [40] * 6, GREY), 0.9, 0),
        (board((480, 360), [40]), 0.9, 0),
    ],
    ids=["resting", "doubtful", "speck", "many", "stuck"],
)
def test_only_a_plain_insect_off_a_card_is_taken_to_rest(image, score, count):
    assert [len(points) for points in live([image] * 4, score=score)] == [count] * 4


def test_where_all_is_in_motion_the_models_boxes_stand():
    rng = np.random.default_rng(1)
    leaves = (cv2.resize(rng.integers(90, 250, (9, 12, 3), np.uint8), (480, 360)) for _ in range(20))
    found = live(with_insect(image, 200, 200) for image in leaves)
    assert [len(points) for points in found[12:]] == [1] * 8
