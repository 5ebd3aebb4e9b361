"""Skipping what is still must give the boxes of inferring every frame."""

import numpy as np
import pytest
from dots import DOT, card, dot_model

from pestwatch.edge import Detector
from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.detect.still import REFRESH_SECONDS

STUCK = [(50, 50), (300, 240), (600, 440)]


@pytest.fixture(params=[None, 32], ids=["global attention", "local"])
def detector(request, tmp_path):
    detector = Detector(dot_model(tmp_path / "m.onnx", context=request.param), "onnxruntime")
    detector.inferred, infer = [], detector.engine.infer
    detector.engine.infer = lambda tile, overlapped: (
        detector.inferred.append(tile.shape) or infer(tile, overlapped)
    )
    return detector


def corners(detector, images, skip_still=True, fps=30):
    frames = (
        Frame("camera", n, n / fps, Picture.of(image), position=n / fps) for n, image in enumerate(images)
    )
    return [sorted(r.detections.xyxy[:, :2].round().tolist()) for r in detector.stream(frames, skip_still)]


def noisy(image, rng):
    return (image + rng.normal(0, 3, image.shape[:2])[..., None]).clip(0, 255).astype(np.uint8)


def test_sensor_noise_alone_is_inferred_once(detector):
    rng = np.random.default_rng(0)
    assert {len(found) for found in corners(detector, (noisy(card(STUCK), rng) for _ in range(15)))} == {3}
    assert len(detector.inferred) == 1


@pytest.mark.parametrize("seed", range(3))
def test_arrivals_walks_and_departures_match_every_frame(detector, seed):
    rng, walker, images = np.random.default_rng(seed), np.array([270, 220]), []
    for _ in range(30):
        walker = (walker + rng.integers(-25, 26, 2) * (rng.random() < 0.6)).clip(0, (630, 470))
        images.append(
            card(STUCK + [tuple(walker)] * (rng.random() < 0.85) + [(0, 472)] * (rng.random() < 0.1))
        )
    skipping, shapes = corners(detector, images), set(detector.inferred)
    assert skipping == corners(detector, images, False)
    assert ((256, 256, 3) in shapes) == (detector.model.manifest.context is not None)


def test_skipping_resumes_after_a_long_pan(detector):
    pan = [
        card([(x + 9 * n % 200, y) for x in range(20, 400, 60) for y in (40, 240, 440)]) for n in range(40)
    ]
    images = pan + [card(STUCK)] * 30
    skipping = corners(detector, images)
    assert len(detector.inferred) <= len(pan) + (13 if detector.model.manifest.context else 1)
    assert skipping == corners(detector, images, False)


def test_a_change_too_slow_to_show_between_frames_is_found(detector):
    images = [card([]) for _ in range(85)]
    for number, image in enumerate(images):
        image[100 : 100 + DOT, 100 : 100 + DOT] = np.maximum(np.array((60, 220, 240)) - 3 * number, 0)
    assert corners(detector, images)[-1] == [[100, 100]]


def test_an_insect_that_arrives_with_a_shadow_is_found(detector):
    shaded = (card([*STUCK, (200, 100)]) * 0.7).astype(np.uint8)
    assert [len(found) for found in corners(detector, [card(STUCK), shaded, shaded])] == [3, 4, 4]


def test_the_whole_frame_is_refreshed(detector):
    corners(detector, [card(STUCK)] * 7, fps=3 / REFRESH_SECONDS)
    assert len(detector.inferred) == 3


def test_a_change_of_resolution_starts_afresh(detector):
    assert corners(detector, [card(STUCK), card([(9, 9)], (640, 360))])[1] == [[9, 9]]


@pytest.mark.parametrize("skip_still", [False, True])
def test_a_black_frame_is_not_inferred_and_the_boxes_come_back_after_it(detector, skip_still):
    found = corners(detector, [card(STUCK), card([], colour=0), card(STUCK)], skip_still)
    assert [len(boxes) for boxes in found] == [3, 0, 3]
    assert len(detector.inferred) == (1 if skip_still else 2)
