"""`pestwatch eval`."""

from __future__ import annotations

import math
from dataclasses import asdict, astuple
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .console import note, print_table, progress, write_json
from .options import (
    conf_option,
    engine_option,
    json_option,
    names_option,
    open_detector,
    scale_option,
    tile_option,
)

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from ..edge.detect.detector import Detector
    from ..models.data.photos import LabelledPhoto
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
@names_option
@click.option(
    "--iou",
    type=click.FloatRange(0.01, 1),
    default=0.5,
    show_default=True,
    metavar="X",
    help="The overlap that makes a box right, in every figure but mAP.",
)
@click.option(
    "--plots",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Draw PR curves, the confusion matrix and a gallery of mistakes.",
)
@click.option("--heat-maps", is_flag=True, help="With --plots: where a checkpoint sees insects, by Grad-CAM.")
@click.option("--robustness", is_flag=True, help="Also score under blur, glare, low light and occlusion.")
@click.option("--keep-thresholds", is_flag=True, help="Write the best thresholds into the model's manifest.")
@json_option
def command(
    model: Path,
    data: str,
    split: str,
    engine: str,
    iou: float,
    plots: Path | None,
    heat_maps: bool,
    robustness: bool,
    keep_thresholds: bool,
    json_file: str | None,
    **settings: Any,
) -> None:
    """Score a model on labelled photos, as `detect` runs it."""
    from ..edge.model.description import is_checkpoint

    if keep_thresholds and (split in ("test", "all") or any(map(settings.get, ("tile", "scale", "names")))):
        raise click.UsageError(
            "--keep-thresholds takes the model's own framing and classes, and no test photos."
        )
    if math.isnan(iou):
        raise click.BadParameter("nan is no number.", param_hint="--iou")
    if heat_maps and not (plots and is_checkpoint(model)):
        raise click.UsageError("--heat-maps takes --plots DIR, and a checkpoint: ONNX has no gradients.")

    from ..models.data.dataset import load_dataset
    from ..models.data.survey import copy_warnings
    from ..models.evaluation.conditions import CONDITIONS, under
    from ..models.evaluation.predictions import unnamed_class
    from ..models.evaluation.report import evaluate

    dataset = load_dataset(data)
    photos = dataset.photos(split)
    if dataset.split_here and split != "all":
        note(f"The set has no split of its own: scoring the {split} share. --split all scores every photo.")
    for line in copy_warnings(dataset, [split]):
        note(line)
    conditions = list(CONDITIONS) if robustness else []
    done, total = count(1), 2 * len(photos) * (1 + len(conditions))
    with open_detector(model, engine, **settings) as detector, progress("Scoring", total) as update:
        if len(detector.classes) == 1 and len(dataset.classes) > 1:
            note(f"The model has one class, so every label counts as '{detector.classes[0]}'.")
        scored = [name for name in detector.classes if name != unnamed_class(detector, photos)]
        unjudged = [name for name in scored if not photos[0].exhaustive([name])[0]]
        if unjudged:
            note(
                f"The set does not box every {', '.join(unjudged)}, so no such box counts as false: "
                "for those, go by recall alone."
            )
        score = partial(evaluate, detector, photos, lambda: update(next(done)), min_iou=iou)
        report = score()
        worse = {name: score(partial(under, name)) for name in conditions}

    if json_file:
        record = {"model": str(model), "engine": detector.engine.name, "split": split, "iou": iou}
        record |= asdict(report)
        brief = {
            name: {k: v for k, v in asdict(each).items() if k != "photos"} for name, each in worse.items()
        }
        write_json(record | ({"conditions": brief} if worse else {}), json_file)
    if json_file != "-":
        _print(report)
        if worse:
            _print_conditions({"as taken": report, **worse})
    if report.truncated_photos:
        note(f"The model capped its boxes on {report.truncated_photos} photos; their counts are too low.")
    if report.refused_photos:
        note(f"{report.refused_photos} photos are too dark or overexposed; their insects count as missed.")
    if plots:
        _draw(report, photos, detector, plots, heat_maps)
    if keep_thresholds:
        from ..models.evaluation.thresholds import store_thresholds

        judged = [name for name, item in report.classes.items() if item.scores.boxes and name not in unjudged]
        store_thresholds(detector.model, {name: report.classes[name].best_threshold for name in judged})
        note(f"{model} now keeps these best thresholds.")


def _draw(
    report: Report, photos: Sequence[LabelledPhoto], detector: Detector, folder: Path, heat_maps: bool
) -> None:
    from ..models.evaluation.gallery import write_gallery
    from ..models.plots import plot_confusion, plot_precision

    curves = {name: item.precision_curve for name, item in report.classes.items() if item.precision_curve}
    plot_precision(curves, folder / "precision-recall.png")
    plot_confusion(report.confusion_matrix, detector.classes, folder / "confusion.png")
    files = {}
    if heat_maps:
        from ..models.checkpoint import load_checkpoint
        from ..models.evaluation.heat_maps import HeatMaps

        maps = HeatMaps(detector, load_checkpoint(detector.model.path).network)
        with progress("Drawing heat maps", len(photos)) as update:
            for number, photo in enumerate(photos, 1):  # numbered, since two folders may share a name
                files[photo] = folder / "heat-maps" / f"{number:04}-{photo.path.stem[:60]}.jpg"
                maps.write(photo, files[photo])
                update(number)
    write_gallery(report, photos, folder / "mistakes.html", files)
    note(f"The mistakes are drawn in {folder / 'mistakes.html'}.")


def _print_conditions(reports: Mapping[str, Report]) -> None:
    rows = [
        [name, *_scores(each.overall)[1:], *_counts(each.count_error), each.refused_photos]
        for name, each in reports.items()
    ]
    click.echo()
    print_table(["photos", *_SCORES[1:], "count error", "bias", "refused"], rows)


def _scores(values: Scores) -> list[object]:
    return [values.boxes, *("-" if value is None else f"{value:.3f}" for value in astuple(values)[1:])]


def _counts(error: CountError) -> list[str]:
    return [f"{error.mean_absolute:.2f}", f"{error.bias:+.2f}"]


def _print(report: Report) -> None:
    rows = [["all", *_scores(report.overall), *_counts(report.count_error), "", ""]]
    for name, item in report.classes.items():
        thresholds = f"{item.threshold:.2f}", f"{item.best_threshold:.2f}"
        rows.append([name, *_scores(item.scores), *_counts(item.count_error), *thresholds])
    print_table(["class", *_SCORES, "count error", "bias", "threshold", "best"], rows)
    click.echo()
    print_table(["size", *_SCORES], [[size, *_scores(values)] for size, values in report.sizes.items()])
    click.echo()
    print_table(["mistake", "boxes"], [[k.replace("_", " "), v] for k, v in asdict(report.mistakes).items()])
    relative = report.count_error.relative
    share = "" if relative is None else f" In all they are off by {relative:.1%} of the true count."
    click.echo(f"\nCount error and bias are per photo, over {len(report.photos)} photos.{share}")
