"""What a model file says of itself: its classes, how it is fed, and where it came from."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Literal

from ..core.errors import PestwatchError

MANIFEST_KEY = "pestwatch"
"""Where the manifest's JSON lies, in the metadata of an ONNX file or a checkpoint."""
MANIFEST_VERSION = 2
DEFAULT_THRESHOLD = 0.25

Tile = int | Literal["auto", "off"]


@dataclass(frozen=True)
class Manifest:
    classes: tuple[str, ...]
    size: int = 640
    """The long side of the input when a whole frame is fitted into it."""
    tile: Tile = "off"
    scale: float = 1.0
    """The factor by which a frame is resized before tiling."""
    long_side: int | None = None
    """In place of `scale`: a frame of any resolution is resized to this long side before tiling."""
    thresholds: tuple[float, ...] = ()
    """The lowest score that counts, per class. Empty means the default for all."""
    nms_iou: float = 0.7
    stride: int = 32
    """The input's sides are multiples of this."""
    context: int | None = None
    """Input pixels around an insect that decide its box. None where attention spans the whole input."""
    precision: str = "fp32"
    target: str = ""
    """What INT8 is laid out for: `cpu` or `tensorrt`."""
    architecture: str = ""
    origin: str = ""
    licence: str = ""
    output: str | None = None
    """The name of an ONNX file's output layout. None in a checkpoint, and in version 1."""
    insect_side: float | None = None
    """A typical insect's side in training, in input pixels. Each picture's scale is then chosen to match."""
    card_only: bool = False
    """Where a photo shows a sticky card, boxes off the card are dropped."""

    def __post_init__(self) -> None:
        if not self.classes or not all(isinstance(name, str) for name in self.classes):
            raise ValueError("classes must be a list of names")
        if self.thresholds and len(self.thresholds) != len(self.classes):
            raise ValueError("thresholds must have one value per class")
        if not all(0 <= value <= 1 for value in (*self.thresholds, self.nms_iou)):
            raise ValueError("thresholds and nms_iou must lie between 0 and 1")
        optional = (side for side in (self.long_side, self.insect_side) if side is not None)
        if not min(self.size, self.stride, self.scale, *optional) > 0:
            raise ValueError("size, stride, scale, long_side and insect_side must be above 0")

    @property
    def class_thresholds(self) -> tuple[float, ...]:
        return self.thresholds or (DEFAULT_THRESHOLD,) * len(self.classes)

    def to_json(self) -> str:
        return json.dumps({"version": MANIFEST_VERSION, **asdict(self)}, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str, file_name: str) -> Manifest:
        try:
            fields = {k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()}
            version = fields.pop("version")
            if version not in range(1, MANIFEST_VERSION + 1):  # version 2 only added fields
                raise PestwatchError(f"{file_name} has a manifest of version {version}; upgrade pestwatch")
            return cls(**fields)  # type: ignore[arg-type]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise PestwatchError(f"{file_name} has a damaged manifest ({error}); export it again") from None
