"""Cameras that take turns, so that memory does not grow with their number."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple


class Turns:
    """First come, first served, so that one camera's backlog does not keep the others out."""

    def __init__(self, at_once: Callable[[], int]) -> None:
        self._at_once = at_once
        self._line: list[threading.Thread] = []
        self._moved = threading.Condition()

    @contextmanager
    def take(self, patience_seconds: float = math.inf) -> Iterator[None]:
        """Once its patience is out, a thread goes ahead all the same."""
        me, latest = threading.current_thread(), time.monotonic() + patience_seconds
        with self._moved:
            self._line.append(me)
            while me in self._line[self._at_once() :] and time.monotonic() < latest:
                self._moved.wait(1)  # in short waits, which are not taken for a hang
                self._line = [thread for thread in self._line if thread.is_alive()]
        try:
            yield
        finally:
            self.forfeit(me)

    def forfeit(self, thread: threading.Thread) -> None:
        """It no longer holds up the others."""
        with self._moved, suppress(ValueError):
            self._line.remove(thread)
            self._moved.notify_all()


class Shares(NamedTuple):
    """What the cameras of one station share."""

    photos: Turns
    videos: Turns
    watched_folders: int
