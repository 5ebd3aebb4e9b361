"""Whole jobs, as users run them: a video, many cameras, a large photo, and a folder of mixed photos."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..edge.capture.frame import Frame, Gap
from ..edge.capture.live import TIMEOUT_SECONDS
from ..edge.core.arrays import Image, Size
from ..edge.core.errors import PestwatchError
from ..edge.detect.detector import Detector, Result
from ..edge.engines import HostEngine
from ..edge.engines.gpu.shapes import RUNS_TO_SETTLE

Workload = Callable[[], int]
"""Does the job once, and says how many frames that was."""

TILE, PEER_BATCH = 640, 16
_CLIP_FRAMES = 30


class Pace(NamedTuple):
    per_second: float
    cpu_ms: float
    """Of all the process's threads, for each frame."""


def pace(workload: Workload, seconds: float, warm_up_frames: int = 0) -> Pace:
    """After one run that is not timed, or as many as make up `warm_up_frames`."""
    warmed = workload()
    while warmed < warm_up_frames:
        warmed += workload()
    frames, started, cpu_started = 0, time.perf_counter(), time.process_time()
    while not frames or time.perf_counter() - started < seconds:
        frames += workload()
    return Pace(frames / (time.perf_counter() - started), 1000 * (time.process_time() - cpu_started) / frames)


def frames_to_settle(detector: Detector, callers: int = 1) -> int:
    """A GPU engine plans a shape, and each size of batch, only once it has often been wanted."""
    return 0 if isinstance(detector.engine, HostEngine) else 2 * RUNS_TO_SETTLE * callers


def write_clip(scene: Image, path: Path) -> Path:
    """A second of bare H.264, as a camera sends it, in which the whole scene drifts."""
    from .scenes import write_h264

    even = scene[: len(scene) // 2 * 2, : scene.shape[1] // 2 * 2]
    return write_h264(path, (np.roll(even, 4 * number, axis=1) for number in range(_CLIP_FRAMES)))


def video(detector: Detector, clip: Path) -> Workload:
    return lambda: _count(detector.stream(clip))


def cameras(detector: Detector, clip: Path, count: int, moving_only: bool = False) -> Workload:
    """Each has a thread, and decodes the clip as it would a network stream, with no wait between frames."""
    import av

    from ..edge.capture.network import camera_pictures

    def watch() -> int:
        with av.open(str(clip)) as container:
            pictures = enumerate(camera_pictures(container, clip.name, TIMEOUT_SECONDS))
            frames = (Frame(clip.name, n, n / _CLIP_FRAMES, picture, live=True) for n, picture in pictures)
            return _count(detector.stream(frames, moving_only=moving_only))

    return side_by_side(watch, count)


def side_by_side(workload: Workload, threads: int) -> Workload:
    def run() -> int:
        with ThreadPoolExecutor(threads) as pool:
            return sum(future.result() for future in [pool.submit(workload) for _ in range(threads)])

    return run


def tiled(detector: Detector) -> Detector:
    """On the same engine, at full scale."""
    return Detector(
        detector.model, detector.engine, tile="auto" if detector.model.fixed_shape else TILE, scale=1
    )


def photo(detector: Detector, image: Image | bytes) -> Workload:
    def run() -> int:
        detector(image)
        return 1

    return run


def mosaic(scene: Image, size: Size) -> Image:
    """The scene, repeated, so that its insects keep their size."""
    repeats = -(-size[1] // scene.shape[0]), -(-size[0] // scene.shape[1]), 1
    return np.ascontiguousarray(np.tile(scene, repeats)[: size[1], : size[0]])


def as_jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image)[1].tobytes()


def _count(results: Iterator[Result | Gap]) -> int:
    count = 0
    for item in results:
        if isinstance(item, Gap):
            raise PestwatchError(item.reason)
        count += 1
    return count
