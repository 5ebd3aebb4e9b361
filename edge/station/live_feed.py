"""A live camera, read within its hours and at no more than its rate, and let go of in between."""

import threading
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from ..capture.frame import Frame, Gap
from ..capture.live import LiveSource
from ..capture.sources import open_source
from .clock import EARLIEST_LIVE_TIME, steady_seconds
from .feed import Feed, Stretch
from .recorder import Assignment
from .turns import Turns

_DISCONNECT_FROM_SECONDS = 60.0  # between frames
_SETTLE_SECONDS = 2.0  # a camera's exposure, after it wakes
_NEW_READER_SECONDS = 600.0  # with no frame, since the reader may hang in a driver and never try again
_THUMBNAIL = (160, 120)


@dataclass(frozen=True)
class Rest(Gap):
    """Outside the operating hours: a gap, but no fault."""


class LiveFeed(Feed):
    endless = live = True

    def __init__(
        self, assignment: Assignment, period: float, stopping: threading.Event, turns: Turns
    ) -> None:
        super().__init__((), period)
        self._camera, self._zone, self._clock = assignment.camera, assignment.zone, assignment.clock
        self._stopping, self._turns = stopping, turns
        self._is_trap, self._sleeps = assignment.source.mode == "trap", period >= _DISCONNECT_FROM_SECONDS
        self._source: LiveSource | None = None
        self._picture: int | None = None
        self._changed_at = self._compared_at = self._due = 0.0
        self._frozen = False

    def stretches(self) -> Iterator[Stretch]:
        """One a connection, so that a camera that is off holds no frame."""
        while not self._stopping.is_set():
            if self._is_working():
                turn = self._turns.take(self._period / 2) if self._sleeps else nullcontext()
                with turn, closing(self._connection()) as frames:
                    yield Stretch(frames)
                self._source = None
                self._wait_until_due()
            else:
                yield Stretch([Rest("", "outside its hours", live=True)])
                while not self._is_working() and not self._stopping.wait(1):
                    pass
                self._picture = None

    def close(self) -> None:
        if source := self._source:
            source.close()

    def _connection(self) -> Generator[Frame | Gap, None, None]:
        if self._stopping.is_set():  # while it waited for its turn
            return
        source = open_source(
            self._camera.source, self._zone, clock=steady_seconds, full_resolution=self._is_trap
        )
        assert isinstance(source, LiveSource), "the address now holds a recording"
        self._source, settled_at, seen_at = source, None, steady_seconds()
        with closing(source):
            for item in () if self._stopping.is_set() else source:
                if not self._is_working():
                    return
                if isinstance(item, Gap):
                    self._picture = settled_at = None
                    self._turns.forfeit(threading.current_thread())
                    yield item
                    if steady_seconds() - seen_at > _NEW_READER_SECONDS:
                        return
                    continue
                settled_at, seen_at = settled_at or item.time + _SETTLE_SECONDS * self._sleeps, item.time
                if item.time < settled_at:
                    continue
                if self._sleeps:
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
                    return  # a new connection often cures it
                if not self._sleeps:
                    self._wait_until_due()

    def _wait_until_due(self) -> None:
        self._stopping.wait(max(self._due - _SETTLE_SECONDS * self._sleeps - steady_seconds(), 0))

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
