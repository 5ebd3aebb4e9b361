"""`pestwatch train`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .console import note, print_table, progress

if TYPE_CHECKING:
    from ..models.data.dataset import Dataset
    from ..models.training.trainer import Trainer

_LEAKS_SHOWN = 5


@click.command()
@click.argument("recipe", default="ranger", metavar="[ARCHITECTURE|RECIPE|CHECKPOINT]")
@click.option("--data", required=True, metavar="YAML", help="A data YAML, a COCO JSON file or a folder.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@click.option("--epochs", type=click.IntRange(1), metavar="N")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), metavar="X", help="In place of epochs.")
@click.option("--size", type=int, metavar="PIXELS", help="The input's side, a multiple of 32.")
@click.option("--batch", type=click.IntRange(2), metavar="N", help="Images a step, over all devices.")
@click.option("--seed", type=click.IntRange(0), metavar="N")
@click.option("--weights", metavar="FILE", help="Start from the weights of this checkpoint that fit.")
@click.option("--backbone", metavar="NAME|PATH|none", help="ranger's first weights. Default: from the hub.")
@click.option(
    "--teacher", type=Path, metavar="MODEL", help="Learn from this model: --data may be unlabelled."
)
@click.option("--teacher-scale", type=float, metavar="X", help="The --scale at which the teacher runs.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Any recipe setting: switches.kan=false."
)
def command(recipe: str, data: str, out: Path, device: str, changes: tuple[str, ...], **options: Any) -> None:
    """Train a detector, by default ranger, or fine-tune one. Run the same command again to resume it."""
    overrides = parse_changes(changes)

    from ..models.data.dataset import load_dataset
    from ..models.scout.teaching import taught
    from ..models.training.devices import join_team
    from ..models.training.recipe import load_recipe
    from ..models.training.trainer import Trainer

    teacher, teacher_scale = options.pop("teacher"), options.pop("teacher_scale")
    if options["epochs"]:
        overrides["minutes"] = None
    settings = load_recipe(recipe, overrides | {k: v for k, v in options.items() if v is not None})
    with join_team(device) as team:
        if teacher:
            settings, dataset = taught(settings, teacher, teacher_scale, data, out, team)
        else:
            dataset = load_dataset(data)
        trainer = Trainer(settings, dataset, out, team)
        if team.leads:
            _describe(dataset)
            _follow(trainer, f"{team.size} x {team.device.type}" if team.size > 1 else team.device.type)
        else:
            list(trainer.epochs())


def parse_changes(changes: tuple[str, ...]) -> dict[str, Any]:
    if malformed := [change for change in changes if "=" not in change]:
        raise click.BadParameter(f"'{malformed[0]}' is not KEY=VALUE.", param_hint="--set")

    from ..models.training.recipe import parse_yaml

    return {key: parse_yaml(value, key) for key, value in (change.split("=", 1) for change in changes)}


def _describe(dataset: Dataset) -> None:
    from ..models.data.survey import survey

    found = survey(dataset)
    rows: list[list[object]] = [["(photos)", *map(len, dataset.splits.values()), ""]]
    for name in dataset.classes:
        sides = " / ".join(f"{side:.0f}" for side in found.sides.get(name, ()))
        rows.append([name, *(boxes[name] for boxes in found.boxes.values()), sides])
    print_table(["class", *found.boxes, "side in pixels: 5% / median / 95%"], rows)
    if dataset.split_here:
        note("The set has no validation photos, so it was split by class; `eval` splits it the same way.")
    if found.leaks:
        note(f"Validation photos that copy a training photo, and so flatter the scores: {len(found.leaks)}.")
    for copy, original in found.leaks[:_LEAKS_SHOWN]:
        note(f"  {copy} copies {original}")


def _follow(trainer: Trainer, devices: str) -> None:
    from ..models.plots import plot_training
    from ..models.training.run_folder import best_epoch

    recipe, manifest = trainer.recipe, trainer.manifest
    scale = f"a long side of {manifest.long_side}" if manifest.long_side else f"scale {manifest.scale:g}"
    view = (
        "whole photos" if manifest.tile == "off" else f"crops at {scale}, which `detect` will tile to match"
    )
    note(f"Training {recipe.architecture} on {devices} at {recipe.size} pixels, on {view}.")
    if trainer.history:
        note(f"Resuming after epoch {len(trainer.history)}.")
    with progress("Training", 1) as update:
        for e in trainer.epochs(update):
            scores = "" if e.map50 is None else f"  mAP50 {e.map50:.3f}  mAP50-95 {e.map50_95:.3f}"
            losses = f"box {e.box_loss:.3f}  class {e.class_loss:.3f}  DFL {e.dfl_loss:.3f}"
            print(f"epoch {e.epoch:3}  {e.seconds:5.0f} s  {losses}{scores}", flush=True)
    plot_training(trainer.history, trainer.folder.path / "curves.png")
    if best := best_epoch(trainer.history):
        note(f"The best epoch, {best.epoch} (mAP50 {best.map50:.3f}), is in {trainer.folder.best}.")
