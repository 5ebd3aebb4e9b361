"""Telling a thread that hangs, as on a dead network share or in a decoder, from one that is only slow."""

import sys
import threading
import time
from collections.abc import Iterable
from types import FrameType

from ..store.store import Store

HANG_SECONDS = 120.0
"""Longer than any pause of a camera's thread but its interval, and than an engine may take."""

_LONGEST_STEP_SECONDS = 1.0  # so that a suspended process has not hung


class HangWatch:
    """A thread that works, or polls, is soon at another call. One that hangs stays at the same."""

    def __init__(self) -> None:
        self._seen: dict[threading.Thread, tuple[FrameType, int, float]] = {}
        self._looked_at = time.monotonic()

    def seconds_stuck(self, threads: Iterable[threading.Thread]) -> dict[threading.Thread, float]:
        """Call it every second, or more often."""
        now, calls, before = time.monotonic(), sys._current_frames(), self._seen
        del calls[threading.get_ident()]  # a cycle, which would keep every thread's photos for the collector
        step, stuck = min(now - self._looked_at, _LONGEST_STEP_SECONDS), dict.fromkeys(threads, 0.0)
        self._looked_at, self._seen = now, {}
        for thread in filter(threading.Thread.is_alive, stuck):
            # To wait behind another thread's long replay is no hang.
            if (call := calls.get(thread.ident or 0)) and call.f_code is not Store.write.__code__:
                if thread in before and before[thread][:2] == (call, call.f_lasti):
                    stuck[thread] = before[thread][2] + step
                self._seen[thread] = call, call.f_lasti, stuck[thread]
        return stuck
