import numpy as np
import onnx
import pytest
from layouts import fixed_output_model

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.engines.loading import load_model
from pestwatch.edge.model.manifest import Manifest
from pestwatch.export.convert import convert

IMAGE = np.full((128, 128, 3), 114, np.uint8)
NAMES = {0: "aphid", 1: "thrips"}


def padded(rows, length):
    return np.vstack([rows, np.zeros((length - len(rows), len(rows[0])))])[None]


RAW = [[20, 30, 10, 20, 0.1, 0.9], [21, 30, 10, 20, 0.1, 0.8], [50, 50, 8, 8, 0.2, 0.1]]
V5 = [[20, 30, 10, 20, 0.95, 0.1, 0.95], [21, 30, 10, 20, 0.9, 0.1, 0.9], [50, 50, 8, 8, 0.3, 0.7, 0.1]]
FINAL = [[15, 20, 25, 40, 0.9, 1], [46, 46, 54, 54, 0.2, 0]]
QUERIES = [[20 / 64, 30 / 64, 10 / 64, 20 / 64, 0.9, 1], [0.8, 0.8, 0.1, 0.1, 0.2, 0]]
LAYOUTS = {
    "v8": (padded(RAW, 84).transpose(0, 2, 1), {"task": "detect"}),
    "v8, dynamic": (padded(RAW, 84).transpose(0, 2, 1), {"shape": ("b", 3, "h", "w"), "imgsz": [64, 64]}),
    "v8, batch of two": (padded(RAW, 84).transpose(0, 2, 1).repeat(2, 0), {"shape": (2, 3, 64, 64)}),
    "v8, half": (padded(RAW, 84).transpose(0, 2, 1), {"dtype": np.float16}),
    "v5": (padded(V5, 252), {"stride": 32}),
    "nms": (padded(FINAL, 300), {"args": {"nms": True}}),
    "end to end": (padded(FINAL, 84), {"end2end": True}),
    "nms, symbolic": (padded(FINAL, 300), {"args": {"nms": True}, "end2end": False, "declared": [None] * 3}),
    "end to end, symbolic": (padded(FINAL, 300), {"end2end": True, "declared": [None, 300, None]}),
    "v10, from before `end2end`": (
        padded(FINAL, 300),
        {"description": "Ultralytics YOLOv10n model", "declared": [None] * 3},
    ),
    "v8, symbolic": (padded(RAW, 84).transpose(0, 2, 1), {"end2end": False, "declared": [None] * 3}),
    "someone's own head": (padded(RAW, 84).transpose(0, 2, 1), {"head": "DyHead"}),
    "RT-DETR": (padded(QUERIES, 300), {"head": "RTDETRDecoder", "end2end": False}),
}


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_insect(tmp_path, layout, engine):
    output, settings = LAYOUTS[layout]
    detector = Detector(fixed_output_model(tmp_path / "m.onnx", output, names=NAMES, **settings), engine)
    found = detector(IMAGE)
    np.testing.assert_allclose(found.xyxy, [[30, 40, 50, 80]])
    assert found.counts(detector.classes) == {"aphid": 0, "thrips": 1}
    assert not found.truncated


