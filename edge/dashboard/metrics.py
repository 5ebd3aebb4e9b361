"""Health and today's counts in Prometheus's text format."""

from collections import defaultdict

from ..reports.tally import tally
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
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def metrics(site: Site, frames_encoded: int) -> str:
    samples: dict[str, list[str]] = defaultdict(list)

    def add(name: str, value: float | None, labels: dict[str, str], factor: float = 1) -> None:
        if value is not None:
            text = ",".join(f'{key}="{label.translate(_ESCAPES)}"' for key, label in labels.items())
            samples[name].append(f"pestwatch_{name}{{{text}}} {value * factor}\n")

    for station in site.stations():
        where = {"station": station["station"]}
        for name, key, factor in _OF_STATIONS:
            add(name, station[key], where, factor)
        for camera in station["cameras"]:
            for name, key, factor in _OF_CAMERAS:
                add(name, camera[key], {**where, "camera": camera["name"]}, factor)
    now = site.clock()
    for row in tally(site.store, start=now, end=now + 0.001).rows():
        add("insects_today", row["count"] - row["undated"], {"source": row["source"], "class": row["class"]})
    add("live_frames_encoded_total", frames_encoded, {})
    return "".join(
        f"# TYPE pestwatch_{name} {'counter' if name.endswith('_total') else 'gauge'}\n{''.join(lines)}"
        for name, lines in samples.items()
    )
