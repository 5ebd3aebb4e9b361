"""What processes know of each other's builds: who is building, and which builds have failed."""

import json
import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from ...core.errors import PestwatchError
from ..base import BuildCancelledError
from ..cache import CacheEntry, plan_folder

MOST_CRASHES = 3
"""In a row. Fewer may be power cuts."""

REMEMBERED_SECONDS = 86400
_POLL_SECONDS = 0.2

_log = logging.getLogger(__name__)


@contextmanager
def turn_to_build(cancelled: threading.Event) -> Iterator[None]:
    """Two builds at once would disturb each other's timings, and exhaust a Jetson's memory."""
    lock = FileLock(plan_folder() / "build.lock")
    with suppress(OSError):  # with no cache, there is nothing to share
        plan_folder().mkdir(parents=True, exist_ok=True)
        if not _acquires(lock):
            _log.info("Waiting for the TensorRT engine that another pestwatch is building.")
            while not cancelled.is_set() and not _acquires(lock):
                pass
    try:
        if cancelled.is_set():
            raise BuildCancelledError
        yield
    finally:
        lock.release()


@contextmanager
def build_attempt(stamp: Mapping[str, str]) -> Iterator[None]:
    """Refuses a build that has failed lately, or that keeps ending its process, as a lack of memory does."""
    entry = CacheEntry("failure", stamp)
    last = json.loads(entry.read() or "{}")
    if abs(time.time() - last.get("time", 0)) > REMEMBERED_SECONDS:
        last = {}
    crashes, reason = last.get("crashes", 0), last.get("reason")
    if crashes >= MOST_CRASHES:
        reason = f"the process has ended {crashes} times during TensorRT's build; free memory, or add swap"
    if reason:
        raise PestwatchError(f"{reason} (remembered for a day, or until `pestwatch doctor` is run)")
    entry.write(json.dumps({"time": time.time(), "crashes": crashes + 1}).encode())
    try:
        yield
    except BuildCancelledError:
        raise
    except PestwatchError as error:
        reason = str(error)
        raise
    finally:
        if reason:
            entry.write(json.dumps({"time": time.time(), "reason": reason}).encode())
        else:
            with suppress(OSError):
                entry.path.unlink()


def forget_failures() -> None:
    with suppress(OSError):
        for path in plan_folder().glob("*.failure"):
            path.unlink()


def _acquires(lock: FileLock) -> bool:
    try:
        lock.acquire(_POLL_SECONDS)
    except Timeout:
        return False
    return True
