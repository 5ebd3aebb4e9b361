"""Calls that may never return. Nothing can end a thread that hangs in a driver, so it is left behind."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from ..core.errors import PestwatchError

HANG_SECONDS = 45.0
"""Two such waits and a restart take under two minutes."""

_STEPS = 10  # counted, and not read off a clock, so that a suspended process is not taken for a hung engine

T = TypeVar("T")
_Request = tuple[Callable[[], Any], "queue.SimpleQueue[tuple[Any, Exception | None]]"]


class HangError(PestwatchError):
    """A call has not returned in time."""


class Deadline:
    """Its threads are reused, since GPU libraries set themselves up anew in each. Any thread may call it."""

    def __init__(self) -> None:
        self._seconds = HANG_SECONDS
        self._inboxes: list[queue.SimpleQueue[_Request | None]] = []
        self._idle: list[queue.SimpleQueue[_Request | None]] = []

    def call(self, work: Callable[[], T]) -> T:
        try:
            inbox = self._idle.pop()
        except IndexError:
            self._inboxes.append(inbox := queue.SimpleQueue())
            threading.Thread(target=self._serve, args=(inbox,), name="engine", daemon=True).start()
        replies: queue.SimpleQueue[tuple[T, Exception | None]] = queue.SimpleQueue()
        inbox.put((work, replies))
        waited = 0.0
        while waited < self._seconds:
            waited += (step := HANG_SECONDS / _STEPS)
            try:
                result, error = replies.get(timeout=step)
            except queue.Empty:
                continue
            self._idle.append(inbox)
            if error:
                raise error
            return result
        inbox.put(None)
        raise HangError(f"it has given no answer for {waited:.0f} seconds")

    def close(self) -> None:
        self._idle.clear()
        while self._inboxes:
            self._inboxes.pop().put(None)

    def _serve(self, inbox: "queue.SimpleQueue[_Request | None]") -> None:
        while request := inbox.get():
            self._answer(*request)
            del request  # or an idle thread would keep its last frame and engine

    def _answer(self, work: Callable[[], Any], replies: "queue.SimpleQueue[Any]") -> None:
        started = time.monotonic()
        try:
            replies.put((work(), None))
        except Exception as error:
            replies.put((None, error))
        # A large model on a small board is slow, not hung.
        if (seconds := time.monotonic() - started) < 2 * self._seconds:
            self._seconds = max(self._seconds, 2 * seconds)
