"""pestwatch beside Ultralytics and SAHI on the CPU, with accuracy beside every speed.

    python -m pestwatch.benchmarks.peers CHECKPOINT.pt DATA.yaml

The data set's validation photos must be of 5 megapixels or so: the videos are cut from one of them.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..edge.capture.frame import Gap
from ..edge.capture.photo import read_photo
from ..edge.capture.sources import FileSource
from ..edge.core.arrays import Boxes
from ..edge.core.boxes import area
from ..edge.core.errors import PestwatchError
from ..edge.core.machine import describe_machine
from ..edge.detect.detector import Detector
from ..export.convert import Precision
from ..export.exporter import export_model
from ..models.data.dataset import load_dataset
from . import peer_calls, scenes
from .race import Contender, Finish, f1, race, race_commands

_FRAMES = 180
_CARD_SCALE = 0.5
_WIDE = (384, 640)  # height and width, as Ultralytics takes them
_ULTRALYTICS_ONE_PHOTO = (
    "import sys, ultralytics; ultralytics.YOLO(sys.argv[1], 'detect').predict(sys.argv[2])"
)


class Contest:
    def __init__(self, checkpoint: Path, data: Path, folder: Path, rounds: int) -> None:
        self._checkpoint, self._data, self._folder, self._rounds = checkpoint, data, folder, rounds
        self._photos = load_dataset(data).photos("val")
        self._scene = sorted(self._photos, key=lambda photo: len(photo.xyxy))[(len(self._photos) - 1) // 2]

    def moving(self) -> None:
        """1080p H.264 from a moving camera."""
        video = self._moving_video(_FRAMES)
        contenders = {
            "Ultralytics, PyTorch": _ultralytics(self._checkpoint, video),
            "Ultralytics, ONNX": _ultralytics(self._their_onnx, video),
            "Ultralytics, OpenVINO FP32": _ultralytics(self._their_openvino("fp32"), video),
            "Ultralytics, OpenVINO INT8": _ultralytics(self._their_openvino("int8"), video),
            "Ultralytics, OpenVINO FP32, 640x384": _ultralytics(
                self._their_openvino("fp32", _WIDE), video, _WIDE
            ),
            "Ultralytics, OpenVINO INT8, 640x384": _ultralytics(
                self._their_openvino("int8", _WIDE), video, _WIDE
            ),
            "pestwatch, their ONNX file": _ours(Detector(self._their_onnx), [video]),
            "pestwatch, FP32": _ours(Detector(self._our_export("fp32")), [video]),
            "pestwatch, INT8": _ours(Detector(self._our_export("int8")), [video]),
            "pestwatch, bundled, --tile off": _ours(Detector(tile="off"), [video]),
            "pestwatch, bundled": _ours(Detector(), [video]),
        }
        truth = [self._boxes_in_view(number) for number in range(_FRAMES)]
        _print("frames a second", race(contenders, self._rounds), "F1", lambda _, boxes: f1(boxes, truth))

    def still(self) -> None:
        """1080p H.264 from a fixed camera, with sensor noise and an insect that walks a third of the time."""
        walker = self._scene.xyxy[np.argsort(area(self._scene.xyxy))[len(self._scene.xyxy) // 2]]
        frames = scenes.fixed_camera(read_photo(self._scene.path), walker, 2 * _FRAMES)
        video = scenes.write_h264(self._folder / "fixed.mp4", frames)
        detectors = {
            "pestwatch, FP32": Detector(self._our_export("fp32")),
            "pestwatch, bundled, --tile off": Detector(tile="off"),
            "pestwatch, bundled": Detector(),
        }
        openvino = self._their_openvino("fp32")
        contenders = {
            "Ultralytics, OpenVINO FP32": _ultralytics(openvino, video),
            "Ultralytics, OpenVINO held to FP32": _held_to_fp32(_ultralytics(openvino, video)),
            **{name: _ours(detector, [video], skip_still=True) for name, detector in detectors.items()},
        }
        every_frame = {name: list(_ours(detector, [video])()) for name, detector in detectors.items()}
        _print(
            "frames a second",
            race(contenders, self._rounds),
            "as on every frame",
            lambda name, boxes: f1(boxes, every_frame.get(name, boxes)),
        )

    def cards(self) -> None:
        """5-megapixel cards, tiled at half size."""
        photos = [photo.path for photo in self._photos] * 3

        def sahi(whole_photo_too: bool) -> Contender:
            model = peer_calls.sahi_model(self._their_openvino("fp32"))
            return lambda: (
                peer_calls.sahi_boxes(model, photo, _CARD_SCALE, whole_photo_too) for photo in photos
            )

        contenders = {
            "SAHI, OpenVINO FP32": sahi(True),
            "SAHI, OpenVINO FP32, no whole-photo pass": sahi(False),
            "SAHI, OpenVINO held to FP32": _held_to_fp32(sahi(True)),
            "pestwatch, their ONNX file": _ours(Detector(self._their_onnx, scale=_CARD_SCALE), photos),
            "pestwatch, FP32": _ours(Detector(self._our_export("fp32"), scale=_CARD_SCALE), photos),
            "pestwatch, INT8": _ours(Detector(self._our_export("int8"), scale=_CARD_SCALE), photos),
            "pestwatch, bundled": _ours(Detector(), photos),
        }
        truth = [photo.xyxy for photo in self._photos] * 3
        _print("photos a second", race(contenders, self._rounds), "F1", lambda _, boxes: f1(boxes, truth))

    def commands(self) -> None:
        """Whole commands, from a cold start."""
        detect, photo = [sys.executable, "-m", "pestwatch.cli", "detect"], self._scene.path
        theirs, video = ["--model", self._their_onnx], self._moving_video(60)
        commands: dict[str, list[Any]] = {
            "one photo: Ultralytics, ONNX": [
                sys.executable,
                "-c",
                _ULTRALYTICS_ONE_PHOTO,
                self._their_onnx,
                photo,
            ],
            "one photo: pestwatch, their ONNX file": [*detect, photo, *theirs],
            "one photo: pestwatch, FP32": [*detect, photo, "--model", self._our_export("fp32")],
            "one photo: pestwatch, bundled": [*detect, photo],
            "60 frames: pestwatch, their ONNX file": [*detect, video, *theirs],
            "600 frames: pestwatch, their ONNX file": [*detect, self._moving_video(600), *theirs],
            "cards: pestwatch, their ONNX file": [*detect, photo.parent, *theirs, "--scale", _CARD_SCALE],
        }
        peer_calls.import_ultralytics()  # for the settings that it leaves in the environment
        print("| | seconds | peak MB |\n|---|---|---|")
        for name, (seconds, _, megabytes) in race_commands(commands, self._rounds).items():
            print(f"| {name} | {seconds:.2f} | {megabytes:.0f} |")

    def _moving_video(self, frames: int) -> Path:
        images = scenes.moving_camera(read_photo(self._scene.path), frames)
        return scenes.write_h264(self._folder / f"moving-{frames}.mp4", images)

    def _boxes_in_view(self, number: int) -> Boxes:
        boxes = self._scene.xyxy - np.tile(
            scenes.sweep_origin((self._scene.width, self._scene.height), number), 2
        )
        seen: Boxes = boxes.clip(0, scenes.FULL_HD * 2)
        return seen[area(seen) > area(boxes) / 2]

    @cached_property
    def _their_onnx(self) -> Path:
        return peer_calls.ultralytics_export(self._checkpoint, self._folder, "onnx", format="onnx", imgsz=640)

    def _their_openvino(self, precision: str, size: int | tuple[int, int] = 640) -> Path:
        # On a copy of the data, since Ultralytics writes its caches there.
        copy = self._folder / "data"
        if not copy.exists():
            shutil.copytree(self._data.parent, copy, copy_function=shutil.copyfile)
        calibration = {"int8": True, "data": copy / self._data.name} if precision == "int8" else {}
        name = f"openvino-{precision}-{np.min(size)}"
        return peer_calls.ultralytics_export(
            self._checkpoint, self._folder, name, format="openvino", imgsz=size, **calibration
        )

    def _our_export(self, precision: Precision) -> Path:
        path = self._folder / f"pestwatch-{precision}.onnx"
        if not path.exists():
            export_model(self._checkpoint, path, precision, data=self._data, size=640)
        return path


def _ours(detector: Detector, files: list[Path], skip_still: bool = False) -> Contender:
    def run() -> Iterator[Boxes]:
        for result in detector.stream(FileSource("", files), skip_still):
            if isinstance(result, Gap):
                raise PestwatchError(result.reason)
            yield result.detections.xyxy

    return run


def _ultralytics(file: Path, video: Path, size: int | tuple[int, int] = 640) -> Contender:
    return partial(peer_calls.ultralytics_boxes, peer_calls.ultralytics_model(file), video, size)


def _held_to_fp32(contender: Contender) -> Contender:
    def run() -> Iterator[Boxes]:
        with peer_calls.openvino_in_fp32():
            yield from contender()

    return run


def _print(
    unit: str, finishes: dict[str, Finish], measure: str, score: Callable[[str, list[Boxes]], float]
) -> None:
    print(f"| | {unit} | {measure} |\n|---|---|---|")
    for name, finish in finishes.items():
        print(f"| {name} | {finish.per_second:.1f} | {score(name, finish.boxes):.3f} |", flush=True)


def main() -> None:
    jobs = ("moving", "still", "cards", "commands")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkpoint", type=Path, help="an Ultralytics .pt file")
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--folder", type=Path, default=Path("runs/peers"), help="keeps the videos and exports"
    )
    given = parser.parse_args()
    print(json.dumps(describe_machine()))
    contest = Contest(given.checkpoint, given.data.absolute(), given.folder.absolute(), given.rounds)
    for job in given.jobs:
        print(f"\n{getattr(contest, job).__doc__}\n")
        getattr(contest, job)()


if __name__ == "__main__":
    main()
