"""`pestwatch run` on two live RTSP cameras, with outages and a viewer: does it stay small and prompt?

python -m pestwatch.benchmarks.soak [--minutes 30]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.request import urlopen

import click
import numpy as np
import psutil
import yaml

from ..cli.console import print_table
from ..edge.app.simulation import SimulatedCard
from ..edge.store.store import Store
from .servers import RtspCamera, free_port, is_listening, wait_until, write_video

_CAMERAS = ("north", "south")
_ROUNDS = 6  # each with an outage of one camera; the first is the warm-up
_OUTAGE = (0.4, 0.6)  # of a round
_SAMPLE_SECONDS = 5


class _Sample(NamedTuple):
    round: int
    megabytes: float
    p99_ms: float
    """The worse camera's, over its last 1,000 frames."""


def _passing_insects(path: Path, width: int) -> Path:
    """A card of twice the frame's width slides by, so that insects keep arriving and leaving."""
    card = SimulatedCard((2 * width, width * 9 // 16), np.random.default_rng(0))
    for _ in range(12):
        card.catch()
    image = card.photograph()
    frames = (np.roll(image, shift, axis=1)[:, :width].copy() for shift in range(0, 2 * width, width // 160))
    write_video(path, frames, fps=15, crf=23)
    return path


def _settings(cameras: list[Any], port: int) -> dict[str, Any]:
    regions = {
        "zones": [{"name": "middle", "points": [[0.4, 0], [0.6, 0], [0.6, 1], [0.4, 1]]}],
        "lines": [{"name": "gate", "start": [0.8, 1], "end": [0.8, 0]}],
    }
    return {
        "store": "store",
        "dashboard": {"port": port},
        "cameras": [
            {"name": name, "source": camera.url, **regions}
            for name, camera in zip(_CAMERAS, cameras, strict=True)
        ],
    }


def _fetch(port: int, path: str) -> bytes:
    try:
        with urlopen(f"http://127.0.0.1:{port}/{path}", timeout=60) as response:
            return bytes(response.read())
    except HTTPError as error:
        if error.code != 404:  # no picture yet
            raise
        return b""


def _watch(station: psutil.Process, port: int, cameras: list[Any], seconds: float) -> Iterator[_Sample]:
    """Asks for what an open dashboard does, and pulls each camera's plug in turn."""
    start = sampled = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        number, phase = divmod(_ROUNDS * elapsed / seconds, 1)
        camera = cameras[int(number) % len(cameras)]
        if _OUTAGE[0] < phase < _OUTAGE[1]:
            camera.stop()
        elif not camera.processes:
            camera.start()
        for name in _CAMERAS:
            _fetch(port, f"api/picture?source={name}")
        if time.monotonic() - sampled >= _SAMPLE_SECONDS:
            sampled = time.monotonic()
            for path in ("api/overview", "api/counts?by=hour&days=2", "api/catches?limit=24", "metrics"):
                _fetch(port, path)
            (health,) = json.loads(_fetch(port, "api/health"))["stations"]
            p99 = max(each["latency_p99_ms"] or 0 for each in health["cameras"])
            yield _Sample(int(number) + 1, station.memory_info().rss / 1e6, p99)
        time.sleep(0.5)


@click.command()
@click.option("--minutes", default=30.0, show_default=True)
@click.option("--width", default=1280, show_default=True, help="Of the cameras' frames, 15 a second.")
def main(minutes: float, width: int) -> None:
    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        video = _passing_insects(folder / "insects.mp4", width)
        cameras = [stack.enter_context(RtspCamera(video, folder)) for _ in _CAMERAS]
        (folder / "station.yaml").write_text(yaml.safe_dump(_settings(cameras, port)))
        command = [sys.executable, "-m", "pestwatch.cli", "run", "--config", str(folder / "station.yaml")]
        station = stack.enter_context(subprocess.Popen(command))
        stack.callback(station.terminate)
        wait_until(lambda: is_listening(port))
        samples = list(_watch(psutil.Process(station.pid), port, cameras, 60 * minutes))
        (health,) = json.loads(_fetch(port, "api/health"))["stations"]
        station.terminate()
        status = station.wait()
        with Store(folder / "store") as store:
            visits = dict(store.query("SELECT source, count(*) FROM events WHERE kind = 'visit' GROUP BY 1"))

    rounds = [[each for each in samples if each.round == number] for number in range(1, _ROUNDS + 1)]
    rows = [
        [each[0].round, f"{max(one.megabytes for one in each):.1f}", max(one.p99_ms for one in each)]
        for each in rounds
    ]
    print_table(["round", "most MB", "worst p99, ms"], rows, f"{minutes:g} minutes on {health['engine']}")
    rows = [
        [each["name"], each["state"], each["frames"], visits.get(each["name"], 0)]
        for each in health["cameras"]
    ]
    print_table(["camera", "state", "frames", "visits"], rows)
    warm = [each.megabytes for each in samples if each.round > 1]
    peaks = [max(one.megabytes for one in each) for each in rounds[1:]]
    for name, values in (("The rounds' peaks", peaks), ("All samples, outages too", warm)):
        spread = max(values) / min(values) - 1
        click.echo(f"{name}, after warm-up: {min(values):.1f} to {max(values):.1f} MB ({spread:.1%}).")
    click.echo(f"Exit status {status}.")


if __name__ == "__main__":
    main()
