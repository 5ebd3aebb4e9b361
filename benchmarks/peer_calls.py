"""The peers, called as their own docs call them. They are never imported by the product."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

from ..edge.core.arrays import Boxes, Image
from ..edge.core.machine import usable_cores
from ..edge.engines.telemetry import import_onnxruntime, import_openvino
from .race import Contender

_MAX_BOXES = 10_000  # Ultralytics stops at 300 by default, which would flatter its speed and spoil its counts


def import_ultralytics() -> Any:
    """With its usage reports and self-installing off, and with every core."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
    for import_quietly in (import_onnxruntime, import_openvino):
        with suppress(ImportError):
            import_quietly()
    import ultralytics

    return ultralytics


def ultralytics_export(checkpoint: Path, folder: Path, name: str, **settings: Any) -> Path:
    """Ultralytics' own export, made once and kept in the folder."""
    own = folder / name
    if not (done := sorted([*own.glob("*_model"), *own.glob("*.onnx")])):
        own.mkdir(parents=True, exist_ok=True)
        os.environ.update(CI="true", NNCF_CI="1")  # which keep OpenVINO's converter and NNCF from reporting
        import_openvino().convert_model = import_module("openvino.tools.ovc").convert_model
        copy = shutil.copyfile(checkpoint, own / checkpoint.name)
        done = [Path(import_ultralytics().YOLO(copy).export(**settings))]
    return done[0]


def ultralytics_model(file: Path | str) -> Any:
    return import_ultralytics().YOLO(str(file), task="detect")


@contextmanager
def openvino_in_fp32() -> Iterator[None]:
    """Left alone, a peer's "FP32" OpenVINO model computes in bfloat16 on CPUs that have it."""
    core = import_openvino().Core
    compile_model = core.compile_model

    def compile_exactly(self: Any, model: Any, device_name: str, config: dict[str, Any]) -> Any:
        return compile_model(self, model, "CPU", config | {"INFERENCE_PRECISION_HINT": "f32"})

    with patch.object(core, "compile_model", compile_exactly):
        yield


def ultralytics_boxes(model: Any, source: Path, size: int | tuple[int, int]) -> Iterator[Boxes]:
    for result in model.predict(source, stream=True, imgsz=size, max_det=_MAX_BOXES, verbose=False):
        yield result.boxes.xyxy.cpu().numpy()


def ultralytics_in_batches(checkpoint: Path, images: Sequence[Image], size: int, batch: int) -> Contender:
    """On the GPU, in FP16, where PyTorch has one."""
    import torch

    model = ultralytics_model(checkpoint)
    settings: dict[str, Any] = {"imgsz": size, "max_det": _MAX_BOXES, "verbose": False}
    settings |= {"device": 0, "quantize": 16} if torch.cuda.is_available() else {}
    return lambda: (
        result.boxes.xyxy.cpu().numpy()
        for start in range(0, len(images), batch)
        for result in model.predict(list(images[start : start + batch]), **settings)
    )


def sahi_model(file: Path | str) -> Any:
    import_ultralytics()
    from sahi import AutoDetectionModel

    return AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=str(file), confidence_threshold=0.25, device="cpu", image_size=640
    )


def sahi_boxes(model: Any, photo: Path, scale: float, whole_photo_too: bool = True) -> Boxes:
    """With 640-pixel tiles. By default SAHI adds a pass over the whole photo."""
    from sahi.predict import get_sliced_prediction

    image = cv2.resize(np.asarray(cv2.imread(str(photo))), None, fx=scale, fy=scale)
    result = get_sliced_prediction(
        cv2.cvtColor(image, cv2.COLOR_BGR2RGB),
        model,
        slice_height=640,
        slice_width=640,
        perform_standard_pred=whole_photo_too,
        verbose=0,
    )
    boxes = [found.bbox.to_xyxy() for found in result.object_prediction_list]
    return np.divide(boxes, scale).reshape(-1, 4)  # type: ignore[no-any-return,unused-ignore]
