"""On a GPU: frames in host memory to boxes in host memory, and whole jobs, beside Ultralytics.

    python -m pestwatch.benchmarks.gpu [CHECKPOINT.pt [PHOTO]]

The papers' networks run untrained. An Ultralytics checkpoint adds its own rows, and the peer's.
"""

import argparse
import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import onnx

from ..edge.app.simulation import scattered_card
from ..edge.capture.frame import Frame, Gap, Picture
from ..edge.capture.photo import read_photo
from ..edge.core.arrays import Boxes, Image, Size
from ..edge.core.errors import PestwatchError
from ..edge.core.machine import describe_machine, usable_cores
from ..edge.detect.detector import Detector
from ..edge.engines import GPU_ENGINES, open_engine
from ..edge.engines.gpu.device import open_device
from ..edge.engines.gpu.pipeline import GpuEngine
from ..edge.engines.loading import load_model
from ..edge.model.description import Model
from ..export.convert import convert
from ..export.tracing import trace
from ..models.checkpoint import Checkpoint
from ..models.torch_engine import open_torch_engine
from . import peer_calls, workloads
from .race import Contender, f1, race
from .sensors import Sensors
from .subjects import resized, untrained
from .workloads import PEER_BATCH, frames_to_settle, pace

_FULL_HD = (1920, 1080)
_INSECTS = 50
_CAMERA_SIZE = 256
_SECONDS = 2.0
_PEER = "Ultralytics FP16"
_log = logging.getLogger(__name__)


def gpu_engines(checkpoint: Checkpoint, folder: Path) -> Iterator[GpuEngine]:
    """Each that works here, in FP16."""
    model = Model(folder / "model.onnx", checkpoint.manifest)
    if isinstance(engine := open_torch_engine(model, checkpoint.network), GpuEngine):
        yield engine
    onnx.save_model(convert(trace(checkpoint.network), model, "fp16"), model.path)
    for name in GPU_ENGINES:
        try:
            if isinstance(engine := open_engine(load_model(model.path), name), GpuEngine):
                yield engine
        except PestwatchError as error:
            _log.warning("Left out: %s", error)


def contenders(engine: GpuEngine, images: Sequence[Image]) -> dict[str, Contender]:
    detector = Detector(engine.model, engine, tile="off")
    frames = [Frame("frames", number, 0.0, Picture.of(image)) for number, image in enumerate(images)]

    def overlapped() -> Iterator[Boxes]:
        return (item.detections.xyxy for item in detector.stream(frames) if not isinstance(item, Gap))

    return {
        "network alone": _network_alone(engine, detector.framing.layout(frames[0].size).shape, len(images)),
        "a frame at a time": lambda: (detector(image).xyxy for image in images),
        "frames overlapped": overlapped,
    }


def _network_alone(engine: GpuEngine, shape: Size, runs: int) -> Contender:
    """The ceiling: no copy, no kernel of ours, and no wait between runs."""
    device = engine.device
    with device.activated():
        binding = engine.bind(shape, 1, device.new_stream(), is_settled=True)
        binding.enqueue()
        device.synchronize(binding.stream)
        launch = binding.capture(binding.enqueue) or binding.enqueue

    def run() -> list[Boxes]:
        with device.activated():
            for _ in range(runs):
                launch()
            device.synchronize(binding.stream)
        return [np.zeros((0, 4))] * runs

    return run


