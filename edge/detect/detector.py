"""The pipeline from a frame to its boxes."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..capture.frame import Frame, Gap, Picture
from ..capture.photo import photo_frame
from ..capture.pixels import as_bgr
from ..capture.sources import open_source
from ..core.arrays import Image, Size
from ..core.boxes import area
from ..core.detections import Detections
from ..core.errors import PestwatchError
from ..core.resizing import resize
from ..engines import Engine, open_engine
from ..engines.loading import load_model
from ..model.decode import Selection
from ..model.description import Model
from ..model.layout import Layout
from ..model.manifest import Tile
from .framing import Framing
from .seams import join_tiles
from .still import ChangeFinder, patch


@dataclass(frozen=True)
class Result:
    frame: Frame
    detections: Detections
    """In the upright frame's pixels."""


class Detector:
    """Finds pests. Call it on a BGR array or a photo's path, or `stream` a whole source through it.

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

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.manifest.classes

    def __call__(self, image: Image | str | os.PathLike[str]) -> Detections:
        if isinstance(image, np.ndarray):
            return self.detect(Frame("array", 0, 0.0, Picture.of(as_bgr(image))))
        return self.detect(photo_frame(Path(image)))

    def detect(self, frame: Frame) -> Detections:
        layout = self.framing.layout(frame.size)
        return _in_frame_pixels(self._infer(self.framing.pixels(frame, layout), layout), layout, frame.size)

    def stream(
        self, source: str | os.PathLike[str] | Iterable[Frame | Gap], skip_still: bool = False
    ) -> Generator[Result | Gap, None, None]:
        """A result for each frame of a source, in order, and a Gap where there is no picture.

        Files are read ahead, with several frames in the engine at once. Live frames never wait in line.
        With `skip_still`, the boxes of a video or camera are kept wherever its picture has not changed.
        """
        if isinstance(source, str | os.PathLike):
            with closing(open_source(os.fspath(source))) as opened:
                yield from self.stream(opened, skip_still)
            return
        items = iter(source)
        head = list(islice(items, 1))
        if head and not head[0].live:
            head += islice(items, 1)
        overlapped = len(head) > 1 and self.engine.lanes > 0
        items = chain((head.pop(0) for _ in range(len(head))), items)  # so that it lets go of them
        pending: deque[Callable[[], Result | Gap]] = deque()
        pool = ThreadPoolExecutor(self.engine.lanes, "lane") if overlapped else None
        run = _Run(self, pool, skip_still)
        try:
            for item in items:
                pending.append(run.start(item))
                while len(pending) > (run.frames_ahead if overlapped and not item.live else 0):
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _infer(self, image: Image, layout: Layout, overlapped: bool = False) -> Detections:
        """The frame's boxes in scaled pixels."""
        return join_tiles(self.engine.detect(image, layout, self.selection, overlapped), layout)


class _Run:
    """One pass over a source. Frames start in order and finish in order; the work between is shared out."""

    def __init__(self, detector: Detector, pool: ThreadPoolExecutor | None, skip_still: bool) -> None:
        self._detector = detector
        self._pool = pool
        self._overlapped = pool is not None
        self._skip_still = skip_still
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
        return Result(frame, _in_frame_pixels(found, layout, frame.size))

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
            return Result(frame, _in_frame_pixels(self._known, layout, frame.size))

        return finish


def _in_frame_pixels(found: Detections, layout: Layout, frame: Size) -> Detections:
    limits = np.array(frame * 2, np.float32)
    boxes = np.minimum(np.maximum(found.xyxy * (limits / np.array(layout.scaled * 2, np.float32)), 0), limits)
    return found.with_boxes(boxes)[area(boxes) > 0]  # a box in the padding is no insect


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