@pytest.mark.parametrize(
    ("row", "metadata"),
    [
        ([0.25, 0.5, 0.1, 0.2, 0.9, 0], {"head": "RTDETRDecoder"}),
        (
            [0.25, 0.5, 0.1, 0.2, 0.9, 0],
            {"head": "RTDETRDecoder", "shape": ("b", 3, "h", "w"), "imgsz": [64, 64]},
        ),
        ([0.25, 0.5, 0.1, 0.2, 0.9], {"description": "Ultralytics rtdetr-l model trained on flies.yaml"}),
    ],
)
def test_rt_detr_sees_the_photo_stretched_and_so_does_our_export_of_it(tmp_path, row, metadata):
    file = fixed_output_model(tmp_path / "m.onnx", padded([row], 300), names={0: "fly"}, **metadata)
    onnx.save(convert(onnx.load(file), load_model(file)), tmp_path / "ours.onnx")
    for each in (file, tmp_path / "ours.onnx"):
        found = Detector(each)(np.full((100, 400, 3), 114, np.uint8))
        np.testing.assert_allclose(found.xyxy, [[80, 40, 120, 60]], atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "metadata", "cause"),
    [
        ((1, 300, 6), {"names": NAMES, "head": "DFINEDecoder"}, "the head DFINEDecoder"),
        ((1, 300, 6), {"names": NAMES, "description": "Ultralytics rtdetr-l model"}, "does not fit"),
        ((1, 300, 6), {"names": NAMES, "end2end": False}, "does not fit"),
        ((1, 300, 7), {"names": NAMES, "end2end": True}, "does not fit"),
        ((1, 300, 84), {"shape": (1, 3, 320, 320)}, "does not fit"),  # a DETR that says nothing of itself
        ((1, 2100, 85), {"shape": (1, 3, 320, 320)}, "does not fit"),  # YOLOX: offsets from cells
        ((1, 300, 6), {"names": NAMES, "declared": [None] * 3}, "export it with a fixed size"),
        ((1, 6, 84), {"pestwatch": Manifest(("a", "b"), output="rings").to_json()}, "unknown output layout"),
    ],
)
def test_an_unknown_output_is_refused_and_never_counted(tmp_path, shape, metadata, cause):
    with pytest.raises(PestwatchError, match=cause):
        Detector(fixed_output_model(tmp_path / "m.onnx", np.zeros(shape), **metadata))(IMAGE)


def test_a_one_class_v5_is_not_taken_for_an_nms_export(tmp_path):
    model = fixed_output_model(
        tmp_path / "m.onnx", padded([[20, 30, 10, 20, 0.9, 1]], 252), names={0: "moth"}
    )
    np.testing.assert_allclose(Detector(model)(IMAGE).xyxy, [[30, 40, 50, 80]])


def test_a_file_without_names_gets_numbered_classes(tmp_path):
    assert Detector(fixed_output_model(tmp_path / "m.onnx", LAYOUTS["v8"][0])).classes == ("class0", "class1")


def test_a_full_output_is_marked_as_truncated(tmp_path):
    rows = [[x, 0, x + 1, 1, 0.9, 0] for x in range(30)]
    found = Detector(fixed_output_model(tmp_path / "m.onnx", [rows], names=NAMES, end2end=True))(IMAGE)
    assert (len(found), found.truncated) == (30, True)


def test_thresholds_by_class(tmp_path):
    model = fixed_output_model(tmp_path / "m.onnx", LAYOUTS["v8"][0], names=NAMES)
    assert Detector(model, conf={"aphid": 0.15, "thrips": 0.95})(IMAGE).class_id.tolist() == [0]
    with pytest.raises(PestwatchError, match="no class 'moth'"):
        Detector(model, conf={"moth": 0.5})


@pytest.mark.parametrize(
    ("word", "shapes", "metadata"),
    [
        ("segmentation", [(1, 38, 84), (1, 32, 16, 16)], {}),
        ("pose", [(1, 56, 84)], {"task": "pose"}),
        ("classification", [(1, 1000)], {}),
        ("oriented-box", [(1, 7, 84)], {"task": "obb"}),
        ("does not fit", [(1, 56, 84)], {"names": NAMES}),
    ],
)
def test_other_tasks_are_refused_by_name(tmp_path, word, shapes, metadata):
    with pytest.raises(PestwatchError, match=word):
        Detector(fixed_output_model(tmp_path / "m.onnx", *map(np.zeros, shapes), **metadata))


@pytest.mark.parametrize("content", [b"", b"<html>404</html>", b"\x08\x07\x12\xff\xff"])
def test_a_file_that_is_no_model(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(PestwatchError, match="not an ONNX model"):
        Detector(tmp_path / "m.onnx")


def test_a_manifest_round_trips_and_a_newer_one_is_refused():
    manifest = Manifest(("粘虫", "b"), tile="auto", long_side=1280, thresholds=(0.3, 0.4), context=64)
    assert Manifest.from_json(manifest.to_json(), "m") == manifest
    with pytest.raises(PestwatchError, match="upgrade"):
        Manifest.from_json('{"version": 3}', "m")
    with pytest.raises(PestwatchError, match="damaged"):
        Manifest.from_json('{"version": 1, "classes": []}', "m")
