"""What is wrong now."""

import logging
import threading

_log = logging.getLogger(__name__)


class Faults:
    """What is wrong now, by subject. Each is logged when it begins and when it ends."""

    def __init__(self) -> None:
        self._messages: dict[str, str] = {}
        self._lock = threading.Lock()

    def set(self, subject: str, message: str) -> None:
        with self._lock:
            if self._messages.get(subject) != message:
                _log.warning("%s", message)
            self._messages[subject] = message

    def clear(self, subject: str) -> None:
        with self._lock:
            if self._messages.pop(subject, None):
                _log.info("%s: in order again", subject)

    def current(self) -> dict[str, str]:
        with self._lock:
            return dict(self._messages)
