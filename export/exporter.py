"""An export from start to finish: convert, prove, and only then write."""

import itertools
import logging
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

import onnx

from ..edge.capture.frame import Frame, Picture
from ..edge.capture.photo import photo_frame
from ..edge.core.errors import PestwatchError
from ..edge.core.files import atomic_path
from ..edge.detect.detector import Detector
from ..edge.detect.framing import Framing
from ..edge.engines import open_cpu_engine
from ..edge.engines.drift import drawn_card
from ..edge.engines.gpu.tensorrt import TensorRtEngine, open_tensorrt
from ..edge.engines.loading import load_model
from ..edge.model.description import is_engine_file
from ..edge.model.layout import inputs
from ..edge.model.manifest import Tile
from .convert import Precision, convert
from .int8 import Target
from .original import Original, load_original
from .photos import ExportPhotos, NetworkInputs, find_photos
from .proof import TOLERANCES, Proof, candidate_agreement, compare

Format = Literal["onnx", "tensorrt"]

_FLOAT_SHARES = (0.0, 0.1, 0.3)  # INT8 is tried with more and more of its first layers left in floats
_REMEDIES = {
    "int8": "use --precision fp16, or calibrate on photos that show the insects",
    "fp16": "use --precision fp32",
    "fp32": "no precision is finer, so run the source as it is",
}

_log = logging.getLogger(__name__)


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
        open_tensorrt()  # before any long work
    photos = ExportPhotos([], []) if data is None else find_photos(Path(data))
    job = _Job(load_original(model, size, tile, scale), photos, on_progress)
    target = target or ("tensorrt" if format == "tensorrt" else "cpu")
    for float_share in _FLOAT_SHARES if precision == "int8" else (0.0,):
        if float_share:
            _log.info("Trying again with the first %.0f%% of the convolutions in floats.", 100 * float_share)
        converted = convert(
            job.original.proto, job.original.model, precision, target, job.calibration, float_share
        )
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, f"{out.stem}.onnx")
            onnx.save_model(converted, draft)
            proof, faults = job.prove(job.build_engine(draft) if format == "tensorrt" else draft)
            if not faults:
                with atomic_path(out) as partial:
                    shutil.copyfile(draft.with_suffix(out.suffix.lower()), partial)
                return proof
    raise DriftError(precision, faults, proof)


class _Job:
    def __init__(
        self, original: Original, photos: ExportPhotos, on_progress: Callable[[float, str], None]
    ) -> None:
        self.original, self._photos, self._on_progress = original, photos, on_progress
        self._framing = Framing.choose(original.model)
        self.calibration = NetworkInputs(photos.calibration, self._framing, on_progress)
        card = drawn_card(original.model.fixed_shape or (original.model.manifest.size,) * 2)
        self._frames = [*map(photo_frame, photos.proof)] or [Frame("card", 0, 0.0, Picture.of(card))]

    def build_engine(self, draft: Path) -> Path:
        """An engine file has one shape: that of most of the photos."""
        shapes = Counter(self._framing.layout(frame.size).shape for frame in self._frames)
        with closing(TensorRtEngine(load_model(draft))) as engine:
            draft.with_suffix(".engine").write_bytes(engine.engine_file(shapes.most_common(1)[0][0]))
        return draft.with_suffix(".engine")

    def prove(self, draft: Path) -> tuple[Proof, list[str]]:
        """The proof, and how the draft falls short of its tolerance."""
        written, photos = load_model(draft), self._photos
        precision = written.manifest.precision
        reference = self.original.open_engine(self.original.model)
        source = Detector(replace(self.original.model, fixed_shape=written.fixed_shape), reference)
        done, total = itertools.count(1), 2 * (len(self._frames) + len(photos.labelled))
        with Detector(written, "tensorrt" if is_engine_file(draft) else open_cpu_engine(written)) as export:
            proof = compare(
                source,
                export,
                self._frames,
                photos.labelled,
                TOLERANCES[precision],
                lambda: self._on_progress(next(done) / total, "Proving"),
            )
        faults = proof.faults(TOLERANCES[precision])
        if faults or any(agreement.source_count for agreement in proof.classes):
            return proof, faults
        # Two counts of nothing prove nothing. The best candidates can stand in, but INT8 blurs those.
        if precision == "int8":
            raise PestwatchError(
                "the model finds nothing in the photos, so INT8 cannot be proved; "
                "give photos that show the insects, or use --precision fp16"
            )
        layout = source.framing.layout(self._frames[0].size)
        tile = inputs(source.framing.pixels(self._frames[0], layout), layout)[0]
        engines = reference, open_cpu_engine(load_model(draft.with_suffix(".onnx")))
        before, after = (engine.infer(tile, False) for engine in engines)
        classes = candidate_agreement(written, before, after, TOLERANCES[precision])
        if not classes:
            raise PestwatchError(
                "the model's own NMS lets no box through, so there is nothing to prove the export on; "
                "give --data with photos that show the insects"
            )
        proof = replace(proof, classes=classes, candidates=True)
        return proof, proof.faults(TOLERANCES[precision])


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
