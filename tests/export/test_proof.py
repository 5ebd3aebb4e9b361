import numpy as np
import pytest

from pestwatch.edge.core.detections import Detections

pytest.importorskip("faster_coco_eval")
from pestwatch.export.proof import TOLERANCES, Figures, Proof, agreement

INT8 = TOLERANCES["int8"]


def row_of_boxes(scores, shift=0.0):
    left = 40.0 * np.arange(len(scores)) + shift
    xyxy = np.stack([left, 0 * left, left + 20, 0 * left + 20], axis=1)
    return Detections(xyxy, np.array(scores, np.float32), np.zeros(len(scores), np.int64))


def faults(source, export):
    return list(agreement("moth", 0.25, [source], [export]).faults(INT8))


@pytest.mark.parametrize(
    ("source", "export"),
    [
        ([], []),
        ([0.9] * 40, [0.8] * 38),
        ([0.9] * 10 + [0.26, 0.26], [0.9] * 10 + [0.24, 0.24]),  # two on the threshold tip over
    ],
)
def test_rounding_passes(source, export):
    assert not faults(row_of_boxes(source), row_of_boxes(export))


@pytest.mark.parametrize(
    ("source", "export", "fault"),
    [
        (row_of_boxes([0.9] * 40), row_of_boxes([0.9] * 37), "counts 37 of 'moth'"),
        (row_of_boxes([0.9] * 40), row_of_boxes([0.9] * 44), "counts 44 of 'moth'"),
        (row_of_boxes([0.3] * 40), row_of_boxes([0.2] * 40), "counts 0 of 'moth'"),
        (row_of_boxes([0.9]), row_of_boxes([]), "loses 1 of 1"),
        (row_of_boxes([0.9] * 40), row_of_boxes([0.9] * 40, shift=20), "loses 40 of 40"),  # the same count
        (row_of_boxes([0.9] * 40), row_of_boxes([0.9] * 40, shift=3), "moves the boxes"),
    ],
)
def test_drift_fails(source, export, fault):
    (found,) = faults(source, export)
    assert fault in found


def test_a_fall_in_map_fails_though_the_counts_agree():
    def proof(map50):
        return Proof(1, [], Figures("torch", 1, 1, 0.7, 0.4), Figures("openvino", 1, 1, map50, 0.4))

    assert proof(0.68).faults(INT8) == ["lowers mAP50 from 0.700 to 0.680"]
    assert not proof(0.695).faults(INT8)
