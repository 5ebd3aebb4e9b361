"""A live camera, read within its hours and at no more than its rate, and let go of in between."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from ..capture.frame import Frame, Gap
from ..capture.live import LiveSource
from ..capture.sources import open_source
from .clock import EARLIEST_LIVE_TIME, steady_seconds
from .feed import Feed, Stretch
from .settings import Camera

_DISCONNECT_FROM_SECONDS = 60.0  # between frames
_SETTLE_SECONDS = 2.0  # a camera's exposure, after it wakes
_THUMBNAIL = (160, 120)


@dataclass(frozen=True)
class Rest(Gap):
    """Outside the operating hours: a gap, but no fault."""


class LiveFeed(Feed):
    endless = True

    def __init__(
        self,
        camera: Camera,
        period: float,
        zone: tzinfo,
        clock: Callable[[], float],
        stopping: threading.Event,
        full_resolution: bool = False,
    ) -> None:
        super().__init__((), period)
        self._camera, self._zone, self._clock, self._stopping = camera, zone, clock, stopping
        self._source: LiveSource | None = None
        self._picture: int | None = None
        self._changed_at = self._compared_at = self._due = 0.0
        self._frozen, self._full_resolution = False, full_resolution

    def stretches(self) -> Iterator[Stretch]:
        with closing(self._frames()) as frames:  # type: ignore[type-var]
            yield Stretch(frames)

    def close(self) -> None:
        if self._source:
            self._source.close()

    def _frames(self) -> Iterator[Frame | Gap]:
        while not self._stopping.is_set():
            if self._is_working():
                yield from self._connection()
            else:
                yield Rest("", "outside its hours", live=True)
                while not self._is_working() and not self._stopping.wait(1):
                    pass
                self._picture = None

    def _connection(self) -> Iterator[Frame | Gap]:
        source = open_source(
            self._camera.source, self._zone, clock=steady_seconds, full_resolution=self._full_resolution
        )
        assert isinstance(source, LiveSource), "the address now holds a recording"
        self._source, sleeps, settled_at = source, self._period >= _DISCONNECT_FROM_SECONDS, None
        with closing(source):
            for item in () if self._stopping.is_set() else source:
                if not self._is_working():
                    return
                if isinstance(item, Gap):
                    self._picture = settled_at = None
                    yield item
                    continue
                settled_at = settled_at or item.time + _SETTLE_SECONDS * sleeps
                if item.time < settled_at:
                    continue
                if sleeps:
                    source.close()
                now = steady_seconds()  # a frame that is a little late does not delay the next
                self._due = (self._due if 0 <= now - self._due < self._period / 2 else now) + self._period
                was_frozen, dropped = self._frozen, source.dropped
                if not self._is_frozen(item):
                    self.steady = item.time
                    yield replace(item, time=item.time + self._clock() - steady_seconds())
                    self.dropped += source.dropped - dropped  # while it was being counted
                elif not was_frozen:
                    yield Gap(source.name, f"camera {source.name}: its picture is frozen", live=True)
                    if not sleeps:
                        return  # a new connection often cures it
                self._stopping.wait(max(self._due - _SETTLE_SECONDS * sleeps - steady_seconds(), 0))

    def _is_working(self) -> bool:
        now = self._clock()
        return now < EARLIEST_LIVE_TIME or self._camera.works_at(now, self._zone)

    def _is_frozen(self, frame: Frame) -> bool:
        """A sensor's noise never repeats itself."""
        if self._camera.frozen_after == "never":
            return False
        if self._picture is None or self._frozen or frame.time - self._compared_at >= 1:
            picture = zlib.crc32(np.ascontiguousarray(frame.picture.render(_THUMBNAIL)).data)
            if picture != self._picture:
                self._picture, self._changed_at = picture, frame.time
            self._compared_at = frame.time
            self._frozen = frame.time - self._changed_at >= self._camera.frozen_after
        return self._frozen
