"""What a dashboard shows: a store, and whatever is running beside it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core.faults import Faults
from ..output.camera_status import CameraStatus
from ..store.store import Store
from ..store.uploads import CountedPhoto


@dataclass(frozen=True)
class Site:
    store: Store
    name: str
    cameras: Mapping[str, CameraStatus] = field(default_factory=dict)
    stations: Callable[[], list[dict[str, Any]]] = list
    """The health of each station."""
    faults: Faults = field(default_factory=Faults)
    """Those of this process."""
    clock: Callable[[], float] = time.time
    count_photo: Callable[[str, bytes, bool, float], CountedPhoto] | None = None
    """Takes a trap's name, a photo's bytes, whether a fresh card goes up after it, and the time to assume if
    the photo holds none. It refuses a photo with a PestwatchError that gives advice."""

    def health(self) -> dict[str, Any]:
        stations, faults = self.stations(), self.faults.current()
        ok = not faults and all(station["ok"] for station in stations)
        if not self.is_collector() and stations:
            faults = {}  # they are the station's own, and listed there
        return {"ok": ok, "faults": faults, "stations": stations} | (
            {"faults_since": self.faults.since()} if faults else {}
        )

    def is_collector(self) -> bool:
        return self.store.is_collector()
