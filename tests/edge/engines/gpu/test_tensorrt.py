import inspect
import json
import logging
import os

import numpy as np
import onnx
import pytest
import tensorrt_stand_in
from dots import card
from gpu_checks import assert_same
from tensorrt_stand_in import StandIn, real_bindings

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.engines.gpu import plans
from pestwatch.edge.engines.gpu.builder import Profile
from pestwatch.edge.engines.gpu.plans import CacheEntry
from pestwatch.edge.engines.loading import load_model

CORNERS = [(20, 30), (100, 64), (150, 9)]
CARD = card(CORNERS, (192, 128))
AS_IT_IS = {"scale": 1.0}


@pytest.fixture
def trt(monkeypatch, tmp_path):
    monkeypatch.setenv("PESTWATCH_CACHE", str(tmp_path / "cache"))
    return StandIn(monkeypatch)


def count(model, image=CARD):
    with Detector(model, "tensorrt", **AS_IT_IS) as detector:
        return len(detector(image))


def cached_plans(tmp_path):
    return list(tmp_path.glob("cache/tensorrt/*.plan"))


@pytest.mark.parametrize("name", ["Runtime", "ICudaEngine", "IExecutionContext"])
def test_the_fake_has_only_the_real_bindings_names(name):
    real = getattr(real_bindings(), name)
    for member, fake in vars(getattr(tensorrt_stand_in, name)).items():
        if not member.startswith("_"):
            signatures = getattr(real, member).__doc__
            arguments = list(inspect.signature(fake).parameters)[1:] if callable(fake) else []
            assert all(f" {argument}: " in signatures for argument in arguments), member


def test_auto_takes_tensorrt_and_finds_what_the_cpu_finds(trt, dots_onnx):
    image = card([(x, y) for x in range(5, 380, 19) for y in range(5, 240, 23)], (400, 256))
    gpu, cpu = (Detector(dots_onnx, engine, tile=128) for engine in ("auto", "onnxruntime"))
    assert gpu.engine.name == "tensorrt"
    assert len(gpu(image)) == 20 * 11
    assert_same(gpu(image), cpu(image))
    assert trt.device.graphs == 1


def test_an_engine_is_built_once_and_says_so(trt, dots_onnx, caplog):
    with caplog.at_level(logging.INFO):
        assert (count(dots_onnx), count(dots_onnx)) == (3, 3)
    assert trt.builds == ["192x128"]
    assert caplog.text.count("Building a TensorRT engine") == 1


def test_a_cache_from_another_gpu_is_rebuilt(trt, dots_onnx, tmp_path):
    count(dots_onnx)
    (foreign,) = cached_plans(tmp_path)
    trt.device.name = "Orin"
    assert count(dots_onnx) == 3 and len(trt.builds) == 2
    # Even if it lies under this GPU's own name.
    (own,) = set(cached_plans(tmp_path)) - {foreign}
    own.write_bytes(foreign.read_bytes())
    assert count(dots_onnx) == 3 and len(trt.builds) == 3


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:50], lambda b: b[:-9], lambda b: b[:-9] + bytes(9)]
)
def test_a_damaged_cache_is_rebuilt(trt, dots_onnx, tmp_path, damage):
    count(dots_onnx)
    for file in tmp_path.glob("cache/tensorrt/*"):
        file.write_bytes(damage(file.read_bytes()))
    assert (count(dots_onnx), count(dots_onnx), len(trt.builds)) == (3, 3, 2)


def test_a_plan_that_tensorrt_refuses_and_a_new_version_are_rebuilt(trt, dots_onnx):
    count(dots_onnx)
    trt.plans.clear()
    assert count(dots_onnx) == 3 and len(trt.builds) == 2
    trt.__version__ = "11.4.0"
    assert count(dots_onnx) == 3 and len(trt.builds) == 3


