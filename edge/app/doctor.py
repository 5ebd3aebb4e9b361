"""What works on this machine, and the remedy for what does not."""

import os
import shutil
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
from ..core.errors import PestwatchError
from ..core.files import cache_folder
from ..core.install import install_command
from ..core.machine import describe_machine, has_nvidia_gpu, is_jetson, read_if_there
from ..detect.detector import Detector
from ..engines import ENGINES, GPU_ENGINES
from ..engines.gpu.attempts import forget_failures
from ..engines.lineup import describe
from ..engines.loading import load_model
from ..engines.remedies import NotInstalledError
from ..model.description import Model, is_engine_file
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
class Check:
    subject: str
    state: Literal["ok", "absent", "problem"]
    """`absent` is something that this machine can do without."""
    text: str
    is_private: bool = False
    """It may name a user's camera or file."""

    def to_dict(self) -> dict[str, str]:
        return {"subject": self.subject, "state": self.state, "text": self.text}


def examine(sources: Sequence[str] = (), model: Path | None = None) -> Iterator[Check]:
    machine = describe_machine()
    yield from (Check(subject, "ok", text) for subject, text in machine.items())
    yield from _set_up(machine)
    if is_jetson():
        yield from jetson_checks(machine)
    yield from _engines(load_model(model), has_gpu="gpu" in machine or has_nvidia_gpu())
    yield from camera_checks()
    yield from map(_source, sources)


def _set_up(machine: Mapping[str, str]) -> Iterator[Check]:
    if {"onnxruntime", "onnxruntime-gpu"} <= machine.keys():
        remedy = f"pip uninstall onnxruntime onnxruntime-gpu && {install_command('cuda')}"
        yield Check("onnxruntime", "problem", f"its CPU and GPU packages overwrite each other; run: {remedy}")
    if time.time() < EARLIEST_LIVE_TIME:
        yield Check("clock", "problem", "it is years behind; switch NTP on, or fit a clock battery")
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
        yield Check("cache", "ok", str(cache_folder()))
    except OSError as error:
        yield Check("cache", "problem", f"{cache_folder()}: {error.strerror}; set PESTWATCH_CACHE elsewhere")


def jetson_checks(machine: Mapping[str, str]) -> Iterator[Check]:
    from ..capture.gstreamer import has_element

    release = machine.get("jetson linux")
    if release and tuple(map(int, release.split("."))) < _OLDEST_JETSON_LINUX:
        yield Check("jetpack", "problem", "it is older than 6.1, whose TensorRT is needed; upgrade it")
    if "MAXN" not in machine.get("power mode", "MAXN"):
        yield Check("full power", "absent", "for the most speed, choose MAXN with: sudo nvpmodel -m NUMBER")
    if not shutil.which("lsmod", path=f"{os.environ.get('PATH')}:/usr/sbin"):
        yield Check("lsmod", "problem", "NVIDIA's decoder does not start without it; run: apt install kmod")
    for element, packages in _GSTREAMER_PACKAGES.items():
        if not has_element(element):
            remedy = f"run: apt install {packages} (a container needs --runtime nvidia)"
            yield Check("gstreamer", "problem", f"it lacks {element}; {remedy}")


def _engines(model: Model, has_gpu: bool) -> Iterator[Check]:
    """Each engine really runs, since most faults of a GPU's libraries show only then."""
    forget_failures()
    card, working, failures, absent = scattered_card((1280, 960), 12), [], {}, set()
    for name in ["tensorrt"] if is_engine_file(model.path) else ENGINES:
        try:
            with Detector(model, name) as detector:
                boxes = len(detector(card))
            working.append(name)
            yield Check(f"engine {name}", "ok", f"{boxes} boxes on a drawn card with 12 insects")
        except Exception as error:  # a broken library may raise anything
            remedy = "" if isinstance(error, PestwatchError) else "; reinstall its package"
            failures[name] = describe(error) + remedy
            if isinstance(error, NotInstalledError):
                absent.add(name)
    gpu_is_idle = has_gpu and not set(working) & set(GPU_ENGINES)
    for name, reason in failures.items():
        matters = not working or (name in GPU_ENGINES and (gpu_is_idle or name not in absent))
        yield Check(f"engine {name}", "problem" if matters else "absent", reason)


def camera_checks(devices: Path = Path("/dev")) -> Iterator[Check]:
    cameras = sorted(devices.glob("video[0-9]*"))
    if not cameras:
        yield Check("cameras", "absent", "no /dev/video*; to try any other, run: pestwatch doctor SOURCE")
    for camera in cameras:
        name = read_if_there(f"/sys/class/video4linux/{camera.name}/name").strip() or "a camera"
        if not os.access(camera, os.R_OK | os.W_OK):
            yield Check(str(camera), "problem", f"{name}: not permitted; run: sudo usermod -aG video $USER")
        elif name.startswith("vi-output"):  # raw Bayer data, which only the Jetson's own processor develops
            yield Check(str(camera), "ok", f"{name}; open it as csi://NUMBER")
        else:
            yield Check(str(camera), "ok", name)


def _source(text: str) -> Check:
    try:
        with closing(open_source(text)) as source:
            first = next(iter(source))
    except PestwatchError as error:
        return Check(redact(text), "problem", str(error), is_private=True)
    if isinstance(first, Gap):
        remedy = f"; {camera_remedy(first.source)}" * first.live
        return Check(redact(text), "problem", first.reason + remedy, is_private=True)
    return Check(redact(text), "ok", "pictures of {} x {}".format(*first.size), is_private=True)
