import numpy as np
import pytest
from blobs import blob_detector, board

from pestwatch.edge.core.detections import Detections
from pestwatch.edge.detect.views import averaged


def view(*rows):
    left, score, class_id = np.array(rows).T
    xyxy = np.column_stack([left, 0 * left, left + 20, 0 * left + 20]).astype(np.float32)
    return Detections(xyxy, score.astype(np.float32), class_id.astype(np.int64))


def test_two_views_are_averaged_insect_by_insect():
    first = view((0, 0.8, 0), (100, 0.6, 0), (200, 0.5, 0))
    second = view((2, 0.9, 1), (200, 0.05, 0), (300, 0.4, 0))
    found = averaged(first, second, faintest=0.1, nms_iou=0.45)
    assert found.xyxy[:, 0].tolist() == [1, 100, 200, 300]
    assert found.score == pytest.approx([0.85, 0.3, 0.25, 0.2])
    assert found.class_id.tolist() == [1, 0, 0, 0]


def test_a_speck_that_only_one_view_sees_does_not_count():
    card = board((1280, 960), [26] * 12 + [9] * 4)
    assert len(blob_detector(score=0.4)(card)) == 12
    assert len(blob_detector(score=0.4, conf=0.1)(card)) == 16


def test_a_doubtful_box_counts_if_it_is_large_for_its_card():
    found = blob_detector(score=0.3)(board((1280, 960), [12] * 2 + [26] * 9 + [50] * 2))
    assert found.score == pytest.approx([0.379] * 2 + [0.3] * 9, abs=0.005)
