"""Charts of a training run and of an evaluation, as PNG files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..edge.core.files import atomic_path
from .training.folder import Epoch


@contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context({"text.parse_math": False}):  # a class name is never a formula
        figure = Figure((width, height), layout="constrained")
        yield figure
        with atomic_path(path) as partial:
            figure.savefig(partial, dpi=120)


def plot_training(history: Sequence[Epoch], path: Path) -> None:
    panels = {
        "Training loss": {"box": "box_loss", "class": "class_loss", "DFL": "dfl_loss"},
        "Validation": {"mAP50": "map50", "mAP50-95": "map50_95"},
    }
    with _figure(path, 10, 4) as figure:
        for axes, (title, lines) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            for label, field in lines.items():
                known = [epoch for epoch in history if getattr(epoch, field) is not None]
                axes.plot([e.epoch for e in known], [getattr(e, field) for e in known], ".-", label=label)
            axes.set(title=title, xlabel="epoch", ylim=(0, None))
            axes.legend()


def plot_overlaid(
    histories: Mapping[str, Sequence[Sequence[Epoch]]],
    precision_curves: Mapping[str, Sequence[Sequence[float]]],
    path: Path,
) -> None:
    """Both are by contender, and then by run."""
    panels = {
        "Validation mAP50": "map50",
        "Validation mAP50-95": "map50_95",
        "Training class loss": "class_loss",  # box losses of two kinds would not compare
    }
    with _figure(path, 12, 7.5) as figure:
        *by_epoch, by_recall = figure.subplots(2, 2).flat
        for number, (name, runs) in enumerate(histories.items()):
            style = {"color": f"C{number % 10}", "linestyle": ("-", "--", ":")[number // 10 % 3]}
            for axes, field in zip(by_epoch, panels.values(), strict=True):
                points = [(e.epoch, getattr(e, field)) for run in runs for e in run]
                _band(axes, [point for point in points if point[1] is not None], marker=".", **style)
            recalls = np.linspace(0, 1, len(precision_curves[name][0]))
            points = [point for curve in precision_curves[name] for point in zip(recalls, curve, strict=True)]
            _band(by_recall, points, **style)
        for axes, title in zip(by_epoch, panels, strict=True):
            axes.set(title=title, xlabel="epoch", ylim=(0, None))
            axes.locator_params("x", integer=True)
        by_recall.set(title="Precision at IoU 0.5", xlabel="recall", xlim=(0, 1), ylim=(0, 1.02))
        figure.legend(by_recall.lines, list(histories), loc="outside lower center", ncols=3)


def _band(axes: Axes, points: Sequence[tuple[float, float]], **style: Any) -> None:
    """The mean of the values at each x, and their range."""
    x, y = np.array(points).T
    steps = np.unique(x)
    low, mean, high = ([reduce(y[x == step]) for step in steps] for reduce in (np.min, np.mean, np.max))
    axes.plot(steps, mean, **style)
    axes.fill_between(steps, low, high, color=style["color"], alpha=0.15, linewidth=0)


def plot_precision(curves: Mapping[str, Sequence[float]], path: Path) -> None:
    with _figure(path, 8, 5) as figure:
        axes = figure.subplots()
        lines = [axes.plot(np.linspace(0, 1, len(curve)), curve)[0] for curve in curves.values()]
        axes.set(title="IoU 0.5", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        figure.legend(lines, list(curves), loc="outside right upper", ncols=1 + len(curves) // 24)


def plot_confusion(matrix: Sequence[Sequence[int]], classes: Sequence[str], path: Path) -> None:
    counts, names = np.array(matrix), [*classes, "background"]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = min(4 + 0.35 * len(names), 30)
    with _figure(path, side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="found", ylabel="true")
