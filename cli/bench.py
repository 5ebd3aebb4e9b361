"""`pestwatch bench`."""

from __future__ import annotations

import re
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from . import options
from .console import note, print_table, write_json

if TYPE_CHECKING:
    from ..benchmarks.speed import Precision, Row


def _parse_frame(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int] | Path:
    if not (found := re.fullmatch(r"(\d+)x(\d+)", text)):
        return Path(text)
    size = int(found[1]), int(found[2])
    if not 64 <= min(size) <= max(size) <= min(10_000, 4 * min(size)):
        raise click.BadParameter("give sides of 64 to 10000 pixels, one at most four times the other")
    return size


@click.command()
@click.argument("subject", required=False, metavar="[MODEL|ARCHITECTURE]")
@click.option("--papers", is_flag=True, help="The papers' models and baselines, by the papers' protocol.")
@click.option(
    "--engine",
    "engines",
    multiple=True,
    type=options.engine_choice,
    help="Default: all that work.",
)
@click.option("--precision", "precisions", multiple=True, type=click.Choice(["fp32", "fp16", "int8"]))
@click.option(
    "--frame",
    default="1920x1080",
    callback=_parse_frame,
    metavar="WxH|PHOTO",
    help="The size of a simulated card (default: 1920x1080), or a photo of your own.",
)
@click.option("--insects", type=click.IntRange(0, 10_000), default=50, help="On the simulated card.")
@click.option("--size", type=click.IntRange(64, 4096), metavar="PIXELS", help="A checkpoint's input size.")
@options.tile_option
@options.scale_option
@click.option(
    "--cameras",
    type=click.IntRange(0, 256),
    default=4,
    help="How many to time at once (default: 4). With 0, no video or tiled photo is timed either.",
)
@click.option("--peer", is_flag=True, help="Also time Ultralytics, on one of its .pt files.")
@click.option("--seconds", type=click.FloatRange(0, 3600), default=2.0, help="For each measurement.")
@options.json_option
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE.png")
def command(
    subject: str | None,
    papers: bool,
    engines: tuple[str, ...],
    precisions: tuple[Precision, ...],
    frame: tuple[int, int] | Path,
    insects: int,
    size: int | None,
    cameras: int,
    peer: bool,
    seconds: float,
    json_file: str | None,
    plot: Path | None,
    **settings: Any,
) -> None:
    """Measure speed, latency, memory and power. On frames in memory, a video, cameras and a tiled photo."""
    if papers and (subject or engines or precisions or size or any(settings.values())):
        raise click.UsageError("--papers fixes the models, the engines and the size.")
    if peer and not (subject or "").lower().endswith(".pt"):
        raise click.UsageError("--peer needs an Ultralytics .pt file as the model.")
    if peer and not find_spec("ultralytics"):
        raise click.UsageError("--peer needs Ultralytics; run: pip install ultralytics")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.BadParameter("give a .png, .svg or .pdf file.", param_hint="--plot")

    from ..benchmarks.speed import Bench
    from ..edge.app.simulation import scattered_card
    from ..edge.capture.photo import read_photo
    from ..edge.core.machine import describe_machine

    if plot:
        from ..benchmarks.plot import plot_speed  # now, so that a missing library costs no measurement

    frame = (640, 640) if papers else frame
    image = read_photo(frame) if isinstance(frame, Path) else scattered_card(frame, insects)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(image, insects, Path(folder), seconds, size, settings, 0 if papers else cameras)
        rows = list(bench.paper_rows() if papers else bench.rows(subject, engines, precisions))
        peer_rows = list(bench.peer_rows(Path(subject))) if peer and subject else []

    machine, file = describe_machine(), sys.stderr if json_file == "-" else sys.stdout
    hardware = "; ".join(machine[part] for part in ("board", "gpu", "cpu") if part in machine)
    title = f"{image.shape[1]}x{image.shape[0]} frames, on {hardware}"
    (_print_papers if papers else _print_speed)(rows, title, file)
    if peer_rows:
        lines = [[f"batch {row['batch']}, {row['precision']}", f"{row['fps']:.1f}"] for row in peer_rows]
        print_table(["Ultralytics", "frames a second"], lines, "The peer, on the same frames", file)
    if json_file:
        results = {"results": rows, "peer": peer_rows}
        write_json({"machine": machine, "frame": image.shape[1::-1], **results}, json_file)
    if plot:
        plot.parent.mkdir(parents=True, exist_ok=True)
        plot_speed(rows, title, plot)


def _print_speed(rows: list[Row], title: str, file: TextIO) -> None:
    """A column a row, since there are more measures than engines."""
    measures: dict[str, dict[int, str]] = {}
    for column, row in enumerate(rows):
        figures = {
            "frames a second": row["fps"],
            **{f"latency {name}, ms": value for name, value in row["latency_ms"].items()},
            **{f"  {name}, ms": value for name, value in row["stages_ms"].items()},
            **_whole_job_figures(row["whole_jobs"]),
            "host memory, MB": row["host_megabytes"],
            "GPU memory, MB": row["gpu_megabytes"],
            "model, MB": row["model_megabytes"],
            "start-up, s": row["startup_seconds"],
            "watts": row["watts"],
            "joules a frame": row["joules_a_frame"],
        }
        cells = {name: f"{value:.{0 if value >= 100 else 2}f}" for name, value in figures.items() if value}
        for name, cell in (
            cells | {"input": "{}x{}".format(*row["input"]), "boxes": str(row["boxes"])}
        ).items():
            measures.setdefault(name, {})[column] = cell
    lines = [
        [name, *(cells.get(column, "-") for column in range(len(rows)))] for name, cells in measures.items()
    ]
    print_table(
        [rows[0]["model"], *(f"{row['engine']} {row['precision']}" for row in rows)], lines, title, file
    )


def _whole_job_figures(jobs: Row | None) -> dict[str, float]:
    if not jobs:
        return {}
    return {
        "H.264 video, frames a second": jobs["video_fps"],
        f"cameras ({jobs['cameras']}), frames a second in all": jobs["cameras_fps"],
        "  CPU time a frame, ms": jobs["camera_cpu_ms"],
        f"JPEG photo in {jobs['photo_tiles']} tiles, ms": jobs["photo_ms"],
    }


def _print_papers(rows: list[Row], title: str, file: TextIO) -> None:
    lines = [
        [
            row["model"],
            f"{row['engine']} {row['precision']}",
            f"{1000 / row['mean_latency_ms']:.1f}",
            f"{row['mean_latency_ms']:.2f}",
            f"{row['gpu_megabytes']:.0f}" if row["gpu_megabytes"] else "-",
            f"{row['model_megabytes']:.1f}",
            f"{row['published_on']}: {row['published']}"
            if row["published"] and row["engine"] == "eager"
            else "",
        ]
        for row in rows
    ]
    print_table(["model", "engine", "FPS", "ms", "GPU MB", "file MB", "published"], lines, title, file)
    note(
        "One frame at a time. A published figure is comparable only if your card is the one named beside it."
    )