def test_an_unwritable_cache_costs_only_time(trt, dots_onnx, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert count(dots_onnx) == 3
    assert "PESTWATCH_CACHE" in caplog.text


def test_the_cache_keeps_the_plans_last_used(trt, monkeypatch):
    monkeypatch.setattr(plans, "MOST_PLANS", 2)
    first, second, third = (CacheEntry("plan", {"model": name}) for name in "abc")
    for age, entry in enumerate((first, second)):
        entry.write(b"plan")
        os.utime(entry.path, (age, age))
    first.read()
    third.write(b"plan")
    assert [entry.read() for entry in (first, second, third)] == [b"plan", None, b"plan"]


@pytest.mark.parametrize("spoil", [lambda o: o * np.nan, np.zeros_like, lambda o: o + 3 * np.eye(5, 1)])
def test_a_wrong_engine_is_refused_and_not_kept(trt, dots_onnx, tmp_path, spoil):
    trt.spoil = lambda output: spoil(output).astype(np.float32)
    with pytest.raises(PestwatchError, match="disagrees with the CPU"):
        count(dots_onnx)
    assert not cached_plans(tmp_path)


def test_many_sizes_share_one_flexible_engine(trt, dots_onnx):
    detector = Detector(dots_onnx, "tensorrt", **AS_IT_IS)
    for width in [*range(192, 448, 32)] * 2:
        assert len(detector(card(CORNERS, (width, 128)))) == 3
    assert trt.builds == ["192x128", "224x128", "64x64 to 640x640"]


def test_an_unreadable_model_fails_by_name_and_auto_moves_on(trt, dots_onnx, tmp_path):
    model = onnx.load(dots_onnx)
    cast, transpose = model.graph.node[:2]  # TensorRT cannot transpose bytes
    cast.CopyFrom(onnx.helper.make_node("Transpose", ["images"], ["bytes"], perm=[0, 3, 1, 2]))
    transpose.CopyFrom(onnx.helper.make_node("Cast", ["bytes"], ["planes"], to=onnx.TensorProto.FLOAT))
    onnx.save(model, tmp_path / "odd.onnx")
    with pytest.raises(PestwatchError, match="TensorRT cannot read"):
        Detector(tmp_path / "odd.onnx", "tensorrt")
    assert Detector(tmp_path / "odd.onnx").engine.name in ("openvino", "onnxruntime")


def test_an_old_tensorrt_is_refused(trt, dots_onnx):
    trt.__version__ = "8.6.2"
    with pytest.raises(PestwatchError, match=r"8\.6\.2 is too old"):
        count(dots_onnx)


def test_an_engine_file_runs_only_where_it_was_built(trt, dots_onnx, tmp_path):
    file = tmp_path / "dots.engine"
    file.write_bytes(Detector(dots_onnx, "tensorrt").engine.engine_file((192, 128)))
    assert load_model(file).fixed_shape == (192, 128)
    assert count(file) == 3 and len(trt.builds) == 1
    with pytest.raises(PestwatchError, match="use --engine tensorrt"):
        Detector(file, "onnxruntime")
    trt.device.name = "Orin"
    with pytest.raises(PestwatchError, match=r"Emulated GPU.*give the ONNX file"):
        count(file)
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(PestwatchError, match="damaged"):
        count(file)


def test_an_ultralytics_engine_file(trt, shared, tmp_path):
    source = shared / "peer" / "yolo11n-traps.onnx"
    plan = trt.build(trt, load_model(source), Profile.only((640, 640)), CacheEntry("timings", {}))
    header = json.dumps(
        {"task": "detect", "names": {0: "insect"}, "imgsz": [640, 640], "stride": 32}
    ).encode()
    (tmp_path / "peer.engine").write_bytes(len(header).to_bytes(4, "little") + header + plan)
    (tmp_path / "bare.engine").write_bytes(plan)
    photo = min((shared / "data" / "trap-cards" / "valid" / "images").iterdir())
    expected = Detector(source, "onnxruntime")(photo)
    for name, classes in (("peer", ("insect",)), ("bare", ("class0",))):
        detector = Detector(tmp_path / f"{name}.engine")
        assert detector.classes == classes
        np.testing.assert_allclose(detector(photo).xyxy, expected.xyxy, atol=0.5)
    assert len(expected) > 10
