"""The scale is chosen from the picture, and kept for a trap or a camera."""

import cv2
import numpy as np
import pytest
from blobs import blob_detector, board

from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.core.boxes import sides
from pestwatch.edge.detect.scaling import SteadyScale


def scales(detector, width):
    return [round(scaled[0] / width, 2) for scaled in detector.engine.scaled]


def test_tiny_insects_are_enlarged_until_all_are_found():
    lengths = [12] * 8 + [7] * 14 + [5] * 14
    found = blob_detector()(board((1500, 1100), lengths))
    assert sorted(sides(found.xyxy)[:, 0]) == pytest.approx(sorted(lengths), abs=1)
    assert len(blob_detector(scale=0.85)(board((1500, 1100), lengths))) == 8


@pytest.mark.parametrize(("size", "lengths"), [((400, 400), [30] * 4), ((640, 480), [])])
def test_a_close_up_is_not_blown_up(size, lengths):
    detector = blob_detector()
    assert len(detector(board(size, lengths))) == len(lengths)
    assert max(scales(detector, size[0])) == 1


def test_an_insect_that_fills_a_close_up_is_found_from_afar():
    found = blob_detector()(board((640, 480), [200]))
    assert sides(found.xyxy).tolist() == [pytest.approx([200, 200], abs=6)]


def test_large_insects_do_not_shrink_the_small_ones_out_of_sight():
    assert len(blob_detector()(board((1280, 960), [90] * 20 + [12] * 4))) == 24


@pytest.mark.parametrize("seed", range(4))
def test_the_count_is_the_same_at_any_size_and_framing(seed):
    rng, detector = np.random.default_rng(seed), blob_detector()
    lengths = (rng.uniform(14, 30) * rng.lognormal(0, 0.15, 30)).astype(int).tolist()
    card = board((1200, 900), lengths)
    resized = [cv2.resize(card, None, fx=f, fy=f, interpolation=cv2.INTER_AREA) for f in (0.6, 1, 2)]
    on_a_table = cv2.copyMakeBorder(card, 500, 200, 100, 800, cv2.BORDER_CONSTANT, value=(150, 150, 150))
    assert [len(found) for found in detector([*resized, on_a_table])] == [30] * 4
    moved = detector(on_a_table).xyxy - (100, 500, 100, 500)
    assert np.sort(moved, axis=0) == pytest.approx(np.sort(detector(card).xyxy, axis=0), abs=2.5)


def test_a_trap_keeps_its_scale_where_single_photos_would_jump():
    photos = [board((1280, 960), [side] * 25) for side in (17, 20, 17, 20, 17, 20)]
    alone, steady = blob_detector(), SteadyScale()
    assert len({alone.look(Frame("", 0, 0, Picture.of(photo))).step for photo in photos}) == 2
    steps = [steady.step for _ in blob_detector().stream(photos, steady=steady)]
    assert steps == [2] * 6


def test_a_trap_follows_a_real_change_whatever_overlaps():
    photos = [board((1280, 960), [side] * 25 if side else []) for side in (0, 26, 26, 11, 11, 0, 11, 26)]
    steps = {}
    for lanes in (0, 2):
        detector, steady = blob_detector(), SteadyScale()
        detector.engine.lanes = lanes
        steps[lanes] = [steady.step for _ in detector.stream(photos, steady=steady)]
    assert steps[0] == steps[2] == [None, 0, 0, 3, 3, 3, 3, 0]


@pytest.mark.parametrize("skip_still", [False, True])
def test_a_video_holds_one_scale_until_its_insects_prove_it_wrong(skip_still):
    detector, boards = blob_detector(), [[24] * 16, [29] * 16] * 5 + [[12] * 10 + [7] * 6] * 14
    results = list(detector.stream(video(boards), skip_still))
    assert [len(r.detections) for r in results[:10] + results[-4:]] == [16] * 14
    assert sorted(sides(results[-1].detections.xyxy)[:, 0]) == pytest.approx(sorted(boards[-1]), abs=1)
    assert list(dict.fromkeys(scales(detector, 640))) == [1, 1.59]


def test_a_video_is_not_enlarged_for_insects_that_are_found_already():
    detector = blob_detector()
    assert {len(r.detections) for r in detector.stream(video([[12] * 16] * 30))} == {16}
    assert sorted(scales(detector, 640))[-2:] == [1, 1.59]


def test_a_video_of_large_insects_is_shrunk():
    detector = blob_detector()
    assert {len(r.detections) for r in detector.stream(video([[42] * 16] * 8))} == {16}
    assert scales(detector, 640) == [1] + [0.63] * 8


def video(boards):
    pictures = (Picture.of(board((640, 480), lengths)) for lengths in boards)
    return [Frame("v", n, n / 4, picture, position=n / 4) for n, picture in enumerate(pictures)]
