import inspect
import json
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
import tensorrt_stand_in
from dots import card, dot_model
from rtsp import wait_until
from tensorrt_stand_in import StandIn, real_bindings
from videos import write_video

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.app.simulation import SimulatedCard
from pestwatch.edge.engines.base import BuildCancelledError
from pestwatch.edge.engines.cache import CacheEntry
from pestwatch.edge.engines.dequantize import in_half_precision
from pestwatch.edge.engines.gpu import attempts, pipeline, shapes, tensorrt
from pestwatch.edge.engines.gpu.builder import Profile
from pestwatch.edge.engines.gpu.checks import assert_same
from pestwatch.edge.engines.gpu.lane import Lane
from pestwatch.edge.engines.loading import load_model
from pestwatch.edge.model.bundled import BUNDLED_VIDEO_MODEL
from pestwatch.edge.model.description import BUNDLED_MODEL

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
    assert not gpu.engine.current.fallbacks


def test_cameras_that_wait_share_a_batch_and_each_gets_its_own_boxes(trt, tmp_path, monkeypatch):
    monkeypatch.setattr(shapes, "RUNS_TO_SETTLE", 1)
    model = dot_model(tmp_path / "dots.onnx", size=96)
    first = Detector(model, "tensorrt")
    cameras = [first, Detector(model, first.engine, conf=1.0)] * 6
    frames = [card([(4 + 7 * n, 20), (50, 40)], (96, 64)) for n in range(12)]
    scheduler, batches, run = first.engine._settled, [], Lane.run
    monkeypatch.setattr(Lane, "run", lambda *given: (batches.append(len(given[2])), run(*given))[1])
    with ThreadPoolExecutor(12) as pool, scheduler.paused():
        futures = [pool.submit(camera, frame) for camera, frame in zip(cameras, frames, strict=True)]
        wait_until(lambda: len(scheduler._line) == 12)
    assert batches[-1] == 12
    for future, frame in zip(futures[::2], frames[::2], strict=True):
        assert_same(future.result(), Detector(model, "onnxruntime")(frame))
    assert [len(future.result()) for future in futures] == [2, 0] * 6


def test_a_videos_planes_go_to_the_kernel_and_a_dark_frame_is_no_zero(trt, dots_onnx, tmp_path, monkeypatch):
    clip = write_video(tmp_path / "v.mp4", [CARD, CARD, np.zeros_like(CARD), CARD])
    expected = list(Detector(dots_onnx, "onnxruntime", **AS_IT_IS).stream(clip))
    monkeypatch.setattr(pipeline, "rendered", None)  # so that no frame can be converted for the engine
    found = list(Detector(dots_onnx, **AS_IT_IS).stream(clip, skip_still=True))
    assert [(len(r.detections), r.detections.problem) for r in found] == [
        (3, ""),
        (3, ""),
        (0, "too dark"),
        (3, ""),
    ]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(*(sorted(r.detections.xyxy.tolist()) for r in (ours, theirs)))


def test_closing_while_busy_loses_no_frame(trt, dots_onnx):
    detector = Detector(dots_onnx, "tensorrt", **AS_IT_IS)
    with ThreadPoolExecutor(6) as pool:
        futures = [
            pool.submit(detector.close) if n % 8 == 7 else pool.submit(detector, CARD) for n in range(24)
        ]
    assert [len(each.result()) for n, each in enumerate(futures) if n % 8 != 7] == [3] * 21


@pytest.mark.parametrize("batch", [1, 3])
def test_a_file_with_a_fixed_shape_and_batch_is_given_no_other(trt, dots_onnx, tmp_path, batch):
    model = onnx.load(dots_onnx)
    for dimension, side in zip(
        model.graph.input[0].type.tensor_type.shape.dim, (batch, 64, 96, 3), strict=True
    ):
        dimension.dim_value = side
    onnx.save(model, tmp_path / "fixed.onnx")
    gpu, cpu = (
        Detector(tmp_path / "fixed.onnx", engine, **AS_IT_IS) for engine in ("tensorrt", "onnxruntime")
    )
    assert_same(gpu(CARD), cpu(CARD))
    assert (len(gpu(CARD)), trt.builds, gpu.engine.fallbacks) == (3, ["96x64"], {})


def test_if_batches_cannot_be_built_one_input_is(trt, dots_onnx, monkeypatch, caplog):
    def build(library, model, profile, *rest):
        if profile.batch > 1:
            raise PestwatchError("no memory")
        return trt.build(library, model, profile, *rest)

    monkeypatch.setattr(tensorrt, "build_plan", build)
    assert len(Detector(dots_onnx, "tensorrt", tile=96)(CARD)) == 3
    assert "runs without batches, which is slower: no memory" in caplog.text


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
    monkeypatch.setattr("pestwatch.edge.engines.cache.MOST_PLANS", 2)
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


