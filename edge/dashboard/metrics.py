"""Health and today's counts in Prometheus's text format."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..reports.overview import overdue_traps
from ..reports.tally import counts_today
from .live import LiveView
from .site import Site

# The name after `pestwatch_`, the key in a health report, and the factor to base units.
_OF_STATIONS: tuple[tuple[str, str, float], ...] = (
    ("ok", "ok", 1),
    ("uptime_seconds", "uptime_seconds", 1),
    ("temperature_celsius", "temperature_c", 1),
    ("disk_free_bytes", "disk_free_bytes", 1),
    ("store_bytes", "store_bytes", 1),
)
_OF_CAMERAS = (
    ("frames_per_second", "fps", 1),
    ("latency_median_seconds", "latency_ms", 0.001),
    ("latency_p99_seconds", "latency_p99_ms", 0.001),
    ("last_frame_timestamp_seconds", "last_frame", 1),
    ("frames_total", "frames", 1),
    ("dropped_frames_total", "dropped", 1),
    ("gaps_total", "gaps", 1),
)


class Metrics(Collector):
    def __init__(self, site: Site, live: LiveView) -> None:
        self._site, self._live = site, live

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        stations = self._site.stations()
        cameras = {
            (each["station"], camera["name"]): camera for each in stations for camera in each["cameras"]
        }
        for name, key, factor in _OF_STATIONS:
            yield _family(name, ["station"], {(each["station"],): each.get(key) for each in stations}, factor)
        for name, key, factor in _OF_CAMERAS:
            values = {where: camera.get(key) for where, camera in cameras.items()}
            yield _family(name, ["station", "camera"], values, factor)
        new = {
            (source, each.label): round(float(each.count[0] - each.undated[0]), 2)
            for source, counts in counts_today(self._site.store, self._site.clock()).items()
            for each in counts
            if not math.isnan(each.count[0])
        }
        yield _family("insects_today", ["source", "class"], new)
        overdue = overdue_traps(self._site.store, self._site.clock())
        yield _family("trap_overdue", ["source"], {(name,): 1 for name in overdue})
        yield _family("live_frames_encoded_total", [], {(): self._live.encoded})


def _family(name: str, labels: list[str], values: Mapping[Any, float | None], factor: float = 1) -> Metric:
    """What is unknown has no sample."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"pestwatch_{name}", name.replace("_", " "), labels=labels)
    for where, value in values.items():
        if value is not None:
            family.add_metric(where, value * factor)
    return family
