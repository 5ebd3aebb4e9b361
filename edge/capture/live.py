"""A camera that is read as fast as it sends, so that its consumer always gets the newest frame."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from ..core.backoff import Backoff
from ..core.errors import PestwatchError, first_line
from .address import redact
from .frame import Frame, Gap, Picture

TIMEOUT_SECONDS = 10.0
_LONGEST_RETRY_SECONDS = 15.0

Connect = Callable[[], Generator[Picture, None, None]]
"""Opens the camera and yields its pictures until the connection is lost."""


def camera_remedy(name: str) -> str:
    on_network = name.startswith(("rtsp", "http"))
    return (
        "check its address, its password and its connection"
        if on_network
        else "check its cable, and run: pestwatch doctor"
    )


class LiveSource:
    """Yields frames until it is closed, and a Gap for each failed connection or silent time-out."""

    live = True

    def __init__(
        self,
        name: str,
        connect: Connect,
        timeout_seconds: float = TIMEOUT_SECONDS,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.name = name
        self.dropped = 0
        """Frames that a newer one replaced before they were taken."""
        self._connect = connect
        self._timeout_seconds = timeout_seconds
        self._clock = clock
        self._changed = threading.Condition()
        self._newest: Frame | None = None
        self._gap: Gap | None = None
        self._index_at_gap = 0
        self._last_cause = ""  # repeated between tries, so that one outage is one line in a log
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._keep_connected, name=f"capture {name}", daemon=True)

    def __iter__(self) -> Iterator[Frame | Gap]:
        if self._reader.ident is None:
            self._reader.start()
        while True:
            with self._changed:
                # Longer than the reader's own time-out, which names the cause better.
                self._changed.wait_for(
                    lambda: self._newest or self._gap or self._closed.is_set(), 1.5 * self._timeout_seconds
                )
                if self._closed.is_set():
                    return
                item: Frame | Gap
                if self._gap and not (self._newest and self._newest.index < self._index_at_gap):
                    item, self._gap = self._gap, None
                elif self._newest:
                    item, self._newest = self._newest, None
                else:
                    item = self._outage(self._last_cause or "it sends nothing")
            yield item

    def close(self) -> None:
        """Ends the iteration; any thread may call it."""
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
        if self._reader.is_alive():
            self._reader.join(1.0)  # a blocked read ends only with its time-out

    def _keep_connected(self) -> None:
        index, backoff = 0, Backoff(longest_seconds=_LONGEST_RETRY_SECONDS)
        while not self._closed.is_set():
            first_index, cause = index, "the stream ended"
            try:
                with closing(self._connect()) as pictures:
                    for picture in pictures:
                        if self._closed.is_set():
                            return
                        with self._changed:
                            self._last_cause = ""
                            self.dropped += self._newest is not None
                            self._newest = Frame(self.name, index, self._clock(), picture, live=True)
                            self._changed.notify_all()
                        index += 1
                        backoff.reset()
                if index == first_index + 1:  # an address that serves one snapshot a request is polled
                    cause = ""
            except Exception as error:  # whatever went wrong, the camera is tried again
                cause = str(error) if isinstance(error, PestwatchError) else first_line(error)
            if cause:
                with self._changed:
                    self._gap, self._index_at_gap, self._last_cause = self._outage(cause), index, cause
                    self._changed.notify_all()
            self._closed.wait(backoff.next_pause())

    def _outage(self, cause: str) -> Gap:
        return Gap(self.name, f"camera {self.name}: {redact(cause)}", live=True)
