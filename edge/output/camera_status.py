"""What a camera is doing, for the dashboard and the fleet to show."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..detect.detector import Result

State = Literal["starting", "counting", "waiting", "resting", "away", "failing", "finished"]

_RECENT_FRAMES = 1000
_FPS_SECONDS = 10.0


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
