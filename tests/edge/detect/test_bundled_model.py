"""The bundled model, with no settings, on real photos that it never trained on."""

import cv2
import numpy as np
import pytest

from pestwatch.benchmarks.race import f1
from pestwatch.edge import Detector
from pestwatch.edge.core.boxes import xywh_to_xyxy
from pestwatch.edge.model.description import BUNDLED_MODEL


@pytest.fixture(scope="module", params=["openvino", "onnxruntime"])
def detector(request):
    return Detector(engine=request.param)


@pytest.fixture(scope="module")
def cards(shared):
    photos = sorted(shared.glob("data/trap-cards/valid/images/*.jpg"))
    labels = [np.loadtxt(photo.parents[1] / "labels" / f"{photo.stem}.txt")[:, 1:] for photo in photos]
    return photos, [xywh_to_xyxy(rows * (2592, 1944, 2592, 1944)) for rows in labels]


def test_it_is_small():
    assert BUNDLED_MODEL.stat().st_size < 3e6


def test_it_counts_the_cards_of_another_trap(detector, cards):
    photos, truth = cards
    found = [detector(photo).xyxy for photo in photos]
    assert f1(found, truth) >= 0.80
    assert np.mean([abs(len(a) / len(b) - 1) for a, b in zip(found, truth, strict=True)]) <= 0.15


def test_handwriting_is_no_insect(detector, shared):
    assert [len(detector(photo)) for photo in shared.glob("data/trap-series/empty-card/*.jpg")] == [0] * 5


@pytest.mark.parametrize("factor", [0.37, 0.5, 2, 3.1])
def test_the_count_holds_from_720p_to_48_megapixels(detector, cards, factor):
    for photo in cards[0][1:3]:
        resized = cv2.resize(cv2.imread(str(photo)), None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        assert len(detector(resized)) == pytest.approx(len(detector(photo)), rel=0.15)
