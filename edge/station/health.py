"""How the station is doing."""

import logging
import os
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..detector import Result

State = Literal["starting", "counting", "waiting", "resting", "away", "failing", "finished"]

_log = logging.getLogger(__name__)
_RECENT_FRAMES = 1000
_FPS_SECONDS = 10.0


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


@dataclass
class CameraStatus:
    """Written by the camera's thread; any other may read it."""

    name: str
    mode: str
    state: State = "starting"
    latest: Result | None = None
    """The last frame that was counted, with its boxes."""
    frames: int = 0
    dropped: int = 0
    gaps: int = 0
    _recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_RECENT_FRAMES))

    def counted(self, result: Result, delay_seconds: float | None) -> None:
        self.latest, self.state = result, "counting"
        self.frames += 1
        self._recent.append((time.monotonic(), np.nan if delay_seconds is None else delay_seconds))

    def snapshot(self) -> dict[str, Any]:
        times, delays = np.array(self._recent.copy()).reshape(-1, 2).T
        now = time.monotonic()
        times, delays = times[now - times <= _FPS_SECONDS], delays[delays >= 0]
        span = now - times[0] if len(times) > 1 else 0
        median, worst = (
            np.percentile(1000 * delays, [50, 99]).round(1).tolist() if len(delays) else (None, None)
        )
        return {
            "name": self.name,
            "mode": self.mode,
            "state": self.state,
            "fps": round(float((len(times) - 1) / span), 1) if span > 0 else 0.0,
            "latency_ms": median,
            "latency_p99_ms": worst,
            "frames": self.frames,
            "dropped": self.dropped,
            "gaps": self.gaps,
            "last_frame": self.latest.frame.time if self.latest else None,
        }


def temperature(sensors: Path = Path("/sys/class/thermal")) -> float | None:
    """The hottest sensor's, in degrees Celsius."""
    readings = []
    for zone in sensors.glob("thermal_zone*"):
        try:
            if "PMIC" not in (zone / "type").read_text():  # a Jetson's always says 100 or 50
                readings.append(int((zone / "temp").read_bytes()) / 1000)
        except (OSError, TypeError, ValueError):  # a sensor that is powered down
            continue
    return max(readings, default=None)


def tell_systemd_alive() -> None:
    """For a unit's WatchdogSec; see sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(
                b"WATCHDOG=1", socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address
            )
