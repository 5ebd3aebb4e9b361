"""The bundled model, with no settings, on real photos that it never trained on."""

import cv2
import numpy as np
import onnx
import pytest
from videos import write_video

from pestwatch.benchmarks.race import f1
from pestwatch.benchmarks.scorecard import Photo, glue_board, on_a_table, resized
from pestwatch.edge import Detector
from pestwatch.edge.core.boxes import match, xywh_to_xyxy
from pestwatch.edge.counting.tracking import Tracker, VisitCounter, VisitEnded
from pestwatch.edge.model.bundled import BUNDLED_VIDEO_MODEL
from pestwatch.edge.model.description import BUNDLED_MODEL
from pestwatch.models.data.dataset import load_dataset


@pytest.fixture(scope="module", params=["openvino", "onnxruntime"])
def detector(request):
    return Detector(engine=request.param)


@pytest.fixture(scope="module")
def cards(shared):
    photos = sorted(shared.glob("data/trap-cards/valid/images/*.jpg"))
    labels = [np.loadtxt(photo.parents[1] / "labels" / f"{photo.stem}.txt")[:, 1:] for photo in photos]
    return photos, [xywh_to_xyxy(rows * (2592, 1944, 2592, 1944)) for rows in labels]


@pytest.fixture(scope="module")
def phone_cards(shared):
    photos = load_dataset(shared / "data/phone-cards").photos("val")
    return [Photo(cv2.imread(str(photo.path)), photo.xyxy) for photo in photos]


@pytest.fixture(scope="module")
def default():
    return Detector()


def test_it_is_small():
    assert BUNDLED_MODEL.stat().st_size < 3e6
    files = [file for file in BUNDLED_MODEL.parent.iterdir() if file.suffix in (".onnx", ".safetensors")]
    assert sum(file.stat().st_size for file in files) < 10e6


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
        copy = cv2.resize(cv2.imread(str(photo)), None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        assert len(detector(copy)) == pytest.approx(len(detector(photo)), rel=0.15)


def test_it_counts_phone_photos_at_any_size_and_framing(default, phone_cards):
    found = [boxes.xyxy for boxes in default([photo.image for photo in phone_cards])]
    assert f1(found, [photo.xyxy for photo in phone_cards], 0.1) >= 0.81
    for alter in (lambda photo: resized(photo, 0.5), lambda photo: resized(photo, 2), on_a_table):
        counts = [len(default(alter(photo).image)) for photo in phone_cards[::3]]
        assert sum(counts) == pytest.approx(sum(map(len, found[::3])), rel=0.07)


def test_it_finds_pale_insects(default, shared):
    photos = load_dataset(shared / "data/greenhouse-cards").photos("val")
    hits = sum(len(match(default(photo.path).xyxy, photo.xyxy, 0.1)[0]) for photo in photos)
    assert hits >= 0.9 * sum(len(photo.xyxy) for photo in photos)


def test_it_finds_the_tiny_insects_of_a_white_board(default, cards):
    board = glue_board([Photo(cv2.imread(str(path)), xyxy) for path, xyxy in zip(*cards, strict=True)])
    assert f1([default(board.image).xyxy], [board.xyxy], 0.1) >= 0.75


@pytest.mark.parametrize("inverted", [False, True], ids=["light on dark", "dark on light"])
@pytest.mark.parametrize(("clip", "flies"), [("single_fly", 1), ("two_flies", 2)])
def test_it_boxes_live_flies_and_no_dust(default, shared, tmp_path, clip, flies, inverted):
    video = shared / f"data/fly-videos/{clip}.mp4"
    if inverted:
        capture = cv2.VideoCapture(str(video))
        video = write_video(tmp_path / "v.mp4", (255 - capture.read()[1] for _ in range(128)), 25)
    rows = np.loadtxt(shared / f"data/fly-videos/{clip}.gt.txt", delimiter=",")
    truth = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]).reshape(128, flies, 4)
    results, counter = list(default.stream(video, True, moving_only=True)), VisitCounter(Tracker(1))
    assert f1([result.detections.xyxy for result in results], list(truth), 0.1) >= 0.9
    events = [event for r in results for event in counter.update(r.detections, r.frame.time, r.frame.size)]
    dwells = [event.dwell_seconds for event in events + counter.finish() if isinstance(event, VisitEnded)]
    assert dwells == pytest.approx([5.1] * flies, abs=0.6)


@pytest.mark.parametrize("model", [BUNDLED_MODEL, BUNDLED_VIDEO_MODEL], ids=lambda path: path.stem)
def test_its_checkpoint_is_the_same_network_and_follows_its_recipe(model, cards):
    pytest.importorskip("torch")
    from pestwatch.models.torch_engine import open_detector
    from pestwatch.models.training.recipe import load_recipe

    trained, shipped = open_detector(model.with_suffix(".safetensors")), Detector(model)
    assert f1([trained(cards[0][1]).xyxy], [shipped(cards[0][1]).xyxy]) >= 0.9
    recipe = load_recipe(str(BUNDLED_MODEL.parents[2] / f"configs/{model.stem}.yaml"))
    wanted = recipe.manifest.model_dump(exclude_none=True)
    assert {key: getattr(shipped.model.manifest, key) for key in wanted} == wanted


@pytest.mark.parametrize("model", [BUNDLED_MODEL, BUNDLED_VIDEO_MODEL], ids=lambda path: path.stem)
def test_photos_side_by_side_give_the_boxes_of_one_at_a_time(model, cards):
    detector = Detector(model)
    assert f1([found.xyxy for found in detector(cards[0])], [detector(p).xyxy for p in cards[0]]) >= 0.99


@pytest.mark.parametrize("model", [BUNDLED_MODEL, BUNDLED_VIDEO_MODEL], ids=lambda path: path.stem)
def test_nearly_all_of_it_runs_in_int8(model):
    """An export that misses its proof keeps layers in floats, and takes several times as long."""
    graph = onnx.load(model).graph
    quantised = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    assert np.mean([node.input[1] in quantised for node in graph.node if node.op_type == "Conv"]) > 0.95
