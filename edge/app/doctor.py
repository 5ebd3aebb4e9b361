"""What works on this machine, and the remedy for what does not."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..capture.address import redact
from ..capture.frame import Gap
from ..capture.live import camera_remedy
from ..capture.sources import open_source
from ..core.errors import PestwatchError, first_line
from ..core.files import cache_folder
from ..core.machine import describe_machine, read_if_there
from ..detect.detector import Detector
from ..engines import ENGINES, GPU_ENGINES
from ..station.clock import EARLIEST_LIVE_TIME
from .simulation import scattered_card

_OLDEST_JETSON_LINUX = (36, 4)  # JetPack 6.1, the first with TensorRT 10.3
_GSTREAMER_PACKAGES = {
    "fdsink": "gstreamer1.0-tools",
    "h264parse": "gstreamer1.0-plugins-bad",
    "nvarguscamerasrc": "nvidia-l4t-gstreamer",
    "nvv4l2decoder": "nvidia-l4t-gstreamer",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    state: Literal["ok", "absent", "problem"]
    """`absent` is something that this machine can do without."""
    text: str


def examine(sources: Sequence[str] = (), model: Path | None = None) -> Iterator[Finding]:
    machine = describe_machine()
    yield from (Finding(subject, "ok", text) for subject, text in machine.items())
    yield from _set_up(machine)
    if "jetson linux" in machine:
        yield from jetson_findings(machine)
    yield from _engines(model, has_gpu="gpu" in machine or "jetson linux" in machine)
    yield from camera_findings()
    yield from map(_source, sources)


def _set_up(machine: Mapping[str, str]) -> Iterator[Finding]:
    if {"onnxruntime", "onnxruntime-gpu"} <= machine.keys():
        remedy = 'pip uninstall onnxruntime onnxruntime-gpu && pip install ".[cuda]"'
        yield Finding(
            "onnxruntime", "problem", f"its CPU and GPU packages overwrite each other; run: {remedy}"
        )
    if time.time() < EARLIEST_LIVE_TIME:
        yield Finding("clock", "problem", "it is years behind; switch NTP on, or fit a clock battery")
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
        yield Finding("cache", "ok", str(cache_folder()))
    except OSError as error:
        yield Finding(
            "cache", "problem", f"{cache_folder()}: {error.strerror}; set PESTWATCH_CACHE elsewhere"
        )


def jetson_findings(machine: Mapping[str, str]) -> Iterator[Finding]:
    from ..capture.gstreamer import has_element

    if tuple(map(int, machine["jetson linux"].split("."))) < _OLDEST_JETSON_LINUX:
        yield Finding("jetpack", "problem", "it is older than 6.1, whose TensorRT is needed; upgrade it")
    if "MAXN" not in machine.get("power mode", "MAXN"):
        yield Finding("full power", "absent", "for the most speed, choose MAXN with: sudo nvpmodel -m NUMBER")
    for element, packages in _GSTREAMER_PACKAGES.items():
        if not has_element(element):
            remedy = f"run: apt install {packages} (a container needs --runtime nvidia)"
            yield Finding("gstreamer", "problem", f"it lacks {element}; {remedy}")


def _engines(model: Path | None, has_gpu: bool) -> Iterator[Finding]:
    """Each engine really runs, since most faults of a GPU's libraries show only then."""
    card, working, failures = scattered_card((1280, 960), 12), [], {}
    for name in ENGINES:
        try:
            with Detector(model, name) as detector:
                boxes = len(detector(card))
            working.append(name)
            yield Finding(f"engine {name}", "ok", f"{boxes} boxes on a drawn card with 12 insects")
        except PestwatchError as error:
            failures[name] = str(error)
        except Exception as error:  # a broken library may raise anything
            failures[name] = f"{type(error).__name__}: {first_line(error)}; reinstall its package"
    gpu_is_idle = has_gpu and not set(working) & set(GPU_ENGINES)
    for name, reason in failures.items():
        matters = not working or (gpu_is_idle and name in GPU_ENGINES)
        yield Finding(f"engine {name}", "problem" if matters else "absent", reason)


def camera_findings(devices: Path = Path("/dev")) -> Iterator[Finding]:
    cameras = sorted(devices.glob("video[0-9]*"))
    if not cameras:
        yield Finding("cameras", "absent", "no /dev/video*; to try any other, run: pestwatch doctor SOURCE")
    for camera in cameras:
        name = read_if_there(f"/sys/class/video4linux/{camera.name}/name").strip() or "a camera"
        if not os.access(camera, os.R_OK | os.W_OK):
            yield Finding(str(camera), "problem", f"{name}: not permitted; run: sudo usermod -aG video $USER")
        elif name.startswith("vi-output"):  # raw Bayer data, which only the Jetson's own processor develops
            yield Finding(str(camera), "ok", f"{name}; open it as csi://NUMBER")
        else:
            yield Finding(str(camera), "ok", name)


def _source(text: str) -> Finding:
    try:
        with closing(open_source(text)) as source:
            first = next(iter(source))
    except PestwatchError as error:
        return Finding(redact(text), "problem", str(error))
    if isinstance(first, Gap):
        remedy = f"; {camera_remedy(first.source)}" * first.live
        return Finding(redact(text), "problem", first.reason + remedy)
    return Finding(redact(text), "ok", "pictures of {} x {}".format(*first.size))
