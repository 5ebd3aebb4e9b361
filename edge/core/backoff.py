"""Waiting longer after each failure."""


class Backoff:
    def __init__(self, first_seconds: float = 0.5, longest_seconds: float = 30.0) -> None:
        self._first = self._next = first_seconds
        self._longest = longest_seconds

    def next_pause(self) -> float:
        """The seconds to wait now: twice the last pause, up to the longest."""
        pause, self._next = self._next, min(2 * self._next, self._longest)
        return pause

    def reset(self) -> None:
        """Call it after a success."""
        self._next = self._first
