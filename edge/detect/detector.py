"""The detector that programs and commands use."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, overload

from ..capture.frame import Frame, Gap
from ..core.detections import Detections
from ..core.errors import PestwatchError
from ..engines import Engine, open_engine
from ..engines.loading import load_model
from ..model.bundled import BUNDLED_VIDEO_MODEL
from ..model.decode import Selection
from ..model.description import BUNDLED_MODEL, Model
from ..model.manifest import Tile
from ..naming.namer import Namer
from ..naming.names_file import load_names
from .finder import Finder
from .framing import Framing
from .inputs import AnyImage, as_frame, frames_of
from .pipeline import Pipeline, Result
from .quality import DARK_CARD
from .scaling import SteadyScale

__all__ = ["Detector", "Result"]


class Detector(Finder):
    """Finds pests. Call it on an image or a list of them, or `stream` a whole source through it.

    Args:
        model: An ONNX file. By default the bundled `sticky-cards`, and `live-insects` for video.
        engine: An engine's name, `auto` for the fastest that works, or a call that opens one for a model.
        conf: The score that a box must pass: one for all classes, or by class name.
        tile: A tile's side in pixels, `auto` or `off`.
        scale: The factor by which a frame is resized before tiling.
        threads: The most that a CPU engine computes on. By default, one a core.
        names: A file that `pestwatch teach` wrote, or `greenhouse`. A box's class is then its taught name.

    What is left out comes from the model's manifest. Threads may share a detector.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model | None = None,
        engine: str | Engine | Callable[[Model], Engine] = "auto",
        *,
        conf: float | Mapping[str, float] | None = None,
        tile: Tile | None = None,
        scale: float | None = None,
        threads: int | None = None,
        names: str | os.PathLike[str] | None = None,
    ) -> None:
        self.namer = None if names is None else Namer(load_names(names), threads)
        self.model = model if isinstance(model, Model) else load_model(model)
        self.framing = Framing.choose(self.model, tile, scale)
        self.selection = Selection(_thresholds(self.model, conf), self.model.manifest.nms_iou)
        if isinstance(engine, str):
            engine = partial(open_engine, name=engine, threads=threads)
        self.engine = engine if isinstance(engine, Engine) else engine(self.model)
        self._open_video_twin: Callable[[], Detector] | None = None
        if model is None and not isinstance(engine, Engine):
            self._open_video_twin = partial(
                Detector, BUNDLED_VIDEO_MODEL, engine, conf=conf, tile=tile, scale=scale
            )
        self._video_twin: Detector | None = None
        self._opening = threading.Lock()

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's, and then the taught names."""
        return self.namer.classes_after(super().classes) if self.namer else super().classes

    @property
    def is_bundled(self) -> bool:
        return self.model.path in (BUNDLED_MODEL, BUNDLED_VIDEO_MODEL)

    @property
    def description(self) -> str:
        """Which model runs, for a command to say."""
        if self._open_video_twin is None:
            return str(self.model.path)
        naming = "" if self.namer else "; it names no species"
        return f"the bundled model (sticky-cards for photos, live-insects for video{naming})"

    @overload
    def __call__(self, image: AnyImage) -> Detections: ...
    @overload
    def __call__(self, image: list[Any] | tuple[Any, ...]) -> list[Detections]: ...
    def __call__(self, image: AnyImage | list[Any] | tuple[Any, ...]) -> Detections | list[Detections]:
        """An image is a path, a BGR array, a PIL image or a file's bytes."""
        if not isinstance(image, list | tuple):
            return self.detect(as_frame(image))
        found = []
        for item in self.stream(map(as_frame, image)):
            if isinstance(item, Gap):
                raise PestwatchError(item.reason)
            found.append(item.detections)
        return found

    def detect(self, frame: Frame) -> Detections:
        found = self.look(frame).insects
        return self.namer.name(frame, found) if self.namer else found

    def stream(
        self,
        source: AnyImage | Iterable[AnyImage | Gap],
        skip_still: bool = False,
        then: Callable[[Result], Result] | None = None,
        *,
        steady: SteadyScale | None = None,
        moving_only: bool = False,
    ) -> Generator[Result | Gap, None, None]:
        """A result for each frame of a source, or of several, in order, and a Gap where there is no picture.

        Files are read ahead, with several frames in the engine at once. Live frames never wait in line.
        With `skip_still`, the boxes of a video or camera are kept wherever its picture has not changed.
        `then` does more work on each result, side by side like the engine's.
        Photos are each framed on their own, unless `steady` holds one trap's scale; a video holds its own.
        With `moving_only`, a video's boxes are its live insects: see `Movers`.
        """
        for_video = None if self._is_for_cards else self.for_video
        name = self.namer and self.namer.for_one_pass()

        def finish(result: Result) -> Result:
            if name:
                result = Result(result.frame, name(result.frame, result.detections))
            return then(result) if then else result

        pipeline = Pipeline(self, for_video, skip_still, moving_only, steady, finish)
        with closing(frames_of(source)) as items:
            yield from pipeline.results(items)

    def without_names(self) -> Detector:
        """A twin on the same engine, for a counter: the store names each catch and visit, once."""
        twin = copy.copy(self)
        twin.namer = None
        if self._open_video_twin:  # so that the two share that one too
            twin._open_video_twin, twin._opening = self.for_video, threading.Lock()
        return twin

    def for_cards(self, lowest_score: float) -> Detector:
        """A twin on the same engine that refuses a dim card, and also gives the boxes that fall short."""
        twin = self.without_names()
        twin._is_for_cards, twin._dimmest_median = True, DARK_CARD
        if self.model.output_layout.needs_nms:  # there, they would read as truncation
            floors = tuple(min(threshold, lowest_score) for threshold in self.selection.thresholds)
            twin.selection = replace(self.selection, thresholds=floors)
        return twin

    def for_video(self) -> Detector:
        """What `stream` runs on video: this one, or with no model given, a twin with the faster network."""
        if self._open_video_twin is None:
            return self
        with self._opening:
            if self._video_twin is None:
                self._video_twin = self._open_video_twin()
                self._video_twin.engine.cancelled = self.engine.cancelled
            return self._video_twin

    def close(self) -> None:
        self.engine.close()
        if self._video_twin:
            self._video_twin.close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _thresholds(model: Model, conf: float | Mapping[str, float] | None) -> tuple[float, ...]:
    classes, trained = model.manifest.classes, model.manifest.class_thresholds
    if conf is None:
        return trained
    chosen = conf if isinstance(conf, Mapping) else dict.fromkeys(classes, conf)
    for name, threshold in chosen.items():
        if name not in classes:
            raise PestwatchError(f"the model has no class {name!r}; it has {', '.join(classes)}")
        if not 0 <= threshold <= 1:
            raise PestwatchError(f"a score threshold of {threshold} is out of range; give one from 0 to 1")
    return tuple(chosen.get(name, default) for name, default in zip(classes, trained, strict=True))
