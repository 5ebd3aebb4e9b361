"""A model file, and what an engine must know to feed it and read it."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.arrays import Size
from ..core.errors import PestwatchError
from .decode import OutputLayout
from .manifest import MANIFEST_KEY, Manifest
from .onnx_header import read_onnx_header

BUNDLED_MODEL = Path(__file__).with_name("sticky-cards.onnx")

Shape = Sequence[int | None]
"""A tensor's dimensions, with None for a symbolic one."""

_OTHER_TASKS = {
    "segment": "segmentation",
    "pose": "pose",
    "classify": "classification",
    "obb": "oriented-box",
}


@dataclass(frozen=True)
class Model:
    path: Path
    manifest: Manifest
    input_type: str = "float32"
    """uint8 means BGR bytes, NHWC. float32 or float16 means RGB in 0-1, NCHW."""
    fixed_shape: Size | None = None
    fixed_batch: int | None = None
    output_layout: OutputLayout = OutputLayout.CHANNELS

    @property
    def takes_bytes(self) -> bool:
        return self.input_type == "uint8"

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()


def is_checkpoint(path: Path) -> bool:
    return path.suffix.lower() in (".pt", ".safetensors")


def is_engine_file(path: Path) -> bool:
    return path.suffix.lower() == ".engine"


def describe_onnx_file(path: Path) -> Model:
    header = read_onnx_header(path)
    if not header.inputs or not header.outputs:
        raise PestwatchError(f"{path} is not an ONNX model, or is cut short; copy or export it again")
    if len(header.inputs) > 1:
        raise PestwatchError(
            f"{path} takes {len(header.inputs)} inputs; use a YOLO detector, which takes one image"
        )
    (feed,) = header.inputs
    if feed.element_type is None:
        raise PestwatchError(f"{path} takes neither bytes nor floats; use a YOLO detector")
    return describe_model(
        path, header.metadata, feed.element_type, feed.shape, [o.shape for o in header.outputs]
    )


def describe_model(
    path: Path, metadata: Mapping[str, str], input_type: str, input_shape: Shape, outputs: Sequence[Shape]
) -> Model:
    """Work out a model's kind from its metadata (ours or Ultralytics') and its tensors' shapes."""
    task = metadata.get("task", "detect")
    if len(outputs[0]) == 2:
        task = "classify"
    elif len(outputs) == 2 and len(outputs[1]) == 4:  # the second holds mask prototypes
        task = "segment"
    if task != "detect":
        raise PestwatchError(f"{path} is a {_OTHER_TASKS.get(task, task)} model; use a detection model")

    takes_bytes = input_type == "uint8"
    if len(input_shape) != 4 or input_shape[3 if takes_bytes else 1] != 3 or len(outputs[0]) != 3:
        raise PestwatchError(
            f"{path} maps {list(input_shape)} to {list(outputs[0])}; use a YOLO detector for colour images"
        )
    height, width = input_shape[1:3] if takes_bytes else input_shape[2:]
    fixed_shape = (width, height) if width and height else None

    if MANIFEST_KEY in metadata:
        manifest = Manifest.from_json(metadata[MANIFEST_KEY], str(path))
        layout, _ = _read_output(path, outputs[0], len(manifest.classes), fixed_shape)
    else:
        names = _literal(metadata, "names", {})
        names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
        layout, class_count = _read_output(path, outputs[0], len(names), fixed_shape)
        manifest = Manifest(
            classes=tuple(map(str, names)) or tuple(f"class{index}" for index in range(class_count)),
            size=max(fixed_shape or _literal(metadata, "imgsz", [640])),
            stride=int(_literal(metadata, "stride", 32)),
            precision="fp16" if input_type == "float16" else "fp32",
            origin=metadata.get("description", ""),
            licence=metadata.get("license", ""),
        )
    return Model(path, manifest, input_type, fixed_shape, input_shape[0], layout)


def _read_output(path: Path, shape: Shape, named: int, fixed_shape: Size | None) -> tuple[OutputLayout, int]:
    """The output's layout and its number of classes. `named` is 0 where the file names none."""
    _, rows, columns = shape
    # A one-class YOLOv5 has six columns too, but three rows for every cell of its three or four levels.
    cells = (
        [fixed_shape[0] * fixed_shape[1] // stride**2 for stride in (8, 16, 32, 64)] if fixed_shape else []
    )
    is_v5 = named < 2 and rows in (3 * sum(cells[:3]), 3 * sum(cells))
    if columns == 6 and rows is not None and not is_v5:
        layout, count = OutputLayout.FINAL, named
    elif rows is not None and (rows == named + 4 or columns is None or rows < columns) and rows > 4:
        layout, count = OutputLayout.CHANNELS, rows - 4
    elif columns is not None:
        layout, count = OutputLayout.OBJECTNESS, columns - 5
    else:
        layout, count = OutputLayout.CHANNELS, named
    if count < 1 or named not in (0, count):
        raise PestwatchError(
            f"{path} names {named} classes, which does not fit a detector with output {list(shape)}; "
            "export a detection model with its class names"
        )
    return layout, count


def _literal(metadata: Mapping[str, str], key: str, default: Any) -> Any:
    """Ultralytics writes its metadata as Python literals."""
    try:
        return ast.literal_eval(metadata[key])
    except (KeyError, SyntaxError, ValueError):
        return default
