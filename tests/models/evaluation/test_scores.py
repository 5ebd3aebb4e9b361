import cv2
import numpy as np
import pytest
from shapes import write_yaml, write_yolo

from pestwatch.edge.core.detections import Detections
from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.data.photos import LabelledPhoto
from pestwatch.models.evaluation.average_precision import precision_table
from pestwatch.models.evaluation.matching import best_thresholds, claims, confusion_matrix, outcomes
from pestwatch.models.evaluation.predictions import true_boxes
from pestwatch.models.evaluation.report import evaluate
from pestwatch.models.torch_engine import open_detector


def boxes(*rows, side=10):
    """Squares along a line, from (left, class, score)."""
    left, class_id, score = np.array(rows, np.float32).reshape(-1, 3).T
    return Detections(
        np.stack([left, 0 * left, left + side, 0 * left + side], 1), score, class_id.astype(int)
    )


def test_average_precision_by_hand():
    truth, found = boxes((0, 0, 1), (20, 0, 1)), boxes((0, 0, 0.9), (50, 0, 0.8), (22, 0, 0.7), (70, 1, 0.9))
    table = precision_table([truth, boxes()], [found, boxes()], classes=2)
    # The last right box has IoU 2/3, which passes four of the ten bars.
    both, first_only = (51 + 50 * 2 / 3) / 101, 51 / 101
    assert table.mean() == table.mean("small") == pytest.approx((both, 0.4 * both + 0.6 * first_only))
    assert table.mean(class_id=1) == table.mean("large") == (None, None)


def test_finding_nothing_scores_zero_and_a_crowd_is_not_capped():
    crowd = boxes(*[(20 * n, 0, 0.5) for n in range(400)])
    assert precision_table([crowd], [boxes()], 1).mean() == (0, 0)
    assert precision_table([crowd], [crowd], 1).mean() == pytest.approx((1, 1))


def test_the_higher_score_claims_first_and_only_its_own_class():
    assert claims(boxes((0, 0, 1)), boxes((0, 0, 0.5), (2, 0, 0.9), (0, 1, 1))).tolist() == [-1, 0, -1]


def test_mistakes_are_told_apart():
    truth = boxes((0, 0, 1), (20, 0, 1), (40, 1, 1))
    found = boxes((0, 0, 0.9), (1, 0, 0.8), (20, 1, 0.9), (90, 1, 0.9))
    listed = outcomes(truth, found, "ab")
    assert [(each.kind, each.xyxy[0]) for each in listed] == [
        ("right", 0), ("false", 1), ("confused", 20), ("false", 90), ("missed", 40)
    ]  # fmt: skip
    assert confusion_matrix(listed, "ab").tolist() == [[1, 1, 0], [0, 0, 1], [1, 1, 0]]


def test_the_best_threshold_lies_midway_between_wrong_and_right_boxes():
    truth = boxes((0, 0, 1), (20, 1, 1))
    found = boxes((0, 0, 0.905), (50, 0, 0.505), (20, 1, 0.405), (70, 1, 0.105))
    assert best_thresholds([truth], [found], 3) == pytest.approx((0.7, 0.25, 0.25), abs=0.011)


def test_labels_meet_a_models_classes_by_name():
    photo = LabelledPhoto(None, 9, 9, np.ones((2, 4)), ("moth", "wasp"))
    assert true_boxes([photo], ["wasp", "bee", "moth"])[0].class_id.tolist() == [2, 0]
    assert true_boxes([photo], ["insect"])[0].class_id.tolist() == [0, 0]
    with pytest.raises(PestwatchError, match="no class 'moth'"):
        true_boxes([photo], ["wasp", "bee"])


def test_map_agrees_with_ultralytics_val(shared, tmp_path):
    from ultralytics import YOLO

    for number, card in enumerate(load_dataset(shared / "data/trap-cards").photos("val")):
        image = cv2.resize(cv2.imread(str(card.path)), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        for row, column in np.ndindex(3, 4):
            left, top = 100 + 256 * column, 100 + 256 * row
            xyxy = (card.xyxy / 2 - [left, top, left, top]).clip(0, 256)
            kept = [(0, *box) for box in xyxy if (box[2:] - box[:2]).min() > 6]
            write_yolo(tmp_path / "valid", f"{number}-{row}-{column}", image[top:, left:][:256, :256], kept)
    data = write_yaml(tmp_path, train="valid/images", names=["insect"], path=str(tmp_path))
    weights = shared / "peer/yolo11n-traps.pt"

    ours = evaluate(open_detector(weights), load_dataset(data).photos("val")).overall
    theirs = YOLO(weights).val(data=data, imgsz=256, rect=False, plots=False, project=tmp_path, workers=0).box
    assert ours.map50 > 0.5
    assert (ours.map50, ours.map50_95) == pytest.approx((theirs.map50, theirs.map), abs=0.01)
