"""A model's speed on each engine and precision that runs here, and the papers' protocol."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..edge.core.arrays import Image
from ..edge.core.errors import PestwatchError
from ..edge.engines import ENGINES, GPU_ENGINES, open_engine
from ..edge.engines.loading import load_model
from ..edge.model.bundled import BUNDLED_VIDEO_MODEL
from ..edge.model.description import BUNDLED_MODEL, is_checkpoint
from .race import Contender
from .trial import EAGER, Trial
from .workloads import PEER_BATCH, pace, write_clip

Row = dict[str, Any]
Precision = Literal["fp32", "fp16", "int8"]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Paper:
    model: str
    baseline: str
    card: str
    published: str
    baseline_published: str = ""


PAPERS = (
    Paper("cantaloupe", "yolo12n-turbo", "RTX 4060", "70.92 FPS (71.43 without C3k2-B); 2.43 M; 6.7 GFLOPs"),
    Paper("kma", "yolo12n", "RTX 4090", "159 FPS; 2.8 GB; 2.6 M"),
    Paper("wsd", "yolo11n", "RTX 3090", "112 FPS; 8.9 ms; 211.23 MB peak; a 7.6 MB model", "8.5 ms"),
)


@dataclass(frozen=True)
class Bench:
    frame: Image
    insects: int
    folder: Path
    """For the files that it makes."""
    seconds: float
    size: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    cameras: int = 0
    """With none, no whole job is timed."""

    def rows(
        self, subject: str | None, engines: Sequence[str], precisions: Sequence[Precision]
    ) -> Iterator[Row]:
        """With no engines named, each that works; a named one runs or raises. Likewise for precisions."""
        file = self._file(subject)
        name = subject or file.stem
        if not is_checkpoint(file):
            own = load_model(file).manifest.precision
            if self.size or set(precisions) - {own}:
                raise PestwatchError(
                    f"{file.name} is {own} at its own size; export others from its checkpoint"
                )
            for engine in engines or working_engines(file):
                yield self._run(name, file, engine, own)
            return

        from .subjects import converted

        for engine in engines or [*working_engines(BUNDLED_MODEL), "torch"]:
            if engine == "auto":
                engine = working_engines(BUNDLED_MODEL)[0]
            if engine in ("torch", EAGER):
                yield self._run(name, file, engine, _torch_precision(engine))
                continue
            for precision in precisions or _worthwhile_precisions(engine):
                target: Literal["cpu", "tensorrt"] = "tensorrt" if engine in GPU_ENGINES else "cpu"
                exported = converted(file, precision, target, self.frame, self.folder)
                yield self._run(name, exported, engine, precision)

    def paper_rows(self) -> Iterator[Row]:
        """Each paper's baseline and model in eager PyTorch, and then on the fastest engine."""
        fastest = working_engines(BUNDLED_MODEL)[0]
        if fastest not in GPU_ENGINES and _torch_precision("torch") == "fp16":
            fastest = "torch"
        for paper in PAPERS:
            for name, figures in ((paper.baseline, paper.baseline_published), (paper.model, paper.published)):
                for row in self.rows(name, [EAGER, fastest], ["fp16" if fastest in GPU_ENGINES else "fp32"]):
                    yield row | {"published": figures, "published_on": paper.card if figures else ""}

    def peer_rows(self, checkpoint: Path) -> Iterator[Row]:
        """Ultralytics' `predict` on the same frame, one at a time and in batches."""
        from ..models.checkpoint import load_checkpoint
        from .peer_calls import ultralytics_in_batches

        size = self.size or load_checkpoint(checkpoint).manifest.size
        for batch in (1, PEER_BATCH):
            predict = ultralytics_in_batches(checkpoint, [self.frame] * batch, size, batch)
            fps = pace(partial(_frames_of, predict), self.seconds, 3 * batch).per_second
            yield {"batch": batch, "precision": _torch_precision("torch"), "fps": fps}

    def _file(self, subject: str | None) -> Path:
        if subject is None:
            return BUNDLED_VIDEO_MODEL
        if Path(subject).suffix and not (self.size and is_checkpoint(Path(subject))):
            return Path(subject)
        from .subjects import resized, saved, untrained

        if self.size and Path(subject).suffix:
            return saved(resized(Path(subject), self.size), Path(subject).stem, self.folder)
        return saved(untrained(subject, self.frame, self.insects, self.size or 640), subject, self.folder)

    def _run(self, name: str, file: Path, engine: str, precision: str) -> Row:
        _log.info("Timing %s on %s in %s.", name, engine, precision)
        np.save(self.folder / "frame.npy", self.frame)
        clip = str(write_clip(self.frame, self.folder / "clip.h264")) if self.cameras else None
        frame = str(self.folder / "frame.npy")
        trial = Trial(str(file), engine, frame, self.seconds, self.settings, clip, self.cameras)
        return {"model": name, "precision": precision} | trial.run()


def working_engines(file: Path) -> list[str]:
    """Fastest first, and never empty."""
    model, working = load_model(file), []
    for name in ENGINES:
        try:
            open_engine(model, name).close()
            working.append(name)
        except PestwatchError as error:
            _log.debug("%s", error)
    return working or ["auto"]  # whose trial then says why none works


def _frames_of(contender: Contender) -> int:
    return len(list(contender()))


def _worthwhile_precisions(engine: str) -> list[Precision]:
    # A CPU computes an FP16 file in FP32, and ONNX Runtime's GPU provider has no INT8 convolution.
    by_engine: dict[str, list[Precision]] = {"tensorrt": ["fp32", "fp16", "int8"], "cuda": ["fp32", "fp16"]}
    return by_engine.get(engine, ["fp32", "int8"])


def _torch_precision(engine: str) -> Precision:
    import torch

    return "fp16" if engine == "torch" and torch.cuda.is_available() else "fp32"
