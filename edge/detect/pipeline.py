"""One pass over a source. Frames start in order and finish in order; the work between is shared out."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from ..capture.frame import Frame, Gap
from ..core.arrays import Image, Size
from ..core.detections import Detections
from ..core.interpreter import SMALL_CALLS
from ..core.resizing import resize
from ..model.layout import Layout
from .finder import Finder
from .framing import PictureError
from .motion import WORKING_SIDE, Movers
from .scaling import SteadyScale
from .seams import join_tiles
from .still import ChangeFinder, patch

T = TypeVar("T")

_SECONDS_BETWEEN_SCALES, _SECONDS_AFTER_A_VAIN_TRY = 1.0, 10.0
_WORTH_ENLARGING = 1.1  # times as many boxes
_GLANCE_SIDE = 64  # enough to tell that a picture is neither dark nor overexposed


@dataclass(frozen=True)
class Result:
    frame: Frame
    detections: Detections
    """In the upright frame's pixels."""


@dataclass
class _Video:
    """What is kept from frame to frame of one video or camera."""

    source: str
    size: Size
    changes: ChangeFinder | None
    movers: Movers | None
    known: Detections
    step: int = 0
    step_holds: tuple[float, float] = (0, 0)
    """From and until when."""


@dataclass
class Pipeline:
    """Its settings are those of `Detector.stream`."""

    photo_finder: Finder
    video_finder: Callable[[], Finder] | None
    """None takes each frame for a photo."""
    skip_still: bool
    moving_only: bool
    steady: SteadyScale | None
    then: Callable[[Result], Result]
    _pool: ThreadPoolExecutor | None = None
    _video: _Video | None = None

    def results(self, items: Iterator[Frame | Gap]) -> Iterator[Result | Gap]:
        lanes = self.photo_finder.engine.lanes
        head = list(islice(items, 1))
        if head and not head[0].live:
            head += islice(items, 1)
        self._pool = ThreadPoolExecutor(lanes, "lane") if len(head) > 1 and lanes > 0 else None
        items = chain((head.pop(0) for _ in range(len(head))), items)  # so that it lets go of them
        pending: deque[Callable[[], Result | Gap]] = deque()
        try:
            for item in items:
                pending.append(self._start(item))
                while len(pending) > (2 * lanes if self._pool and not item.live else 0):
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()
        finally:
            if self._pool:
                self._pool.shutdown(cancel_futures=True)

    @property
    def _overlapped(self) -> bool:
        return self._pool is not None

    def _soon(self, work: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        return self._pool.submit(work, *arguments).result if self._pool else partial(work, *arguments)

    def _start(self, item: Frame | Gap) -> Callable[[], Result | Gap]:
        """Set the work going, and return the call that waits for its result."""
        if isinstance(item, Gap):
            self._video = None
            return lambda: item
        if item.is_photo or self.video_finder is None:
            return self._start_photo(self.photo_finder, item)
        return self._start_video_frame(self.video_finder(), item)

    def _start_photo(self, finder: Finder, frame: Frame) -> Callable[[], Result | Gap]:
        def look(held: int | None) -> tuple[Result | Gap, int | None]:
            try:
                seen = finder.look(frame, held, self._overlapped)
            except PictureError as error:
                return Gap(frame.source, str(error), frame.live), held
            return self.then(Result(frame, seen.insects)), seen.step

        steady = self.steady or SteadyScale()
        held = steady.step
        looked = self._soon(look, held)

        def finish() -> Result | Gap:
            # Again if a photo ahead has changed the scale, so that no result depends on how many overlap.
            result, steady.step = looked() if steady.step == held else look(steady.step)
            return result

        return finish

    def _start_video_frame(self, finder: Finder, frame: Frame) -> Callable[[], Result | Gap]:
        video = self._video
        if video is None or (video.source, video.size) != (frame.source, frame.size):
            video = self._video = self._new_video(finder, frame)
        scales, step = finder.framing.video_scales(frame.size), video.step
        layout = finder.framing.layout(frame.size, scales.at(step))
        if (
            finder.engine.takes_planes
            and frame.picture.planes
            and finder.framing.resizes_at_once(frame, layout)
        ):
            # Also with `skip_still`: looking for changes would cost the host more than it spares a GPU.
            found = self._soon(self._from_planes, finder, frame, layout)
        elif video.changes and not video.changes.passes_over():
            found = self._start_changes(finder, video, video.changes, frame, layout)
        else:
            found = self._soon(self._whole, finder, frame, layout)

        def finish() -> Result:
            image, boxes = found()
            with SMALL_CALLS:
                seen = insects = finder.insects_in_video(boxes, image, layout, frame.size)
            # A black arena in which the model finds nothing may yet show something pale that moves.
            if video.movers and not (insects.problem and finder.shows_nothing(image)):
                insects = video.movers.among(insects, image, frame.time)
            is_due = not video.step_holds[0] <= frame.time < video.step_holds[1]
            if finder.framing.adapts and is_due and step == video.step:
                self._rescale(finder, video, frame, insects, len(seen))
            return self.then(Result(frame, insects))

        return finish

    def _new_video(self, finder: Finder, frame: Frame) -> _Video:
        model = finder.model
        changes = ChangeFinder(model.manifest, model.fixed_shape is None) if self.skip_still else None
        movers = Movers(frame.size) if self.moving_only else None
        video = _Video(frame.source, frame.size, changes, movers, Detections.empty())
        if finder.framing.adapts and not self.moving_only:  # or else its dust would choose the scale
            insects = self._insects_at(finder, frame, 0)
            self._rescale(finder, video, frame, insects, len(insects))
        return video

    def _rescale(self, finder: Finder, video: _Video, frame: Frame, insects: Detections, boxes: int) -> None:
        """Small insects are not enlarged if the network finds them as they are."""
        step, seconds = video.step, _SECONDS_BETWEEN_SCALES
        better = finder.better_step(finder.framing.video_scales(frame.size), step, insects, is_held=True)
        if better is None:
            return
        if better <= step or len(self._insects_at(finder, frame, better)) > _WORTH_ENLARGING * boxes:
            video.step = better
        else:
            seconds = _SECONDS_AFTER_A_VAIN_TRY
        video.step_holds = frame.time, frame.time + seconds

    def _insects_at(self, finder: Finder, frame: Frame, step: int) -> Detections:
        layout = finder.framing.layout(frame.size, finder.framing.video_scales(frame.size).at(step))
        image, boxes = self._whole(finder, frame, layout)
        return finder.insects_in_video(boxes, image, layout, frame.size)

    def _whole(self, finder: Finder, frame: Frame, layout: Layout) -> tuple[Image, Detections]:
        image = finder.framing.pixels(frame, layout)
        return image, finder.boxes(image, layout, self._overlapped)

    def _from_planes(self, finder: Finder, frame: Frame, layout: Layout) -> tuple[Image, Detections]:
        side = WORKING_SIDE if self.moving_only else _GLANCE_SIDE
        found = finder.boxes_from_planes(frame, layout, side, self._overlapped)
        return found or self._whole(finder, frame, layout)

    def _start_changes(
        self, finder: Finder, video: _Video, changes: ChangeFinder, frame: Frame, layout: Layout
    ) -> Callable[[], tuple[Image, Detections]]:
        image, selection = resize(finder.framing.pixels(frame, layout), layout.scaled), finder.selection
        if finder.shows_nothing(image):
            return lambda: (image, Detections.empty())
        change = changes.find(image, layout, frame.time)
        if change.layout:
            outputs = self._soon(finder.engine.detect, image, change.layout, selection, self._overlapped)

        def finish() -> tuple[Image, Detections]:
            if change.layout and change.regions is None:
                video.known = join_tiles(outputs(), layout)
            elif change.layout and change.regions is not None:
                patched = patch(video.known, outputs(), change.layout, change.regions, selection.nms_iou)
                video.known = finder.boxes(image, layout, self._overlapped) if patched is None else patched
            return image, video.known

        return finish
