"""`pestwatch eval`."""

from __future__ import annotations

from dataclasses import asdict, astuple
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .console import note, print_table, progress, write_json
from .options import conf_option, engine_option, json_option, open_detector, scale_option, tile_option

if TYPE_CHECKING:
    from ..models.evaluation.report import CountError, Report, Scores

_SCORES = ("boxes", "P", "R", "F1", "mAP50", "mAP50-95")


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--data", required=True, metavar="YAML", help="A data YAML, a COCO JSON file or a folder.")
@click.option("--split", type=click.Choice(["val", "test", "train", "all"]), default="val", show_default=True)
@engine_option
@conf_option
@tile_option
@scale_option
@click.option(
    "--plots",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Draw PR curves and the confusion matrix.",
)
@click.option("--keep-thresholds", is_flag=True, help="Write the best thresholds into the model's manifest.")
@json_option
def command(
    model: Path,
    data: str,
    split: str,
    engine: str,
    plots: Path | None,
    keep_thresholds: bool,
    json_file: str | None,
    **settings: Any,
) -> None:
    """Score a model on labelled photos, as `detect` runs it."""
    if keep_thresholds and (split in ("test", "all") or settings["tile"] or settings["scale"]):
        raise click.UsageError("--keep-thresholds takes the model's own framing, and no test photos.")

    from ..models.data.dataset import load_dataset
    from ..models.data.survey import copy_warnings
    from ..models.evaluation.report import evaluate

    dataset = load_dataset(data)
    photos = dataset.photos(split)
    if dataset.split_here and split != "all":
        note(f"The set has no split of its own: scoring the {split} share. --split all scores every photo.")
    for line in copy_warnings(dataset, [split]):
        note(line)
    done = count(1)
    with open_detector(model, engine, **settings) as detector, progress("Scoring", 2 * len(photos)) as update:
        if len(detector.classes) == 1 and len(dataset.classes) > 1:
            note(f"The model has one class, so every label counts as '{detector.classes[0]}'.")
        unjudged = [name for name in detector.classes if not photos[0].exhaustive([name])[0]]
        if unjudged:
            note(
                f"The set does not box every {', '.join(unjudged)}, so no such box counts as false: "
                "go by recall alone."
            )
        report = evaluate(detector, photos, lambda: update(next(done)))

    if json_file:
        write_json(
            {"model": str(model), "engine": detector.engine.name, "split": split, **asdict(report)}, json_file
        )
    if json_file != "-":
        _print(report)
    if report.truncated_photos:
        note(f"The model capped its boxes on {report.truncated_photos} photos; their counts are too low.")
    if plots:
        from ..models.plots import plot_confusion, plot_precision

        curves = {name: item.precision_curve for name, item in report.classes.items() if item.precision_curve}
        plot_precision(curves, plots / "precision-recall.png")
        plot_confusion(report.confusion_matrix, detector.classes, plots / "confusion.png")
    if keep_thresholds:
        from ..models.evaluation.thresholds import store_thresholds

        judged = [name for name, item in report.classes.items() if item.scores.boxes and name not in unjudged]
        store_thresholds(detector.model, {name: report.classes[name].best_threshold for name in judged})
        note(f"{model} now keeps these best thresholds.")


def _print(report: Report) -> None:
    def scores(values: Scores) -> list[object]:
        return [values.boxes, *("-" if value is None else f"{value:.3f}" for value in astuple(values)[1:])]

    def counts(error: CountError) -> list[str]:
        return [f"{error.mean_absolute:.2f}", f"{error.bias:+.2f}"]

    rows = [["all", *scores(report.overall), *counts(report.count_error), "", ""]]
    for name, item in report.classes.items():
        thresholds = f"{item.threshold:.2f}", f"{item.best_threshold:.2f}"
        rows.append([name, *scores(item.scores), *counts(item.count_error), *thresholds])
    print_table(["class", *_SCORES, "count error", "bias", "threshold", "best"], rows)
    click.echo()
    print_table(["size", *_SCORES], [[size, *scores(values)] for size, values in report.sizes.items()])
    click.echo()
    print_table(["mistake", "boxes"], [[k.replace("_", " "), v] for k, v in asdict(report.mistakes).items()])
    relative = report.count_error.relative
    share = "" if relative is None else f" In all they are off by {relative:.1%} of the true count."
    click.echo(f"\nCount error and bias are per photo, over {len(report.photos)} photos.{share}")
