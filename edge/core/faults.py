"""What is wrong now."""

import logging
import threading
import time

_log = logging.getLogger(__name__)


class Faults:
    """By subject. Each is logged when it begins and when it ends."""

    def __init__(self) -> None:
        self._messages: dict[str, str] = {}
        self._since: dict[str, float] = {}
        self._lock = threading.Lock()

    def set(self, subject: str, message: str) -> None:
        with self._lock:
            if self._messages.get(subject) != message:
                _log.warning("%s", message)
            self._messages[subject] = message
            self._since.setdefault(subject, time.time())

    def clear(self, subject: str) -> None:
        with self._lock:
            if self._messages.pop(subject, None):
                del self._since[subject]
                _log.info("%s: in order again", subject)

    def current(self) -> dict[str, str]:
        with self._lock:
            return dict(self._messages)

    def since(self) -> dict[str, float]:
        """When each began, in Unix seconds."""
        with self._lock:
            return dict(self._since)
