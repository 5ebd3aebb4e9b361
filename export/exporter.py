"""An export from start to finish: convert, prove, and only then write."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import onnx

from ..edge.arrays import Image
from ..edge.capture.frame import Frame, Picture
from ..edge.capture.photo import photo_frame
from ..edge.detector import Detector
from ..edge.drift import LIMITS, drawn_card, measure_drift
from ..edge.engines import HostEngine, open_cpu_engine
from ..edge.errors import PestwatchError
from ..edge.files import atomic_path
from ..edge.framing import Framing
from ..edge.manifest import Tile
from ..edge.model import Model, load_model
from .convert import Precision, convert
from .int8 import Target
from .photos import Photos, find_photos, network_inputs
from .proof import TOLERANCES, Proof, compare
from .source import load_source

Format = Literal["onnx", "tensorrt"]

_REMEDIES = {
    "int8": "use --precision fp16, or calibrate on photos that show the insects",
    "fp16": "use --precision fp32",
    "fp32": "no precision is finer, so run the source as it is",
}


class DriftError(PestwatchError):
    """The export is past its tolerance, and was not written."""

    def __init__(self, precision: str, faults: list[str], proof: Proof) -> None:
        more = f" (and {len(faults) - 1} more)" if faults[1:] else ""
        super().__init__(
            f"the {precision} export {faults[0]}{more}, so it was not written; {_REMEDIES[precision]}"
        )
        self.proof = proof


def export_model(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    precision: Precision = "fp32",
    *,
    data: str | os.PathLike[str] | None = None,
    size: int | None = None,
    tile: Tile | None = None,
    scale: float | None = None,
    target: Target | None = None,
    format: Format = "onnx",
    on_progress: Callable[[float, str], None] = lambda share, stage: None,
) -> Proof:
    """Write `model` to `out` if the result agrees with it; else raise DriftError and leave `out` as it was.

    Args:
        model: A checkpoint, an Ultralytics `.pt` or an FP32 ONNX file.
        data: A data YAML or a folder of photos. INT8 needs it; without it the proof uses a drawn card.
        size, tile, scale: How the export will be fed. They go into its manifest.
        target: What INT8 is laid out for. By default, the CPU for ONNX and TensorRT for an engine.
    """
    model, out = Path(model), Path(out)
    _check_request(model, out, precision, data is not None, target, format)
    if format == "tensorrt":
        from ..edge.gpu.tensorrt import open_tensorrt

        open_tensorrt()  # before any long work
    photos = Photos([], []) if data is None else find_photos(Path(data))
    source = load_source(model, size, tile, scale)
    framing = Framing.choose(source.model)
    side = source.model.manifest.size
    frames = [*map(photo_frame, photos.proof)] or [
        Frame("card", 0, 0.0, Picture.of(drawn_card((side, side))))
    ]

    def calibration() -> Iterator[Image]:
        for done, photo in enumerate(photos.calibration):
            on_progress(done / len(photos.calibration), "Calibrating")
            yield from network_inputs(photo, framing, len(photos.calibration))

    target = target or ("tensorrt" if format == "tensorrt" else "cpu")
    converted = convert(source.proto, source.model, precision, target, calibration())
    done, total = itertools.count(1), 2 * (len(frames) + len(photos.labelled))
    with atomic_path(out) as partial:
        onnx.save_model(converted, partial, format="protobuf") if format == "onnx" else None
        written = load_model(partial)
        # An engine has one shape, and the source must see the same inputs.
        reference = source.open_engine(source.model)
        with Detector(written, open_cpu_engine(written)) as exported:
            proof = compare(
                Detector(replace(source.model, fixed_shape=written.fixed_shape), reference),
                exported,
                frames,
                photos.labelled,
                TOLERANCES[precision],
                lambda: on_progress(next(done) / total, "Proving"),
            )
            faults = proof.faults(TOLERANCES[precision])
            if not faults and not any(agreement.source_count for agreement in proof.classes):
                faults = _faults_without_boxes(written, reference, exported.engine)
        if faults:
            raise DriftError(precision, faults, proof)
    return proof


def _faults_without_boxes(model: Model, reference: HostEngine, engine: HostEngine) -> list[str]:
    """Two counts of nothing prove nothing, so the raw outputs are compared."""
    precision = model.manifest.precision
    if precision == "int8":
        return ["cannot be proved on photos in which the source finds nothing"]
    card = drawn_card(model.fixed_shape or (model.manifest.size, model.manifest.size))
    drift = measure_drift(reference.infer(card, False), engine.infer(card, False), model.output_layout)
    return [] if drift.is_within(LIMITS[precision]) else [f"moves {drift}"]


def _check_request(
    model: Path, out: Path, precision: Precision, has_data: bool, target: Target | None, format: Format
) -> None:
    suffix = ".engine" if format == "tensorrt" else ".onnx"
    if out.suffix.lower() != suffix or out.is_dir():
        raise PestwatchError(f"{out} is no name for --format {format}; give a file that ends in {suffix}")
    if out.exists() and model.exists() and out.samefile(model):
        raise PestwatchError(f"{out} is the model itself; give another --out")
    if precision == "int8" and not has_data:
        raise PestwatchError(
            "INT8 is calibrated on your photos; give --data with a data YAML or a folder of them"
        )
    if (format, target) == ("tensorrt", "cpu"):
        raise PestwatchError("an engine is not for a CPU; drop --target cpu or --format tensorrt")
