"""On a GPU: 1080p frames in host memory to boxes in host memory, batch 1, beside Ultralytics.

    python -m pestwatch.benchmarks.gpu [CHECKPOINT.pt [PHOTO]]

The papers' networks run untrained. An Ultralytics checkpoint adds its own rows, and the peer's.
"""

import argparse
import json
import logging
import tempfile
from collections.abc import Iterator, Sequence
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
from ..edge.core.machine import describe_machine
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
from . import peer_calls
from .race import Contender, f1, race
from .subjects import resized, untrained

_FULL_HD = (1920, 1080)
_INSECTS = 50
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


def _print_race(name: str, checkpoint: Checkpoint, images: Sequence[Image], peer: Contender | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for engine in gpu_engines(checkpoint, Path(folder)):
            finishes = race(contenders(engine, images) | ({"Ultralytics FP16": peer} if peer else {}), 3)
            ceiling, theirs = finishes["network alone"], finishes.get("Ultralytics FP16")
            for way, finish in finishes.items():
                cells = [
                    name,
                    "PyTorch" if finish is theirs else engine.name,
                    way,
                    "" if finish is ceiling else str(len(finish.boxes[0])),
                    f"{finish.per_second:.0f}",
                ]
                cells.append(f"{finish.per_second / ceiling.per_second:.0%}")
                if theirs and finish is not ceiling:
                    cells += [f"{finish.per_second / theirs.per_second:.1f}x"]
                    cells += [f"{f1(finish.boxes, theirs.boxes):.3f}"]
                print(f"| {' | '.join(cells)} |", flush=True)
            engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkpoint", type=Path, nargs="?", help="an Ultralytics .pt file")
    parser.add_argument("photo", type=Path, nargs="?", help="the scene; by default a simulated card")
    parser.add_argument("--frames", type=int, default=300)
    given = parser.parse_args()
    open_device()
    image = (
        cv2.resize(read_photo(given.photo), _FULL_HD) if given.photo else scattered_card(_FULL_HD, _INSECTS)
    )
    # Several arrays, since one would stay in the processor's cache.
    images = [image.copy() for _ in range(10)] * max(given.frames // 10, 1)
    print(json.dumps(describe_machine()))
    print(
        "| model | engine | | boxes | FPS | of the network alone | of the peer | F1 to the peer |\n"
        + "|---" * 8
        + "|"
    )
    if given.checkpoint:
        peer = peer_calls.ultralytics_on_gpu(given.checkpoint, images) if find_spec("ultralytics") else None
        _print_race(given.checkpoint.name, resized(given.checkpoint, 640), images, peer)
    for architecture in ("cantaloupe", "kma", "wsd", "scout"):
        _print_race(architecture, untrained(architecture, image, _INSECTS, 640), images, None)


if __name__ == "__main__":
    main()
