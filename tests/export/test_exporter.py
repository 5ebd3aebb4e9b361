import json

import cv2
import numpy as np
import onnx
import pytest
from dots import card
from layouts import fixed_output_model
from tensorrt_stand_in import StandIn

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.capture.photo import read_photo
from pestwatch.edge.core.boxes import match
from pestwatch.edge.engines.loading import load_model
from pestwatch.edge.model.manifest import Manifest

torch = pytest.importorskip("torch")
from pestwatch.export import exporter  # noqa: E402
from pestwatch.export.exporter import DriftError, export_model  # noqa: E402
from pestwatch.models.architectures import Design  # noqa: E402
from pestwatch.models.checkpoint import Checkpoint, save_checkpoint  # noqa: E402
from pestwatch.models.torch_engine import open_detector  # noqa: E402


@pytest.fixture(scope="module")
def peer(shared):
    return shared / "peer" / "yolo11n-traps.pt"


@pytest.fixture(scope="module")
def cards(shared):
    return shared / "data" / "trap-cards"


@pytest.fixture
def dot_photos(tmp_path):
    folder = tmp_path / "piège"
    folder.mkdir()
    for number in range(4):
        cv2.imwrite(str(folder / f"{number}.png"), card([(20 + number, 30), (100, 64)], (192, 128)))
    return folder


def assert_boxes_within_a_pixel(found, expected):
    i, j = match(found.xyxy, expected.xyxy, 0.5)
    assert len(found) == len(expected) == len(i) > 10
    assert abs(found.xyxy[i] - expected.xyxy[j]).max() < 1


def test_onnx_and_pytorch_pad_a_720p_photo_alike(peer, cards, tmp_path):
    photo = read_photo(min((cards / "valid" / "images").iterdir()))[600:1320, 600:1880]
    export_model(peer, tmp_path / "model.onnx", size=640)
    source = open_detector(peer)
    source = Detector(load_model(tmp_path / "model.onnx"), source.engine)  # fed at the export's size
    for engine in ("openvino", "onnxruntime"):
        assert_boxes_within_a_pixel(Detector(tmp_path / "model.onnx", engine)(photo), source(photo))


@pytest.mark.parametrize("settings", [{"size": 640}, {"scale": 0.5}])
def test_int8_of_the_peers_model_keeps_its_accuracy(peer, cards, tmp_path, settings):
    proof = export_model(peer, tmp_path / "model.onnx", "int8", data=cards / "data.yaml", **settings)
    assert proof.source.map50 > 0.4 and proof.source.map50 - proof.export.map50 <= 0.01
    assert proof.classes[0].export_count == pytest.approx(proof.classes[0].source_count, rel=0.03)
    assert proof.export.file_bytes < 3e6
    manifest = load_model(tmp_path / "model.onnx").manifest
    assert (manifest.precision, manifest.licence) == ("int8", "AGPL-3.0")
    assert settings.items() <= vars(manifest).items()


def test_calibrating_on_blank_tiles_fails_and_recommends_fp16(peer, cards, tmp_path, pestwatch):
    cv2.imwrite(str(tmp_path / "1-calibration.png"), card([], (64, 48)))
    photo = max((cards / "valid" / "images").iterdir())  # at 576 pixels its median insect has 12
    (tmp_path / "2-proof.jpg").write_bytes(photo.read_bytes())
    out = tmp_path / "out" / "model.onnx"
    done = pestwatch(
        "export", peer, "--out", out, "--precision", "int8", "--size", 576, "--data", tmp_path, "--json", "-"
    )
    assert done.returncode == 1
    assert "'insect'" in done.stderr.splitlines()[-1] and "--precision fp16" in done.stderr
    report = json.loads(done.stdout)
    assert not report["passed"] and report["classes"][0]["lost"] > 0.2 * report["classes"][0]["source_count"]
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_an_ultralytics_onnx_file(peer, cards, tmp_path, precision):
    source, photo = peer.with_suffix(".onnx"), min((cards / "valid" / "images").iterdir())
    proof = export_model(source, tmp_path / "model.onnx", precision, data=photo)
    model = load_model(tmp_path / "model.onnx")
    assert (model.takes_bytes, model.fixed_shape, model.manifest.classes) == (True, (640, 640), ("insect",))
    assert proof.classes[0].box_iou > 0.995 and proof.classes[0].source_count > 10


