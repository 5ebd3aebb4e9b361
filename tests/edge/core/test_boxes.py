import cv2
import numpy as np
import pytest

from pestwatch.edge import Detections
from pestwatch.edge.core.boxes import iou, match, overlapping_pairs
from pestwatch.edge.core.resizing import resize
from pestwatch.edge.model.nms import nms


def random_boxes(rng, count, field):
    corner = rng.uniform(-50, field, (count, 2))
    return np.hstack([corner, corner + np.exp(rng.normal(3, 0.9, (count, 2)))]).astype(np.float32)


def plain_iou(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def test_overlap_of_tiny_boxes_adds_no_pixel():
    assert iou(np.array([0, 0, 2, 2.0]), np.array([1, 0, 3, 2.0])) == pytest.approx(1 / 3)


@pytest.mark.parametrize("seed", range(8))
def test_the_grid_finds_exactly_the_overlapping_pairs(seed):
    rng = np.random.default_rng(seed)
    a, b = random_boxes(rng, 400, 900), random_boxes(rng, 300, 900)
    a[0] = (-100, -100, 5000, 5000)
    found = sorted(zip(*overlapping_pairs(a, b), strict=True))
    assert found == sorted(zip(*np.nonzero(iou(a[:, None], b) > 0), strict=True))


def test_matching_is_one_to_one_and_prefers_the_best_overlap():
    a = np.array([[0, 0, 10, 10], [2, 0, 12, 10.0], [50, 50, 60, 60]])
    b = np.array([[2, 0, 12, 10.0], [57, 57, 67, 67]])
    assert [list(side) for side in match(a, b, 0.5)] == [[1], [0]]


@pytest.mark.parametrize(
    ("seed", "count", "field"), [(0, 5, 20), (1, 300, 100), (2, 1400, 60), (3, 1100, 500)]
)
def test_nms_equals_the_textbook_loop(seed, count, field):
    rng = np.random.default_rng(seed)
    boxes, classes = random_boxes(rng, count, field), rng.integers(3, size=count)
    scores = rng.random(count).round(2).astype(np.float32)
    rows, kept = boxes.tolist(), []
    for i in np.argsort(-scores, kind="stable"):
        if all(classes[i] != classes[j] or plain_iou(rows[i], rows[j]) <= 0.4 for j in kept):
            kept.append(i)
    np.testing.assert_array_equal(nms(Detections(boxes, scores, classes), 0.4).xyxy, boxes[kept])


def test_a_chunk_that_is_wholly_suppressed():
    same = Detections(
        np.tile(np.float32([0, 0, 9, 9]), (2000, 1)), np.ones(2000, np.float32), np.zeros(2000, int)
    )
    assert len(nms(same, 0.5)) == 1


@pytest.mark.parametrize("size", [(640, 360), (320, 180), (1, 1), (333, 77), (1280, 720)])
def test_the_quick_third_is_bilinear(size):
    image = np.random.default_rng(0).integers(0, 256, (3 * size[1], 3 * size[0], 3), np.uint8)
    np.testing.assert_array_equal(resize(image, size), cv2.resize(image, size))
