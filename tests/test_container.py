"""What can be checked of the Jetson container with no Docker and no Jetson."""

import re
import subprocess
import sys
from pathlib import Path

import yaml
from rtsp import free_port, program
from served import served

from pestwatch.edge.engines.deadline import HANG_SECONDS

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile.jetson").read_text()
(SERVICE,) = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"].values()


def test_hadolint_passes():
    hadolint = Path(sys.executable).with_name("hadolint")
    command = [hadolint if hadolint.exists() else program("hadolint"), ROOT / "Dockerfile.jetson"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == ""


def test_compose_keeps_the_images_volumes():
    declared = yaml.safe_load(re.search(r"^VOLUME (.*)", DOCKERFILE, re.M)[1])
    assert set(declared) <= {volume.split(":")[1] for volume in SERVICE["volumes"]}


def test_the_container_and_the_unit_restart_a_frozen_station_within_two_minutes():
    unit = dict(re.findall(r"^(\w+)=(.*)", (ROOT / "configs/stations/pestwatch.service").read_text(), re.M))
    assert unit["Restart"] == "always" and int(unit["WatchdogSec"]) + int(unit["RestartSec"]) < 120
    assert SERVICE["restart"] == "unless-stopped" and SERVICE["init"]
    assert int(re.search(r"PESTWATCH_WATCHDOG_SECONDS=(\d+)", DOCKERFILE)[1]) < 120
    assert 2 * HANG_SECONDS + int(unit["RestartSec"]) < 120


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
