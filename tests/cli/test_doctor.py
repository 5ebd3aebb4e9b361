import json
import os

from rtsp import free_port

from pestwatch.edge.app.doctor import camera_findings, jetson_findings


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
    assert problems.keys() == {"cache", "engine tensorrt", "engine cuda", camera.replace("s3cret", "***")}
    assert all("; " in text for text in problems.values())


def test_an_old_jetson_with_no_plugins():
    found = list(jetson_findings({"jetson linux": "36.3.0", "power mode": "7W"}))
    assert [each.subject for each in found[:2]] == ["jetpack", "full power"]
    assert "nvidia-l4t-gstreamer" in found[-1].text
    assert "jetpack" not in [each.subject for each in jetson_findings({"jetson linux": "36.4.3"})]


def test_a_camera_that_may_not_be_opened(tmp_path, monkeypatch):
    (tmp_path / "video0").touch()
    assert [each.state for each in camera_findings(tmp_path)] == ["ok"]
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "usermod" in next(camera_findings(tmp_path)).text