def mixed_photos(engine: GpuEngine, scene: Image, count: int = 60, longest: int = 4000) -> tuple[str, str]:
    """On an engine that has seen no shape yet."""
    sizes = np.random.default_rng(0).integers(longest // 6, (longest, longest * 3 // 4), (count, 2)).tolist()
    photos = [workloads.as_jpeg(workloads.mosaic(scene, size)) for size in sizes]
    detector, started = Detector(engine.model, engine, tile="auto"), time.perf_counter()
    with Sensors() as sensors:
        detector(photos)
    figure = f"{time.perf_counter() - started:.1f} s, and {sensors.gpu_megabytes or 0:.0f} MB more GPU memory"
    return f"{count} JPEG photos of mixed sizes, tiled", figure


def large_photo(engine: GpuEngine, scene: Image, size: Size = (5472, 3648)) -> tuple[str, str]:
    detector = workloads.tiled(Detector(engine.model, engine))
    rate = pace(
        workloads.photo(detector, workloads.mosaic(scene, size)), _SECONDS, frames_to_settle(detector)
    )
    tiles = len(detector.framing.layout(size).origins)
    return f"{size[0]}x{size[1]} pixels in {tiles} tiles", f"{1000 / rate.per_second:.0f} ms"


def camera_threads(engine: GpuEngine, images: Sequence[Image], threads: int) -> tuple[str, str]:
    detector = Detector(engine.model, engine, tile="off")
    workload = workloads.side_by_side(lambda: len([detector(image) for image in images]), threads)
    rate = pace(workload, _SECONDS, frames_to_settle(detector, threads))
    return f"{threads} threads of frames in memory", f"{rate.per_second:.0f} FPS in all"


def h264_cameras(engine: GpuEngine, clip: Path, count: int, moving_only: bool) -> tuple[str, str]:
    from ..edge.capture import nvdec

    detector = Detector(engine.model, engine, tile="off")
    rate = pace(
        workloads.cameras(detector, clip, count, moving_only), _SECONDS, frames_to_settle(detector, count)
    )
    decoder = "NVDEC" if nvdec.has_hardware_decoder() else "no NVDEC"
    work = f"{count} H.264 cameras on {usable_cores()} cores, {decoder}{', movers sought' * moving_only}"
    return work, f"{rate.per_second / count:.1f} FPS each, at {rate.cpu_ms:.2f} ms of CPU a frame"


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _print_head(*titles: str) -> None:
    print()
    _print_row(*titles)
    _print_row(*["---"] * len(titles))


def _print_race(
    name: str, checkpoint: Checkpoint, images: Sequence[Image], peers: dict[str, Contender]
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for engine in gpu_engines(checkpoint, Path(folder)):
            finishes = race(contenders(engine, images) | peers, 3)
            ceiling, theirs = finishes["network alone"], finishes.get(_PEER)
            for way, finish in finishes.items():
                cells = [
                    name,
                    "PyTorch" if way in peers else engine.name,
                    way,
                    "" if finish is ceiling else str(len(finish.boxes[0])),
                    f"{finish.per_second:.0f}",
                    f"{finish.per_second / ceiling.per_second:.0%}",
                ]
                if theirs and finish is not ceiling:
                    cells += [f"{finish.per_second / theirs.per_second:.1f}x"]
                    cells += [f"{f1(finish.boxes, theirs.boxes):.3f}"]
                _print_row(*cells)
            engine.close()


def _print_jobs(checkpoint: Checkpoint, *jobs: Callable[[GpuEngine], tuple[str, str]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for engine in gpu_engines(checkpoint, Path(folder)):
            for job in jobs:
                work, figure = job(engine)
                _print_row(
                    work, str(checkpoint.manifest.size), engine.name, figure, ", ".join(engine.fallbacks)
                )
            engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkpoint", type=Path, nargs="?", help="an Ultralytics .pt file")
    parser.add_argument("photo", type=Path, nargs="?", help="the scene; by default a simulated card")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--h264", type=int, metavar="CAMERAS", help="time only that many H.264 cameras")
    given = parser.parse_args()
    open_device()
    image = (
        cv2.resize(read_photo(given.photo), _FULL_HD) if given.photo else scattered_card(_FULL_HD, _INSECTS)
    )
    # Several arrays, since one would stay in the processor's cache.
    images = [image.copy() for _ in range(10)] * max(given.frames // 10, 1)

    def subject(size: int) -> Checkpoint:
        return (
            resized(given.checkpoint, size)
            if given.checkpoint
            else untrained("yolo11n", image, _INSECTS, size)
        )

    def peers(size: int) -> dict[str, Contender]:
        if not (given.checkpoint and find_spec("ultralytics")):
            return {}
        batches = {_PEER: 1, f"{_PEER}, batch {PEER_BATCH}": PEER_BATCH}
        return {
            name: peer_calls.ultralytics_in_batches(given.checkpoint, images, size, batch)
            for name, batch in batches.items()
        }

    print(json.dumps(describe_machine()))
    _print_head("work", "size", "engine", "result", "runs without")
    if given.h264:
        with tempfile.TemporaryDirectory() as folder:
            clip = workloads.write_clip(image, Path(folder) / "clip.h264")
            jobs = (partial(h264_cameras, clip=clip, count=given.h264, moving_only=m) for m in (False, True))
            _print_jobs(subject(640), *jobs)
        return
    # First, while cuDNN has planned nothing.
    _print_jobs(subject(640), partial(mixed_photos, scene=image), partial(large_photo, scene=image))
    _print_jobs(subject(_CAMERA_SIZE), *(partial(camera_threads, images=images, threads=n) for n in (4, 16)))
    for name, finish in race(peers(_CAMERA_SIZE), 3).items():
        _print_row(name, str(_CAMERA_SIZE), "PyTorch", f"{finish.per_second:.0f} FPS", "")

    _print_head(
        "model", "engine", "", "boxes", "FPS", "of the network alone", "of the peer", "F1 to the peer"
    )
    if given.checkpoint:
        _print_race(given.checkpoint.name, subject(640), images, peers(640))
    for architecture in ("cantaloupe", "kma", "wsd", "scout"):
        _print_race(architecture, untrained(architecture, image, _INSECTS, 640), images, {})


if __name__ == "__main__":
    main()
