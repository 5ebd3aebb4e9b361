import os
import time

import pytest

from pestwatch.benchmarks.sensors import Sensors, jetson_watts


@pytest.mark.parametrize(
    ("rails", "watts"),
    [
        (["VDD_IN", "VDD_SOC"], 6),
        (["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0", "VDDQ"], 18),
        (["other"], None),
    ],
)
def test_a_jetsons_rails_add_up_to_the_whole_board(tmp_path, rails, watts):
    monitor = tmp_path / "1-0040/hwmon/hwmon1"
    monitor.mkdir(parents=True)
    for channel, name in enumerate(rails, 1):
        for file, text in (("in{}_label", name), ("in{}_input", 5000), ("curr{}_input", 1200)):
            (monitor / file.format(channel)).write_text(f"{text}\n")
    assert jetson_watts(tmp_path) == watts


def test_a_cards_memory_is_counted_from_its_idle_level(tmp_path, monkeypatch):
    tool, answer = tmp_path / "nvidia-smi", tmp_path / "answer"
    tool.write_text(f"#!/bin/sh\ncat '{answer}'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    answer.write_text("[N/A], 100\n")
    sensors = Sensors()
    answer.write_text("80.5, 1100\n")
    with sensors:
        while sensors.watts is None:
            time.sleep(0.05)
    assert (sensors.watts, sensors.gpu_megabytes) == (80.5, pytest.approx(1048.6, abs=0.1))
