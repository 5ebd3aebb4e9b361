"""One model on one engine, measured in a process of its own so that its start-up and memory are its own."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..edge.capture.frame import Frame, Picture
from ..edge.core.arrays import Image
from ..edge.core.errors import PestwatchError
from ..edge.detect.detector import Detector
from ..edge.engines import HostEngine
from ..edge.model.decode import decode
from ..edge.model.description import is_checkpoint
from ..edge.model.layout import inputs
from . import workloads
from .sensors import Sensors, peak_megabytes
from .workloads import frames_to_settle, pace

EAGER = "eager"
"""In place of an engine's name: the plain PyTorch network, FP32, as the papers time theirs."""

_WARM_UP_SHARE = 0.2


@dataclass(frozen=True)
class Trial:
    model: str
    engine: str
    frame: str
    """A .npy file of BGR bytes."""
    seconds: float
    settings: dict[str, Any]
    """`Detector`'s."""
    clip: str | None = None
    """An H.264 file, with which the whole jobs are timed too."""
    cameras: int = 1

    def run(self) -> dict[str, Any]:
        """The measurements. PestwatchError if this engine does not run here."""
        request = json.dumps({"trial": asdict(self), "started": time.time()})
        done = subprocess.run([sys.executable, "-m", __name__], input=request, capture_output=True, text=True)
        if done.returncode:
            raise PestwatchError((done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1])
        measured: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        return measured


def _measure(trial: Trial, started: float) -> dict[str, Any]:
    image, sensors = np.load(trial.frame), Sensors()
    size = image.shape[1], image.shape[0]
    with _open(trial) as detector:
        framing = detector.framing
        if framing.adapts:  # a camera holds its scale, whereas each photo searches for one
            detector.framing = replace(framing, scale=framing.video_scales(size).usual)
        boxes = len(detector(image))
        startup_seconds = time.time() - started
        # A call returns with its boxes in host memory, so a GPU has finished by then.
        pace(workloads.photo(detector, image), _WARM_UP_SHARE * trial.seconds, frames_to_settle(detector))
        latencies = _latencies_ms(lambda: detector(image), trial.seconds)
        stages = _stages_ms(detector, image, _WARM_UP_SHARE * trial.seconds)
        _frames_a_second(detector, image, _WARM_UP_SHARE * trial.seconds, frames_to_settle(detector, 4))
        with sensors:
            fps = _frames_a_second(detector, image, trial.seconds)
        host_megabytes, shape = peak_megabytes(), detector.framing.layout(size).shape
        detector.framing = framing
        jobs = _whole_jobs(detector, image, Path(trial.clip), trial) if trial.clip else None
    percentiles = np.percentile(latencies, (50, 95, 99, 100)).tolist()
    return {
        "engine": EAGER if trial.engine == EAGER else detector.engine.name,
        "input": shape,
        "boxes": boxes,
        "fps": fps,
        "frames_timed": len(latencies),
        "latency_ms": dict(zip(("p50", "p95", "p99", "max"), percentiles, strict=True)),
        "mean_latency_ms": float(np.mean(latencies)),
        "stages_ms": stages,
        "whole_jobs": jobs,
        "host_megabytes": host_megabytes,
        "gpu_megabytes": sensors.gpu_megabytes,
        "model_megabytes": Path(trial.model).stat().st_size / 1e6,
        "startup_seconds": startup_seconds,
        "watts": sensors.watts,
        "joules_a_frame": sensors.watts and sensors.watts / fps,
    }


def _whole_jobs(detector: Detector, image: Image, clip: Path, trial: Trial) -> dict[str, Any]:
    """Decoding included. The photo has four times the frame's pixels."""
    seconds, settling = trial.seconds / 2, frames_to_settle(detector)
    video = pace(workloads.video(detector, clip), seconds, settling)
    cameras = pace(workloads.cameras(detector, clip, trial.cameras), seconds, settling * trial.cameras)
    tiled, size = workloads.tiled(detector), (2 * image.shape[1], 2 * image.shape[0])
    photo = pace(workloads.photo(tiled, workloads.as_jpeg(workloads.mosaic(image, size))), seconds, settling)
    return {
        "video_fps": video.per_second,
        "cameras": trial.cameras,
        "cameras_fps": cameras.per_second,
        "camera_cpu_ms": cameras.cpu_ms,
        "photo_tiles": len(tiled.framing.layout(size).origins),
        "photo_ms": 1000 / photo.per_second,
    }


def _open(trial: Trial) -> Detector:
    if not is_checkpoint(Path(trial.model)):
        return Detector(trial.model, trial.engine, **trial.settings)
    from ..models.torch_engine import open_detector
    from .subjects import eager_detector

    if trial.engine == EAGER:
        return eager_detector(Path(trial.model), **trial.settings)
    return open_detector(trial.model, trial.engine, **trial.settings)


def _latencies_ms(work: Callable[[], object], seconds: float) -> list[float]:
    """Every call's time, the slow ones too."""
    marks = [time.perf_counter()]
    while len(marks) < 4 or marks[-1] - marks[0] < seconds:
        work()
        marks.append(time.perf_counter())
    return [1000 * float(step) for step in np.diff(marks)]


def _frames_a_second(detector: Detector, image: Image, seconds: float, fewest: int = 0) -> float:
    """With several frames in flight, as for a file."""

    def frames() -> Iterator[Frame]:
        number = 0
        while number < max(fewest, 4) or time.perf_counter() - start < seconds:
            yield Frame("bench", number, 0.0, Picture.of(image))
            number += 1

    start = time.perf_counter()
    return sum(1 for _ in detector.stream(frames())) / (time.perf_counter() - start)


def _stages_ms(detector: Detector, image: Image, seconds: float) -> dict[str, float]:
    """Medians. A GPU engine's stages run as one graph, so they are one figure."""
    engine, layout = detector.engine, detector.framing.layout((image.shape[1], image.shape[0]))
    stages: dict[str, Callable[[], object]] = {
        "device": lambda: engine.detect(image, layout, detector.selection)
    }
    if isinstance(engine, HostEngine):
        tiles = inputs(image, layout)
        outputs = [engine.infer(tile, False) for tile in tiles]
        stages = {
            "letterbox": lambda: inputs(image, layout),
            "network": lambda: [engine.infer(tile, False) for tile in tiles],
            "nms": lambda: [
                decode(each, detector.model.output_layout, detector.selection) for each in outputs
            ],
        }
    return {
        name: float(np.median(_latencies_ms(work, seconds / len(stages)))) for name, work in stages.items()
    }


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    try:
        print(json.dumps(_measure(Trial(**asked["trial"]), asked["started"])))
    except PestwatchError as error:
        sys.exit(str(error))
