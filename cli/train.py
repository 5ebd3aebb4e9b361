"""`pestwatch train`."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..edge.core.heap import keep_freed_memory
from .console import note, print_table, progress

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from ..models.data.dataset import Dataset
    from ..models.training.trainer import Trainer

_SECONDS_BETWEEN_NOTES = 30


@click.command()
@click.argument("recipe", default="ranger", metavar="[ARCHITECTURE|RECIPE|CHECKPOINT]")
@click.option("--data", required=True, metavar="YAML", help="A data YAML, a COCO JSON file or a folder.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@click.option("--epochs", type=click.IntRange(1), metavar="N")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), metavar="X", help="In place of epochs.")
@click.option("--size", type=int, metavar="PIXELS", help="A multiple of 32. Default: to suit the data.")
@click.option("--batch", type=click.IntRange(2), metavar="N", help="Images a step, over all devices.")
@click.option("--seed", type=click.IntRange(0), metavar="N")
@click.option("--weights", metavar="FILE", help="Start from the weights of this checkpoint that fit.")
@click.option("--backbone", metavar="NAME|PATH|none", help="ranger's first weights. Default: from the hub.")
@click.option(
    "--teacher",
    type=Path,
    metavar="MODEL",
    help="Learn from this model, or `bundled`: --data may be unlabelled.",
)
@click.option("--teacher-scale", type=float, metavar="X", help="The --scale at which the teacher runs.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Any recipe setting: switches.kan=false."
)
def command(recipe: str, data: str, out: Path, device: str, changes: tuple[str, ...], **options: Any) -> None:
    """Train a detector, by default ranger, or fine-tune one: a checkpoint, or `bundled`.

    Run the same command again to resume it.
    """
    overrides = parse_changes(changes)

    from ..models.data.dataset import load_dataset
    from ..models.data.survey import copy_warnings
    from ..models.scout.teaching import taught
    from ..models.training.process_group import join_group
    from ..models.training.recipe import load_recipe
    from ..models.training.trainer import Trainer

    teacher, teacher_scale = options.pop("teacher"), options.pop("teacher_scale")
    if options["epochs"]:
        overrides["minutes"] = None
    settings = load_recipe(recipe, overrides | {k: v for k, v in options.items() if v is not None})
    keep_freed_memory()
    with join_group(device) as group:
        if teacher:
            labelled = taught(settings, teacher, teacher_scale, data, out) if group.is_main else None
            labelled = group.broadcast(labelled)
            assert labelled is not None
            settings, dataset = labelled
        else:
            dataset = load_dataset(data, settings.split)
        if not group.is_main:
            list(Trainer(settings, dataset, out, group).epochs())
            return
        note(f"Reading {len(dataset.photos('all'))} photos.")
        trainer = Trainer(settings, dataset, out, group)
        describe(dataset, copy_warnings(dataset))
        follow(trainer, f"{group.size} x {group.device.type}" if group.size > 1 else group.device.type)


def parse_changes(changes: tuple[str, ...]) -> dict[str, Any]:
    if malformed := [change for change in changes if "=" not in change]:
        raise click.BadParameter(f"'{malformed[0]}' is not KEY=VALUE.", param_hint="--set")

    from ..models.training.recipe import parse_yaml

    return {key: parse_yaml(value, key) for key, value in (change.split("=", 1) for change in changes)}


def describe(dataset: Dataset, warnings: Iterable[str]) -> None:
    from ..models.data.survey import survey

    found = survey(dataset)
    rows: list[list[object]] = [["(photos)", *map(len, dataset.splits.values()), ""]]
    for name in dataset.classes:
        sides = " / ".join(f"{side:.0f}" for side in found.sides.get(name, ()))
        rows.append([name, *(boxes[name] for boxes in found.boxes.values()), sides])
    print_table(["class", *found.boxes, "side in pixels: 5% / median / 95%"], rows)
    if dataset.split_here:
        note("The set has no validation photos, so it was split by class; `eval` splits it the same way.")
    for line in warnings:
        note(line)


def follow(trainer: Trainer, devices: str) -> None:
    from ..models.plots import plot_training
    from ..models.training.folder import best_epoch

    recipe, manifest = trainer.recipe, trainer.manifest
    scale = f"scale {manifest.scale:g}"
    if manifest.insect_side or manifest.long_side:
        scale = "each photo's own scale" if manifest.insect_side else f"a long side of {manifest.long_side}"
    view = (
        "whole photos" if manifest.tile == "off" else f"crops at {scale}, which `detect` will tile to match"
    )
    note(f"Training {recipe.architecture} on {devices} at {recipe.size} pixels, on {view}.")
    if trainer.history:
        note(f"Resuming after epoch {len(trainer.history)}.")
    with progress("Training", 1) as update:
        status = _Status(update)
        for e in trainer.epochs(status.on_step, status.on_validated_photo):
            scores = "" if e.map50 is None else f"  mAP50 {e.map50:.3f}  mAP50-95 {e.map50_95:.3f}"
            losses = f"box {e.box_loss:.3f}  class {e.class_loss:.3f}"
            losses += f"  DFL {e.dfl_loss:.3f}" if e.dfl_loss else ""  # only a head with bins has it
            print(f"epoch {e.epoch:3}  {e.seconds:5.0f} s  {losses}{scores}", flush=True)
            status.on_epoch()
    plot_training(trainer.history, trainer.folder.path / "curves.png")
    if best := best_epoch(trainer.history):
        note(f"The best epoch, {best.epoch} (mAP50 {best.map50:.3f}), is in {trainer.folder.best}.")
    if failure := trainer.failure_to_learn():
        note(f"Warning: {failure}")


class _Status:
    """Moves a terminal's bar. A log has none, so it gets a line whenever it has been silent for long."""

    def __init__(self, update_bar: Callable[[float, str], None]) -> None:
        self._update_bar = update_bar
        self._progress, self._photos, self._spoke = 0.0, 0, time.monotonic()

    def on_step(self, progress: float) -> None:
        self._progress = progress
        self._show("Training")

    def on_validated_photo(self) -> None:
        self._photos += 1
        self._show(f"Validating, photo {self._photos}")

    def on_epoch(self) -> None:
        self._photos, self._spoke = 0, time.monotonic()

    def _show(self, activity: str) -> None:
        self._update_bar(self._progress, activity)
        if time.monotonic() - self._spoke >= _SECONDS_BETWEEN_NOTES and not sys.stderr.isatty():
            self._spoke = time.monotonic()
            note(f"{activity}; {self._progress:.1%} of the run is done.")
