import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import yaml
from dots import card, dot_model
from hook import hook
from mosquitto import Mosquitto
from rtsp import RtspCamera, wait_until
from served import fill, jpeg
from videos import write_video

from pestwatch.edge.app.simulation import scattered_card
from pestwatch.edge.store.store import Store


@contextmanager
def serving(*arguments, **environment):
    """Yields a client of the command's dashboard. SIGTERM must then end the command in good order."""
    command = [sys.executable, "-m", "pestwatch.cli", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            address = next(
                found[1] for line in process.stderr if (found := re.match("Dashboard: (.*)", line))
            )
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as http:
                yield http
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0


def passing_dot(path):
    """One dot crosses from left to right, and then the card is empty for three seconds."""
    frames = [card([(8 * n, 60)] if n < 30 else [], (256, 128)) for n in range(60)]
    return write_video(path, frames, fps=10)


def test_a_store_is_served_with_no_camera(tmp_path):
    with Store(tmp_path, counting=True) as store:
        fill(store)
    with serving("dashboard", "--store", tmp_path, PESTWATCH_TOKEN="correct horse") as http:
        assert http.get("/api/catches").status_code == 401
        http.headers["Authorization"] = "Bearer correct horse"
        assert len(http.get("/api/catches").json()) == 6
        assert http.get("/healthz").json() == {"ok": True, "faults": {}, "stations": []}


def test_a_round_needs_no_store_and_no_settings(tmp_path):
    with serving("dashboard", "--store", tmp_path / "north field") as http:
        photo, headers = jpeg(scattered_card((1280, 960), 12)), {"Content-Type": "image/jpeg"}
        assert http.post("/api/photos?source=door", content=photo, headers=headers).json()["on_card"] == 12
        assert http.get("/api/overview").json()["name"] == "north field"


def test_mistakes_are_one_line(tmp_path, pestwatch):
    for arguments, status, cause in (
        (("dashboard", "--store", tmp_path), 1, "holds no counts"),
        (("collect", "mqtt://farm:s3cret@127.0.0.1", "--store", tmp_path), 2, "on their own"),
    ):
        done = pestwatch(*arguments)
        assert (done.returncode, done.stderr.count("\n")) == (status, 1)
        assert cause in done.stderr and "s3cret" not in done.stderr


def test_a_line_drawn_on_a_running_station_counts_crossings(tmp_path):
    model = dot_model(tmp_path / "dots.onnx", size=256)
    with (
        RtspCamera(passing_dot(tmp_path / "dot.mp4"), tmp_path) as camera,
        serving("run", camera.url, "--model", model, "--store", tmp_path / "store") as http,
    ):
        line = {"name": "gate", "start": [0.5, 1], "end": [0.5, 0]}
        http.post("/api/regions", json={"regions": {"lines": [line]}}).raise_for_status()
        wait_until(lambda: http.get("/api/picture").json().get("detections"))
        series = wait_until(lambda: http.get("/api/counts?what=lines").json()["series"])
        crossed = {(each["place"], each["direction"]): any(each["count"]) for each in series}
        assert crossed == {("gate", "in"): True, ("gate", "out"): False}
        (camera_health,) = http.get("/healthz").json()["stations"][0]["cameras"]
        assert camera_health["state"] == "counting"


def test_a_video_counted_at_a_station_reaches_the_collector_and_the_webhook(tmp_path, pestwatch):
    with Mosquitto(tmp_path, login=("farm", "s3cret")) as broker, hook() as (address, posts):
        settings = {
            "name": "north",
            "store": "station",
            "model": dot_model(tmp_path / "dots.onnx", size=256).name,
            "cameras": [{"name": "hive", "source": passing_dot(tmp_path / "dot.mp4").name}],
            "thresholds": [{"count": 1}],
            "mqtt": {
                "broker": broker.url,
                "username": "farm",
                "password": "${SECRET}",
                "ca_file": broker.ca_file.name,
            },
            "webhook": {"url": address},
        }
        (tmp_path / "station.yaml").write_text(yaml.safe_dump(settings))
        options = "--username", "farm", "--ca-file", broker.ca_file, "--store", tmp_path / "fleet"
        with serving("collect", broker.url, *options, PESTWATCH_MQTT_PASSWORD="s3cret") as http:
            run = "run", "--config", tmp_path / "station.yaml", "--no-dashboard"
            done = pestwatch(*run, env=os.environ | {"SECRET": "s3cret"})
            assert done.returncode == 0, done.stderr
            wait_until(
                lambda: (
                    http.get("/api/overview").json()["alerts"] and http.get("/api/health").json()["stations"]
                )
            )
            assert "station's own dashboard" in http.post("/api/card", json={}).json()["error"]
    rows = json.loads(pestwatch("report", "--store", tmp_path / "fleet", "--format", "json").stdout)
    assert [(row["source"], row["count"]) for row in rows if row["count"]] == [("north/hive", 1)]
    assert [(alert["station"], alert["source"]) for _, _, alert in posts] == [("north", "hive")]
