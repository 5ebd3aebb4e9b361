"""A model file, and what an engine must know to feed it and read it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..core.arrays import Size
from ..core.errors import PestwatchError
from .decode import OutputLayout
from .manifest import MANIFEST_KEY, Manifest
from .onnx_header import read_onnx_header
from .recognition import Shape, literal, recognise

BUNDLED_MODEL = Path(__file__).with_name("sticky-cards.onnx")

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

    @property
    def stretches(self) -> bool:
        """Whether a whole frame is stretched to the input, and not padded."""
        return self.output_layout.in_shares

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
    outputs = [output.shape for output in header.outputs]
    return describe_model(path, header.metadata, feed.element_type, feed.shape, outputs, header.precision)


def describe_model(
    path: Path,
    metadata: Mapping[str, str],
    input_type: str,
    input_shape: Shape,
    outputs: Sequence[Shape],
    precision: str = "fp32",
) -> Model:
    """Work out a model's kind from its metadata (ours or Ultralytics') and its tensors' shapes.

    `precision` is that of its weights: a half export may well take and give 32-bit floats.
    """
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
        layout, _ = _read_output(
            path, metadata, manifest.output, outputs[0], len(manifest.classes), fixed_shape
        )
    else:
        names = literal(metadata, "names", {})
        names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
        layout, class_count = _read_output(path, metadata, None, outputs[0], len(names), fixed_shape)
        manifest = Manifest(
            classes=tuple(map(str, names)) or tuple(f"class{index}" for index in range(class_count)),
            size=max(fixed_shape or literal(metadata, "imgsz", [640])),
            stride=int(literal(metadata, "stride", 32)),
            precision="fp16" if input_type == "float16" else precision,
            origin=metadata.get("description", ""),
            licence=metadata.get("license", ""),
        )
    if layout.in_shares:  # such a network knows only the square that it was trained on
        fixed_shape = fixed_shape or (manifest.size, manifest.size)
    return Model(path, manifest, input_type, fixed_shape, input_shape[0], layout)


def _read_output(
    path: Path,
    metadata: Mapping[str, str],
    declared: str | None,
    shape: Shape,
    named: int,
    fixed_shape: Size | None,
) -> tuple[OutputLayout, int]:
    """The output's layout and its number of classes. `named` is 0 where the file names none."""
    if declared is None:
        layout = recognise(metadata, shape, named, fixed_shape)
    elif (layout := OutputLayout.__members__.get(str(declared).upper())) is None:
        raise PestwatchError(f"{path} declares the unknown output layout '{declared}'; upgrade pestwatch")
    if layout:
        fields = shape[1 + layout.field_axis]
        count = named or (fields or 0) - layout.fields(0)
        if count > 0 and fields in (None, layout.fields(count)):
            return layout, count
    head = f"the head {metadata['head']} and " if "head" in metadata else ""
    raise PestwatchError(
        f"{path} has {head}the output {list(shape)}, which does not fit a known detector of {named} named "
        "classes; export a YOLO or RT-DETR detection model with a current Ultralytics"
    )