def test_the_command_on_a_folder_of_photos(dots_onnx, dot_photos, tmp_path, pestwatch):
    out = tmp_path / "new" / "model.onnx"
    done = pestwatch(
        "export", dots_onnx, "--out", out, "--precision", "int8", "--data", dot_photos, "--scale", 1
    )
    assert done.returncode == 0, done.stderr
    assert "Counts on 2 photos" in done.stdout and done.stdout.splitlines()[2].split()[:3] == [
        "dot",
        "4",
        "4",
    ]
    assert len(Detector(out)(dot_photos / "0.png")) == 2  # the scale is in the manifest


@pytest.mark.parametrize("fault", ["sides", "scores"])
def test_a_model_that_finds_nothing_is_proved_on_its_best_boxes(tmp_path, dot_photos, monkeypatch, fault):
    design, file, out = Design("scout", 1), tmp_path / "new.safetensors", tmp_path / "model.onnx"
    save_checkpoint(file, Checkpoint(design.build(), Manifest(("moth",), size=128), design))
    proof = export_model(file, out, "fp16")
    assert proof.candidates and (proof.classes[0].source_count, proof.classes[0].export_count) == (20, 20)
    before = out.read_bytes()
    with pytest.raises(PestwatchError, match="INT8 cannot be proved"):
        export_model(file, out, "int8", data=dot_photos)

    def with_a_fault(*arguments, convert=exporter.convert):
        """Doubled logits leave every score near 0, where it was."""
        model = convert(*arguments)
        for tensor in model.graph.initializer:
            value = onnx.numpy_helper.to_array(tensor)
            if "sides" in tensor.name if fault == "sides" else value.shape == (1,) and value[0] < -2:
                tensor.CopyFrom(onnx.numpy_helper.from_array(2 * value, tensor.name))
        return model

    monkeypatch.setattr(exporter, "convert", with_a_fault)
    with pytest.raises(DriftError, match="'moth'"):
        export_model(file, out)
    assert out.read_bytes() == before and sorted(path.name for path in tmp_path.glob("*.onnx")) == [out.name]


def test_a_model_whose_own_nms_lets_nothing_through_cannot_be_proved(tmp_path):
    file = fixed_output_model(tmp_path / "nms.onnx", np.zeros((1, 300, 6)), names={0: "a"}, end2end=True)
    with pytest.raises(PestwatchError, match="nothing to prove"):
        export_model(file, tmp_path / "model.onnx")


def test_format_tensorrt_builds_and_proves_an_engine(dots_onnx, dot_photos, tmp_path, monkeypatch):
    trt, out = StandIn(monkeypatch), tmp_path / "model.engine"
    proof = export_model(dots_onnx, out, data=dot_photos, scale=1, format="tensorrt")
    assert (proof.export.engine, proof.classes[0].export_count, trt.builds) == ("tensorrt", 4, ["192x128"])
    assert len(Detector(out)(dot_photos / "0.png")) == 2


@pytest.mark.parametrize(
    ("out", "settings", "message"),
    [
        ("model.pt", {}, "ends in .onnx"),
        ("model.onnx", {"format": "tensorrt"}, "ends in .engine"),
        ("model.engine", {"format": "tensorrt", "target": "cpu"}, "drop --target"),
        ("source.onnx", {}, "the model itself"),
        ("model.onnx", {"precision": "int8"}, "give --data"),
        ("model.onnx", {"size": 100}, "multiple of 32"),
        ("model.onnx", {"data": "missing"}, "no such file"),
    ],
)
def test_a_wrong_request_is_refused(dots_onnx, tmp_path, out, settings, message):
    source = tmp_path / "source.onnx"
    source.write_bytes(dots_onnx.read_bytes())
    with pytest.raises(PestwatchError, match=message):
        export_model(source, tmp_path / out, **settings)
    assert list(tmp_path.iterdir()) == [source]


def test_precision_is_not_reduced_twice(dots_onnx, tmp_path):
    export_model(dots_onnx, tmp_path / "half.onnx", "fp16")
    with pytest.raises(PestwatchError, match="FP16 or INT8 already"):
        export_model(tmp_path / "half.onnx", tmp_path / "model.onnx")
