import json
import os
import subprocess
import sys

from fleets import health
from hook import hook
from mosquitto import Mosquitto
from paho.mqtt import publish
from rtsp import wait_until


def test_a_silent_station_reaches_a_phone(tmp_path):
    last_words = {**health(), "origin": "0" * 32, "station": "north", "every_seconds": 0.2, "thresholds": []}
    with Mosquitto(tmp_path) as broker, hook() as (address, posts):
        publish.single("pestwatch/north/health", json.dumps(last_words), 1, True, "127.0.0.1", broker.port)
        command = [
            "collect",
            broker.url,
            "--store",
            tmp_path / "fleet",
            "--timezone",
            "UTC",
            "--no-dashboard",
        ]
        environment = os.environ | {"PESTWATCH_NOTIFY": f"{address.replace('http', 'gotify')}/key"}
        with subprocess.Popen(
            [sys.executable, "-m", "pestwatch.cli", *command], env=environment
        ) as collector:
            try:
                wait_until(lambda: posts)
            finally:
                collector.terminate()
    ((_, _, push),) = posts
    assert collector.returncode == 0 and "north has not reported since 2026-06-15 00:30" in push["message"]
