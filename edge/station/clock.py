"""Times for a live camera that stay in order, on a machine whose clock may start in 1970 and jump."""

import time
from collections.abc import Callable
from datetime import datetime, timezone

from ..store.times import Future, Repair

EARLIEST_LIVE_TIME = datetime(2025, 1, 1, tzinfo=timezone.utc).timestamp()

_JUMP_SECONDS = 30.0
_LONGEST_LEAP_SECONDS = 7 * 86400.0  # raising it lets a clock that is behind move more true records
_UNPROVEN_SECONDS = 86400.0  # a clock that jumps this soon after a start or a jump was wrong since then


def steady_seconds() -> float:
    """Never set, and where the system can, running on through sleep."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()


class Timeline:
    """`last` is the latest time already stored, and `future_of` gives what is stored after some time."""

    def __init__(
        self, last: float | None, future_of: Callable[[float], Future | None] = lambda _: None
    ) -> None:
        self.last, self._future_of = last, future_of
        self.doubtful = False
        self.offset = 0.0
        """What was added to the latest reading."""
        self._reading: float | None = None
        self._steady = self._jumped_at = 0.0
        self._step = 1.0
        self._unproven_from: float | None = None
        self._floor = float("-inf")
        """Where the unproven times begin, and the last time before them."""

    def place(self, reading: float, steady: float | None = None) -> tuple[float, Repair | None]:
        """The time to give a frame, and the repair that is due if the clock has just been put right.

        Without `steady`, a reading of a clock that is never set, a leap forwards looks like an outage.
        """
        plausible, is_first = reading >= EARLIEST_LIVE_TIME, self._reading is None
        jumped = False
        if self._reading is not None:
            passed = reading - self._reading
            if steady is not None:
                self._step = steady - self._steady
            elif passed >= 0 and plausible == (self._reading >= EARLIEST_LIVE_TIME):
                self._step = passed
            jumped = abs(passed - self._step) > _JUMP_SECONDS
        self._reading, self._steady = reading, steady or 0.0

        repair = self._repair(reading) if jumped and plausible else None
        if not repair and plausible and (jumped or is_first):
            repair = self._call_back(reading)
        if self.last is None:
            placed = reading
        elif plausible:  # a clock that is behind is waited for at half speed
            placed = max(reading, self.last + self._step / 2)
        else:
            placed = self.last + self._step
        doubtful = not plausible or placed - reading > _JUMP_SECONDS
        if repair:
            self._unproven_from, self._jumped_at = repair.start + repair.seconds, placed
        elif is_first or (doubtful and not self.doubtful) or (jumped and not doubtful):
            self._unproven_from, self._floor = placed, -float("inf") if self.last is None else self.last
            self._jumped_at = placed
        elif not doubtful and placed - self._jumped_at > _UNPROVEN_SECONDS:
            self._unproven_from = None
        self.last, self.doubtful, self.offset = placed, doubtful, placed - reading
        return placed, repair

    def _repair(self, reading: float) -> Repair | None:
        if self._unproven_from is None or self.last is None:
            return None
        repair = Repair(self._unproven_from, reading - self.last - self._step)
        if repair.start + repair.seconds <= self._floor:  # it would put them before what is known
            return None
        self.last += repair.seconds
        return repair

    def _call_back(self, reading: float) -> Repair | None:
        """Records far ahead of the clock came from a leap, if they fit into the gap that it left."""
        if (
            self.last is None
            or self.last - reading < _UNPROVEN_SECONDS
            or not (future := self._future_of(reading))
        ):
            return None
        repair = Repair(future.start, reading - self.last - self._step)
        fits = future.is_doubtful if future.floor is None else repair.start + repair.seconds > future.floor
        if not fits or self.last - future.start > _LONGEST_LEAP_SECONDS:
            return None
        self.last += repair.seconds
        self._floor = -float("inf") if future.floor is None else future.floor
        return repair