def test_auto_goes_on_after_a_wrong_build_and_does_not_repeat_it(trt, dots_onnx, caplog):
    trt.spoil = np.zeros_like
    for _ in range(2):
        with Detector(dots_onnx, **AS_IT_IS) as detector:
            assert (len(detector(CARD)), detector.engine.name) == (3, "openvino")
    assert len(trt.builds) == 2  # with batches, and without
    assert caplog.text.count("the GPU is not used (tensorrt: ") == 2
    trt.spoil = lambda output: output
    with pytest.raises(PestwatchError, match=r"disagrees with the CPU.*remembered"):
        count(dots_onnx)
    attempts.forget_failures()
    assert count(dots_onnx) == 3


def test_a_failure_is_forgotten_after_a_day(trt, monkeypatch):
    with pytest.raises(PestwatchError), attempts.build_attempt({}):
        raise PestwatchError("no memory")
    monkeypatch.setattr(attempts, "REMEMBERED_SECONDS", 0)
    with attempts.build_attempt({}):
        assert not json.loads(CacheEntry("failure", {}).read()).get("reason")


def test_a_build_that_keeps_ending_its_process_is_refused(trt):
    unfinished = [attempts.build_attempt({}) for _ in range(attempts.MOST_CRASHES)]
    for attempt in unfinished:
        attempt.__enter__()
    with pytest.raises(PestwatchError, match="ended 3 times"), attempts.build_attempt({}):
        pass


def test_the_real_builder_can_be_cancelled_and_that_is_no_failure(trt, dots_onnx, monkeypatch):
    engine = Detector(dots_onnx, "tensorrt").engine
    with monkeypatch.context() as patch:
        patch.setattr(tensorrt, "build_plan", lambda *given: (engine.cancelled.set(), trt.build(*given)))
        with pytest.raises(BuildCancelledError):
            engine.prepare((192, 128))
    assert count(dots_onnx) == 3 and len(trt.builds) == 1


def test_a_second_comer_waits_for_the_build_and_can_be_cancelled(trt, dots_onnx, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    station, doctor, impatient = (Detector(dots_onnx, "tensorrt").engine for _ in range(3))
    begun, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(
        tensorrt, "build_plan", lambda *given: (begun.set(), may_end.wait(60), trt.build(*given))[2]
    )
    with ThreadPoolExecutor() as pool:
        first = pool.submit(station.prepare, (192, 128))
        assert begun.wait(60)
        second, third = (pool.submit(engine.prepare, (192, 128)) for engine in (doctor, impatient))
        wait_until(lambda: caplog.text.count("Waiting for") == 2)
        impatient.cancelled.set()
        assert isinstance(third.exception(60), BuildCancelledError)
        may_end.set()
        assert (first.result(), second.result()) == (None, None)
    assert doctor.is_ready((192, 128)) and len(trt.builds) == 1


def test_a_tensorrt_that_cannot_start_cuda_names_the_driver(trt, dots_onnx):
    def null_pointer(logger):
        raise TypeError("pybind11::init(): factory function returned nullptr")

    trt.Builder = null_pointer
    with pytest.raises(PestwatchError, match="newer driver"):
        count(dots_onnx)


def test_a_model_that_crops_cards_needs_one_build(trt, tmp_path):
    detector = Detector(dot_model(tmp_path / "cards.onnx", card_only=True), "tensorrt")
    detector.engine.check_against_cpu = lambda *_: None  # at full size it is slow on the emulated GPU
    for shape in ((192, 128), (1344, 960), (704, 1280)):
        detector.engine.prepare(shape)
    assert trt.builds == ["64x64 to 1344x1344"]


@pytest.mark.parametrize("file", [BUNDLED_MODEL, BUNDLED_VIDEO_MODEL], ids=lambda file: file.stem)
def test_int8_for_cpus_runs_in_fp16_with_the_same_insects(trt, file):
    weights = onnx.load_from_string(in_half_precision(file)).graph.initializer
    sizes = np.array([(np.prod(each.dims), each.data_type == onnx.TensorProto.FLOAT16) for each in weights])
    assert np.average(sizes[:, 1], weights=sizes[:, 0]) > 0.95
    simulated = SimulatedCard((448, 320), np.random.default_rng(0))
    assert all(simulated.catch(100) for _ in range(5))
    image = simulated.photograph()
    model = load_model(file)
    model = replace(model, manifest=replace(model.manifest, card_only=False))  # for a small build
    gpu, cpu = (Detector(model, engine, **AS_IT_IS)(image) for engine in ("tensorrt", "onnxruntime"))
    assert len(gpu) == len(cpu) == 5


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
