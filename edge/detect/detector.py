"""The one path from a frame to its insects."""

from __future__ import annotations

import copy
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, overload

import numpy as np

from ..capture.frame import Frame, Gap
from ..core.arrays import Image
from ..core.boxes import area
from ..core.detections import Detections
from ..core.errors import PestwatchError
from ..core.resizing import resize
from ..engines import Engine, open_engine
from ..engines.loading import load_model
from ..model.decode import OutputLayout, Selection
from ..model.description import Model
from ..model.layout import Layout
from ..model.manifest import Tile
from .doubles import one_box_an_insect
from .framing import Framing
from .inputs import AnyImage, as_frame, frames_of
from .quality import DARK_CARD, picture_problem
from .seams import join_tiles
from .still import ChangeFinder, patch


@dataclass(frozen=True)
class Result:
    frame: Frame
    detections: Detections
    """In the upright frame's pixels."""


class Detector:
    """Finds pests. Call it on an image or a list of them, or `stream` a whole source through it.

    Args:
        model: An ONNX file. By default, the bundled sticky-card model.
        engine: An engine's name, or `auto` for the fastest that works.
        conf: The score that a box must pass: one for all classes, or by class name.
        tile: A tile's side in pixels, `auto` or `off`.
        scale: The factor by which a frame is resized before tiling.

    What is left out comes from the model's manifest. Threads may share a detector.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model | None = None,
        engine: str | Engine = "auto",
        *,
        conf: float | Mapping[str, float] | None = None,
        tile: Tile | None = None,
        scale: float | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        self.framing = Framing.choose(self.model, tile, scale)
        self.selection = Selection(_thresholds(self.model, conf), self.model.manifest.nms_iou)
        self.engine = engine if isinstance(engine, Engine) else open_engine(self.model, engine)
        self._dimmest_median = 0

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.manifest.classes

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
        layout = self.framing.layout(frame.size)
        image = self.framing.pixels(frame, layout)
        return self._insects(self._infer(image, layout), image, layout, frame)

    def stream(
        self,
        source: AnyImage | Iterable[AnyImage | Gap],
        skip_still: bool = False,
        then: Callable[[Result], Result] | None = None,
    ) -> Generator[Result | Gap, None, None]:
        """A result for each frame of a source, or of several, in order, and a Gap where there is no picture.

        Files are read ahead, with several frames in the engine at once. Live frames never wait in line.
        With `skip_still`, the boxes of a video or camera are kept wherever its picture has not changed.
        `then` does more work on each result, side by side like the engine's.
        """
        with closing(frames_of(source)) as items:
            yield from self._results(items, skip_still, then or (lambda result: result))

    def for_cards(self, lowest_score: float) -> Detector:
        """A twin on the same engine that refuses a dim card, and also gives the boxes that fall short."""
        twin = copy.copy(self)
        twin._dimmest_median = DARK_CARD
        if self.model.output_layout is not OutputLayout.FINAL:  # there, they would read as truncation
            floors = tuple(min(threshold, lowest_score) for threshold in self.selection.thresholds)
            twin.selection = replace(self.selection, thresholds=floors)
        return twin

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _infer(self, image: Image, layout: Layout, overlapped: bool = False) -> Detections:
        """The frame's boxes in scaled pixels."""
        return join_tiles(self.engine.detect(image, layout, self.selection, overlapped), layout)

    def _insects(self, boxes: Detections, image: Image, layout: Layout, frame: Frame) -> Detections:
        """What every count starts from: in the frame's pixels, one box an insect, and none in the dark."""
        limits = np.array(frame.size * 2, np.float32)
        xyxy = boxes.xyxy * (limits / np.array(layout.scaled * 2, np.float32))
        xyxy = np.minimum(np.maximum(xyxy, 0), limits)
        problem = picture_problem(image, len(boxes) > 0, self._dimmest_median)
        found = Detections(xyxy, boxes.score, boxes.class_id, boxes.truncated, self.classes, problem)
        found = found[:0] if problem else found[area(xyxy) > 0]  # a box in the padding is no insect
        return found if self.selection.every_class else one_box_an_insect(found)

    def _results(
        self, items: Iterator[Frame | Gap], skip_still: bool, then: Callable[[Result], Result]
    ) -> Iterator[Result | Gap]:
        head = list(islice(items, 1))
        if head and not head[0].live:
            head += islice(items, 1)
        overlapped = len(head) > 1 and self.engine.lanes > 0
        items = chain((head.pop(0) for _ in range(len(head))), items)  # so that it lets go of them
        pending: deque[Callable[[], Result | Gap]] = deque()
        pool = ThreadPoolExecutor(self.engine.lanes, "lane") if overlapped else None
        pipeline = _Pipeline(self, pool, skip_still, then)
        try:
            for item in items:
                pending.append(pipeline.start(item))
                while len(pending) > (pipeline.frames_ahead if overlapped and not item.live else 0):
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)


class _Pipeline:
    """One pass over a source. Frames start in order and finish in order; the work between is shared out."""

    def __init__(
        self,
        detector: Detector,
        pool: ThreadPoolExecutor | None,
        skip_still: bool,
        then: Callable[[Result], Result],
    ) -> None:
        self._detector, self._pool, self._skip_still, self._then = detector, pool, skip_still, then
        self._overlapped = pool is not None
        self.frames_ahead = 2 * detector.engine.lanes
        self._watched: tuple[str, ChangeFinder] | None = None
        self._known = Detections.empty()

    def start(self, item: Frame | Gap) -> Callable[[], Result | Gap]:
        """Set the work going, and return the call that waits for its result."""
        if isinstance(item, Gap):
            self._watched = None
            return lambda: item
        if self._skip_still and not item.is_photo:
            return self._start_changes(item)
        return self._soon(self._whole, item)

    def _soon(self, work: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        return self._pool.submit(work, *arguments).result if self._pool else partial(work, *arguments)

    def _whole(self, frame: Frame) -> Result | Gap:
        try:
            layout = self._detector.framing.layout(frame.size)
            image = self._detector.framing.pixels(frame, layout)
        except PestwatchError as error:
            return Gap(frame.source, str(error), frame.live)
        found = self._detector._infer(image, layout, self._overlapped)
        return self._then(Result(frame, self._detector._insects(found, image, layout, frame)))

    def _start_changes(self, frame: Frame) -> Callable[[], Result]:
        detector, model = self._detector, self._detector.model
        if self._watched is None or self._watched[0] != frame.source:
            self._watched = frame.source, ChangeFinder(model.manifest, model.fixed_shape is None)
        layout = detector.framing.layout(frame.size)
        image = resize(detector.framing.pixels(frame, layout), layout.scaled)
        change = self._watched[1].find(image, layout, frame.time)
        if change.layout:
            outputs = self._soon(
                detector.engine.detect, image, change.layout, detector.selection, self._overlapped
            )

        def finish() -> Result:
            if change.layout and change.regions is None:
                self._known = join_tiles(outputs(), layout)
            elif change.layout and change.regions is not None:
                patched = patch(
                    self._known, outputs(), change.layout, change.regions, detector.selection.nms_iou
                )
                self._known = detector._infer(image, layout, self._overlapped) if patched is None else patched
            return self._then(Result(frame, detector._insects(self._known, image, layout, frame)))

        return finish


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
