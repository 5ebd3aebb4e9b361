"""A full station: the rate of eight VGA cameras, as files and as RTSP streams, and the memory of 64 traps.

python -m pestwatch.benchmarks.station [CARDS] [--only WORD]

CARDS is a folder with photos of real cards. By default they are simulated, at five megapixels.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import click
import cv2
import numpy as np
import psutil
import yaml

from ..edge.app.simulation import scattered_card
from ..edge.core.arrays import Image
from .race import watch_command
from .scenes import write_h264
from .servers import RtspCamera, free_port, is_listening, wait_until, write_video

_RUN = (sys.executable, "-m", "pestwatch.cli", "run")
_CAMERAS, _FRAMES = 8, 150
_STREAM_FPS = 60  # so that the cameras send more than the station can count
_TRAPS, _PHOTOS = 64, 2


class _Row(NamedTuple):
    per_second: float
    cpu_ms: float
    """For each frame or photo."""
    megabytes: float


def _passing_card(frames: int) -> list[Image]:
    """With 30 insects, which move 4 pixels a frame."""
    card = scattered_card((640, 480), 30)
    return [np.roll(card, 4 * number, axis=1) for number in range(frames)]


def _cameras(source: object) -> list[str]:
    listed = [{"name": f"camera {number}", "source": str(source)} for number in range(_CAMERAS)]
    Path("station.yaml").write_text(yaml.safe_dump({"cameras": listed}))
    return ["--config", "station.yaml"]


def _from_start_to_exit(arguments: Sequence[object], frames: int) -> _Row:
    cost = watch_command([*_RUN, *arguments, "--store", tempfile.mkdtemp(dir="."), "--no-dashboard"])
    return _Row(frames / cost.seconds, 1000 * cost.cpu_seconds / frames, cost.megabytes)


def _files() -> _Row:
    video = write_h264(Path("card.mp4"), _passing_card(_FRAMES))
    _from_start_to_exit([video], _FRAMES)  # so that the network is compiled
    return _from_start_to_exit(_cameras(video), _CAMERAS * _FRAMES)


def _streams(seconds: float) -> _Row:
    """Once all are counting. The server runs on the same cores, and is not in the time of the processor."""
    video, port = Path("stream.mp4").absolute(), free_port()
    write_video(video, _passing_card(160), fps=_STREAM_FPS, crf=23)  # once round, so that it loops

    def frames() -> list[int]:
        with urlopen(f"http://127.0.0.1:{port}/api/health") as answer:
            return [camera["frames"] for camera in json.load(answer)["stations"][0]["cameras"]]

    with RtspCamera(video, video.parent) as camera:
        command = [*_RUN, *_cameras(camera.url), "--store", "streams", "--port", str(port)]
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as station:
            try:
                wait_until(lambda: is_listening(port) and min(frames()) > _STREAM_FPS // 2)
                before = sum(frames()), time.monotonic(), sum(station.cpu_times()[:2])
                time.sleep(seconds)
                after = sum(frames()), time.monotonic(), sum(station.cpu_times()[:2])
                counted, elapsed, cpu = np.subtract(after, before)
                return _Row(counted / elapsed, 1000 * cpu / counted, station.memory_info().rss / 1e6)
            finally:
                station.terminate()


def _traps(cards: Path | None) -> _Row:
    """Each trap's second photo is of a fresh card, so every photo has catches to crop."""
    paths = sorted(cards.glob("**/*.jpg")) if cards else []
    drawn = (cv2.imencode(".jpg", scattered_card((2592, 1944), insects))[1].tobytes() for insects in (20, 90))
    photos = [path.read_bytes() for path in paths[: _TRAPS * _PHOTOS]] or list(drawn)
    for trap in range(_TRAPS):
        os.makedirs(folder := f"traps/{trap}")
        for day in range(_PHOTOS):
            unique = photos[(trap + day) % len(photos)] + bytes([trap, day])  # or it would count as a copy
            Path(folder, f"2026-06-{day + 1:02}_1200.jpg").write_bytes(unique)
    return _from_start_to_exit(["traps/*"], _TRAPS * _PHOTOS)


@click.command(help=__doc__)
@click.argument("cards", required=False, type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--only", default="", help="Just the rows with this in their name.")
@click.option("--seconds", default=10.0, show_default=True, help="For which the streams are timed.")
def main(cards: Path | None, only: str, seconds: float) -> None:
    rows: dict[str, Callable[[], _Row]] = {
        f"{_CAMERAS} VGA files of {_FRAMES} frames, from start to exit": _files,
        f"{_CAMERAS} VGA streams over RTSP, of {_STREAM_FPS} frames a second": lambda: _streams(seconds),
        f"{_TRAPS} traps of {_PHOTOS} photos, from start to exit": lambda: _traps(cards),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("| | a second, in all | CPU ms each | MB |\n|---|--:|--:|--:|")
        for name, measure in rows.items():
            if only in name:
                print("| {} | {:.1f} | {:.1f} | {:.0f} |".format(name, *measure()), flush=True)


if __name__ == "__main__":
    main()
