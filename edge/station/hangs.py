"""Telling a thread that hangs, as on a dead network share or in a decoder, from one that is only slow."""

import gc
import inspect
import sys
import threading
import time
from collections.abc import Iterable
from types import FrameType

from ..store.store import Store

HANG_SECONDS = 120.0
"""Longer than any pause of a camera's thread but its interval, and than an engine may take."""

_LONGEST_STEP_SECONDS = 1.0  # so that a suspended process has not hung
_WAITS = Store.write.__code__, inspect.unwrap(Store.counting).__code__  # behind another thread's long replay


class HangWatch:
    """A thread that works, or polls, is soon at another call. One that hangs stays at the same."""

    def __init__(self) -> None:
        self._seen: dict[threading.Thread, tuple[int, float]] = {}
        self._looked_at = time.monotonic()

    def seconds_stuck(self, threads: Iterable[threading.Thread]) -> dict[threading.Thread, float]:
        """Call it every second, or more often."""
        now, calls, before = time.monotonic(), _innermost_calls(), self._seen
        step, stuck = min(now - self._looked_at, _LONGEST_STEP_SECONDS), dict.fromkeys(threads, 0.0)
        self._looked_at, self._seen = now, {}
        for thread in filter(threading.Thread.is_alive, stuck):
            if (call := calls.get(thread.ident or 0)) and call.f_code not in _WAITS:
                # A call is marked, by a flag that only debuggers read, since keeping it would keep its photo.
                if not call.f_trace_lines and thread in before and before[thread][0] == call.f_lasti:
                    stuck[thread] = before[thread][1] + step
                call.f_trace_lines, self._seen[thread] = False, (call.f_lasti, stuck[thread])
        return stuck


def _innermost_calls() -> dict[int, FrameType]:
    """Of the other threads. With its own, the result would be a cycle, and hold their photos."""
    collects = gc.isenabled()
    gc.disable()  # Python 3.11 can deadlock if it collects in there: python/cpython#106883
    calls = sys._current_frames()
    if collects:
        gc.enable()
    del calls[threading.get_ident()]
    return calls
