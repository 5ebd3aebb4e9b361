"""What can be checked of the Jetson container with no Docker and no Jetson."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from rtsp import free_port, program
from served import served

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile.jetson").read_text()


def test_hadolint_passes():
    hadolint = Path(sys.executable).with_name("hadolint")
    command = [hadolint if hadolint.exists() else program("hadolint"), ROOT / "Dockerfile.jetson"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == ""


def test_compose_keeps_the_images_volumes():
    (service,) = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"].values()
    declared = yaml.safe_load(re.search(r"^VOLUME (.*)", DOCKERFILE, re.M)[1])
    assert set(declared) <= {volume.split(":")[1] for volume in service["volumes"]}


@pytest.mark.network
@pytest.mark.parametrize(("stage", "python", "glibc"), [("6", "3.10", 35), ("7.2", "3.12", 39)])
def test_the_requirements_resolve_for_a_jetson(tmp_path, stage, python, glibc):
    pins = re.search(rf'AS jetpack-{stage}\n.*?PINS="(.*?)"', DOCKERFILE, re.S)[1].split()
    jetson = {"platform_machine": "aarch64", "python_version": python, "extra": ""}
    needs = map(Requirement, metadata.requires("pestwatch"))
    wanted = [
        f"{need.name}{need.specifier}" for need in needs if not need.marker or need.marker.evaluate(jetson)
    ]
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--dry-run",
        "--target",
        tmp_path,
        "--only-binary=:all:",
    ]
    command += ["--python-version", python, *(f"--platform={tag}_aarch64" for tag in tags), *wanted, *pins]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    chosen = done.stdout.splitlines()[-1]
    assert "onnxruntime-" in chosen and "torch" not in chosen and "openvino" not in chosen


def test_the_health_check_follows_the_station(tmp_path, monkeypatch):
    def status(port):
        command = [sys.executable, "-m", "pestwatch.edge.dashboard.probe", str(port)]
        return subprocess.run(command, capture_output=True).returncode

    monkeypatch.setenv("PESTWATCH_TOKEN", "long enough")
    with served(tmp_path) as site:
        assert status(site.http.base_url.port) == 0
        site.faults["camera"] = "gone"
        assert status(site.http.base_url.port) == 1
    assert status(free_port()) == 1
