"""The GPU's command, as far as it goes on an emulated device."""

import subprocess
import sys

from dots import card, dot_model
from gpu_suite import check_engines_find_the_cpus_boxes
from tensorrt_stand_in import StandIn

from pestwatch.benchmarks import gpu, workloads
from pestwatch.benchmarks.gpu import contenders
from pestwatch.benchmarks.race import race
from pestwatch.edge import Detector


def test_each_way_of_running_does_every_frame(monkeypatch, tmp_path, dots_onnx):
    monkeypatch.setenv("PESTWATCH_CACHE", str(tmp_path))
    StandIn(monkeypatch)
    images = [card([(30 + 20 * n, 200) for n in range(dots)]) for dots in (1, 2, 3)]
    finishes = race(contenders(Detector(dots_onnx, "tensorrt").engine, images), 1)
    counts = {way: [len(boxes) for boxes in finish.boxes] for way, finish in finishes.items()}
    assert counts == {
        "network alone": [0] * 3,
        "a frame at a time": [1, 2, 3],
        "frames overlapped": [1, 2, 3],
    }


def test_each_whole_job_runs(monkeypatch, tmp_path):
    monkeypatch.setenv("PESTWATCH_CACHE", str(tmp_path))
    monkeypatch.setattr(gpu, "_SECONDS", 0)
    monkeypatch.setattr(workloads, "RUNS_TO_SETTLE", 0)
    monkeypatch.setattr(workloads, "TILE", 64)
    monkeypatch.setattr(workloads, "_CLIP_FRAMES", 3)
    StandIn(monkeypatch)
    engine, scene = (
        Detector(dot_model(tmp_path / "m.onnx", size=96), "tensorrt").engine,
        card([(9, 9)], (96, 64)),
    )
    clip = workloads.write_clip(scene, tmp_path / "clip.h264")
    rows = [
        gpu.h264_cameras(engine, clip, 2, moving_only=True),
        gpu.camera_threads(engine, [scene], 3),
        gpu.large_photo(engine, scene, (96, 64)),
        gpu.mixed_photos(engine, scene, 2, 96),
    ]
    assert [work.split()[0] for work, _ in rows] == ["2", "3", "96x64", "2"] and "in 2 tiles" in rows[2][0]
    assert all(float(figure.split()[0]) > 0 for _, figure in rows) and not engine.fallbacks


def test_the_check_of_engines(monkeypatch, tmp_path):
    monkeypatch.setenv("PESTWATCH_CACHE", str(tmp_path))
    StandIn(monkeypatch)
    assert "tensorrt" in check_engines_find_the_cpus_boxes("scout")


def test_it_loads_only_torch_and_the_runtimes_core():
    code = "import sys, pestwatch.benchmarks.gpu; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    optional = {
        "av",
        "openvino",
        "onnxruntime",
        "safetensors",
        "matplotlib",
        "faster_coco_eval",
        "ultralytics",
    }
    assert not optional & set(loaded.split())
