"""A benchmark's rows as a picture."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from .speed import Row


def plot_speed(rows: Sequence[Row], title: str, path: Path) -> None:
    figure = Figure((11, 1.6 + 0.4 * len(rows)), layout="constrained")
    speed, delay = figure.subplots(1, 2, sharey=True)
    places = range(len(rows))
    labels = [f"{Path(row['model']).name}, {row['engine']}, {row['precision']}" for row in rows]
    speed.bar_label(speed.barh(places, [row["fps"] for row in rows], color="#3d7d45"), fmt="%.0f", padding=3)
    speed.set_yticks(places, labels, parse_math=False)
    speed.set_xlabel("frames a second")
    speed.margins(x=0.1)
    speed.invert_yaxis()
    for name, colour in (("max", "#f3dfc1"), ("p99", "#e8b872"), ("p95", "#d98e32"), ("p50", "#9c5a12")):
        delay.barh(places, [row["latency_ms"][name] for row in rows], color=colour, label=name)
    delay.set_xlabel("latency of one frame, ms")
    figure.legend(loc="outside right center", reverse=True)
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=120)
