"""What a camera's thread reads: frames, in stretches that each go through the detector in one go."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..capture.frame import Frame, Gap
from ..store.records import File


@dataclass(frozen=True)
class Stretch:
    items: Iterable[Frame | Gap]
    files: dict[str, File] = field(default_factory=dict)
    """By the `source` of their frames."""


class Feed:
    """Frames that the caller brings."""

    endless = live = False
    dropped = 0
    steady: float | None = None
    """A reading of the steady clock for the live frame last given."""

    def __init__(self, items: Iterable[Frame | Gap], period: float) -> None:
        """At most one frame of a video or camera is taken in each `period` of seconds."""
        self._items = iter(items)
        self._period = period

    def stretches(self) -> Iterator[Stretch]:
        """Called again after a failure, it goes on from the last frame that was stored, if it can."""
        yield Stretch(thinned(self._items, self._period))

    def close(self) -> None:
        """Ends any wait for a frame; any thread may call it."""


def thinned(items: Iterable[Frame | Gap], period: float) -> Iterator[Frame | Gap]:
    """The first frame in each period, so that a resumed video gives the same frames. All photos pass."""
    last = None
    for item in items:
        if period and isinstance(item, Frame) and not item.is_photo:
            slot = math.floor((item.time if item.position is None else item.position) / period + 1e-6)
            if slot == last:
                continue
            last = slot
        yield item
