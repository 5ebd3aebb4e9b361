import json
import os
import shutil
from pathlib import Path

import pytest
from emulated_gpu import EmulatedDevice
from rtsp import free_port

from pestwatch.edge.app import doctor_report
from pestwatch.edge.app.doctor import Check, camera_checks, jetson_checks
from pestwatch.edge.capture.address import redact
from pestwatch.edge.core import machine
from pestwatch.edge.engines.gpu import checks


def findings(done):
    return {finding["subject"]: finding for finding in json.loads(done.stdout)}


def with_programs(folder, **scripts):
    for name, output in scripts.items():
        (path := folder / name.replace("_", "-")).write_text(f"#!/bin/sh\necho '{output}'\n")
        path.chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_a_machine_with_no_gpu_is_healthy(pestwatch):
    done = pestwatch("doctor", "--json", "-")
    found = findings(done)
    assert done.returncode == 0
    assert found["engine onnxruntime"]["text"].startswith("12 boxes")
    assert found["engine tensorrt"]["state"] == "absent" and "numpy" in found


def test_each_problem_has_its_remedy(pestwatch, tmp_path):
    (tmp_path / "file").touch()
    environment = with_programs(tmp_path, nvidia_smi="RTX 4060, 580.1", nvpmodel="NV Power Mode: 15W\n0")
    environment["PESTWATCH_CACHE"] = str(tmp_path / "file" / "cache")
    camera = f"rtsp://admin:s3cret@127.0.0.1:{free_port()}/"
    done = pestwatch("doctor", camera, "--json", "-", env=environment)
    found = findings(done)
    assert done.returncode == 1 and "s3cret" not in done.stdout + done.stderr
    assert (found["gpu"]["text"], found["power mode"]["text"]) == ("RTX 4060, driver 580.1", "15W")
    problems = {subject: each["text"] for subject, each in found.items() if each["state"] == "problem"}
    assert problems.keys() == {"cache", "engine tensorrt", "engine cuda", redact(camera)}
    assert all("; " in text for text in problems.values())


def test_an_old_jetson_with_no_plugins():
    found = list(jetson_checks({"jetson linux": "36.3.0", "power mode": "7W"}))
    assert [each.subject for each in found[:2]] == ["jetpack", "full power"]
    assert "nvidia-l4t-gstreamer" in found[-1].text
    assert "jetpack" not in [each.subject for each in jetson_checks({"jetson linux": "36.4.3"})]


def test_a_camera_that_may_not_be_opened(tmp_path, monkeypatch):
    (tmp_path / "video0").touch()
    assert [each.state for each in camera_checks(tmp_path)] == ["ok"]
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "usermod" in next(camera_checks(tmp_path)).text


def test_a_report_has_the_timings_and_nothing_private(pestwatch, tmp_path, dots_onnx):
    model = shutil.copy(dots_onnx, tmp_path / "Anna's secret.onnx")
    camera = f"rtsp://admin:s3cret@127.0.0.1:{free_port()}/barn?key=s3cret"
    environment = os.environ | {"PESTWATCH_CACHE": str(tmp_path / "Anna cache")}
    pestwatch("doctor", camera, "--model", model, "--report", tmp_path / "report.json", env=environment)
    text = (tmp_path / "report.json").read_text()
    private = "s3cret", "admin", "127.0.0.1", "barn", "Anna", str(tmp_path), f"{Path.home()}/", "file:"
    assert [word for word in private if word in text] == []
    report = json.loads(text)
    found = {finding["subject"]: finding for finding in report["findings"]}
    assert report["complete"] and found["a source"]["state"] == "problem"
    assert " ms for a frame" in found["speed openvino"]["text"] and found["gpu checks"]["state"] == "absent"


def test_a_report_names_a_failed_gpu_check_and_outlives_a_crash(tmp_path, monkeypatch):
    def check_arithmetic(device):
        assert 1 + 1 == 3

    def check_crashes(device):
        raise SystemExit

    monkeypatch.setattr(doctor_report, "examine", lambda *_: [Check("cache", "problem", "in /home/anna/x")])
    monkeypatch.setattr(doctor_report, "open_device", EmulatedDevice)
    monkeypatch.setattr(
        checks, "CHECKS", [checks.check_broken_boxes_are_dropped, check_arithmetic, check_crashes]
    )
    with pytest.raises(SystemExit):
        list(doctor_report.examine_and_report([], None, tmp_path / "report.json"))
    report = json.loads((tmp_path / "report.json").read_text())
    cache, _, passed, failed = report["findings"]
    assert (report["complete"], cache["text"], passed["state"]) == (False, "in ...", "ok")
    assert failed["state"] == "problem" and "`assert 1 + 1 == 3`" in failed["text"]


def test_a_gpu_with_no_driver_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "has_nvidia_driver", lambda: False)
    (tmp_path / "0000:01:00.0").mkdir()
    for device_class, is_gpu in (("bc03sc00i00", True), ("bc04sc03i00", False)):  # the second is its sound
        alias = f"pci:v000010DEd00002882sv00001043sd00008900{device_class}\n"
        (tmp_path / "0000:01:00.0" / "modalias").write_text(alias)
        assert machine.has_nvidia_gpu(tmp_path) == is_gpu
