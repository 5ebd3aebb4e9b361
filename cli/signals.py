"""Stopping in good order."""

import signal
from collections.abc import Callable


def on_stop_signal(stop: Callable[[], None]) -> None:
    """The first Ctrl-C or SIGTERM calls `stop`; a second ends the process at once."""

    def handle(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
