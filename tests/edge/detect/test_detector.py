import json

import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image
import pytest
from dots import DOT, card, dot_model
from stations import SIZE, in_two_minds, scatter
from videos import write_video

from pestwatch.edge import Detector, PestwatchError, draw
from pestwatch.edge.capture.frame import Gap


@pytest.fixture(scope="module", params=["openvino", "onnxruntime"])
def detector(request, dots_onnx):
    return Detector(dots_onnx, request.param)


def test_800_insects_in_one_tile_give_800(detector):
    found = detector(card([(10 + 15 * x, 10 + 15 * y) for x in range(40) for y in range(20)]))
    assert (len(found), found.truncated) == (800, False)


def test_boxes_are_in_the_frames_own_pixels(detector):
    large = cv2.resize(card([(100, 50)], (640, 350)), None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST)
    np.testing.assert_allclose(detector(large).xyxy, [[300, 150, 324, 174]], atol=0.01)


@pytest.mark.parametrize("conversion", [cv2.COLOR_BGR2GRAY, cv2.COLOR_BGR2BGRA, cv2.COLOR_BGR2RGB])
@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_an_array_and_its_file_give_the_same(detector, tmp_path, conversion, depth):
    image = cv2.cvtColor(card([(30, 40), (300, 200)]), conversion).astype(depth) * (
        np.iinfo(depth).max // 255
    )
    cv2.imwrite(str(tmp_path / "card.png"), image)
    from_array = detector(image)
    assert len(from_array) == 2
    np.testing.assert_array_equal(from_array.xyxy, detector(tmp_path / "card.png").xyxy)


@pytest.mark.parametrize(
    "array", [np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8), np.zeros((3, 9, 9), np.uint8)]
)
def test_an_array_that_is_no_image_is_refused(detector, array):
    with pytest.raises(PestwatchError):
        detector(array)


def test_many_shapes_and_slivers(detector):
    for height in (1, 40, 100, 170, 230, 300, 400):
        assert len(detector(card([(50, 20)], (640, height)))) == (height > DOT)


def test_a_dot_sliding_over_a_tile_corner_is_always_one(dots_onnx):
    detector = Detector(dots_onnx, tile=128)
    for at in range(84, 136):
        found = detector(card([(at, at)], (224, 224)))
        np.testing.assert_allclose(found.xyxy, [[at, at, at + DOT, at + DOT]])


def test_the_manifest_says_how_a_model_is_fed(tmp_path):
    detector = Detector(dot_model(tmp_path / "m.onnx", tile=256, long_side=600))
    photo = card([(40, 40), (250, 250), (500, 300)], (600, 400))
    for factor in (1, 2, 5):
        assert (
            len(detector(cv2.resize(photo, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST))) == 3
        )


def test_a_stream_keeps_its_order_and_names_what_it_cannot_read(detector, tmp_path):
    for number in range(12):
        cv2.imwrite(str(tmp_path / f"card{number}.jpg"), card([(20 * n, 50) for n in range(number)]))
    whole = (tmp_path / "card5.jpg").read_bytes()
    (tmp_path / "card5.jpg").write_bytes(whole[: len(whole) // 2])
    counts = [None if isinstance(item, Gap) else len(item.detections) for item in detector.stream(tmp_path)]
    assert counts == [0, 1, 2, 3, 4, None, 6, 7, 8, 9, 10, 11]


def test_video_frames_come_in_order(detector, tmp_path):
    video = write_video(tmp_path / "v.mp4", [card([(10 + 4 * n, 20)]) for n in range(20)])
    assert [round(r.detections.xyxy[0, 0]) for r in detector.stream(video)] == list(range(10, 90, 4))


def test_an_engine_asked_for_by_name_never_falls_back(dots_onnx):
    with pytest.raises(PestwatchError, match="abacus"):
        Detector(dots_onnx, "abacus")


def test_a_result_can_be_indexed_walked_drawn_and_saved(dots_onnx):
    image = card([(30, 40), (300, 200)])
    found = Detector(dots_onnx)(image)
    assert sorted(box.xyxy[0].tolist() for box in found) == [[30, 40, 38, 48], [300, 200, 308, 208]]
    assert found[0].to_list() + found[-1].to_list() == json.loads(json.dumps(found.to_list()))
    assert (found.counts(), found[0].labels) == ({"dot": 2}, ["dot"])
    assert (draw(image, found)[40, 30] != image[40, 30]).any()
    with pytest.raises(IndexError):
        found[2]


def test_every_form_of_image_gives_the_same_boxes(dots_onnx, tmp_path):
    detector, image, path = Detector(dots_onnx), card([(30, 40)]), tmp_path / "card.png"
    cv2.imwrite(str(path), image)
    sideways = PIL.Image.open(path).transpose(PIL.Image.Transpose.ROTATE_90)
    sideways.getexif()[PIL.ExifTags.Base.Orientation] = 6
    forms = [
        image,
        path,
        str(path),
        path.read_bytes(),
        PIL.Image.open(path),
        PIL.Image.open(path).convert("P"),
        sideways,
    ]
    streamed = [item.detections for item in detector.stream(forms)]
    for found in (*map(detector, forms), *detector(forms), *streamed):
        assert found.xyxy.tolist() == [[30, 40, 38, 48]]
    assert [len(item.detections) for item in detector.stream(image)] == [1]
    assert [isinstance(item, Gap) for item in detector.stream(["no.jpg", None, path])] == [True, True, False]
    for wrong in (None, 3, {}, [image, "no.jpg"]):
        with pytest.raises(PestwatchError):
            detector(wrong)


def test_an_insect_boxed_under_two_classes_is_one():
    found = in_two_minds()(card(scatter(10), SIZE))
    assert found.counts() == {"dot": 10, "speck": 0}


@pytest.mark.parametrize(
    ("level", "noise", "mark", "problem"),
    [(0, 0, None, "too dark"), (8, 6, None, "too dark"), (255, 0, None, "overexposed"), (255, 0, 0, ""),
     (5, 2, 200, ""), (70, 3, None, "")],
)  # fmt: skip
def test_a_picture_that_shows_nothing_is_no_zero(dots_onnx, level, noise, mark, problem):
    image = np.random.default_rng(0).normal(level, noise, (120, 160, 3)).clip(0, 255).astype(np.uint8)
    if mark is not None:
        image[51:57, 61:67] = mark
    found = Detector(dots_onnx, tile=160)(image)
    assert found.problem == problem and not (problem and len(found))
