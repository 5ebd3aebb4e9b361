"""Cross-validation of a recipe over traps: each photo is scored by a model that never saw its trap.

    python -m pestwatch.benchmarks.folds RECIPE DATA_YAML --out DIR [--set epochs=8] [--only 1]

A trap is the part of a photo's name before the first dot. Only the `train` photos are used.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from ..cli.console import print_table
from ..cli.train import parse_changes
from ..edge.core.detections import Detections
from ..models.data.dataset import Dataset, load_dataset
from ..models.data.photos import LabelledPhoto
from ..models.evaluation.average_precision import precision_table
from ..models.evaluation.predictions import candidates, true_boxes
from ..models.torch_engine import open_detector
from ..models.training.recipe import load_recipe
from ..models.training.trainer import Trainer
from .race import f1


def folds_by_trap(photos: Sequence[LabelledPhoto], count: int) -> list[list[LabelledPhoto]]:
    """Whole traps, with about as many photos in each fold."""
    traps = [photo.path.name.partition(".")[0] for photo in photos]
    folds: list[list[LabelledPhoto]] = [[] for _ in range(count)]
    for trap, _ in Counter(traps).most_common():
        min(folds, key=len).extend(photo for photo, its in zip(photos, traps, strict=True) if its == trap)
    return folds


def _row(threshold: float, truth: Sequence[Detections], found: Sequence[Detections]) -> list[str]:
    kept = [boxes.xyxy[boxes.score > threshold] for boxes in found]
    errors = np.array([len(ours) / max(len(true), 1) - 1 for ours, true in zip(kept, truth, strict=True)])
    agreement = f1(kept, [true.xyxy for true in truth])
    return [f"{threshold:.3f}", f"{agreement:.3f}", f"{abs(errors).mean():.1%}", f"{errors.mean():+.1%}"]


@click.command(help=__doc__)
@click.argument("recipe")
@click.argument("data")
@click.option("--out", required=True, type=Path)
@click.option("--folds", default=3, show_default=True)
@click.option("--only", type=int, multiple=True, help="Just this fold, from 1.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE")
def main(
    recipe: str, data: str, out: Path, folds: int, only: tuple[int, ...], changes: tuple[str, ...]
) -> None:
    settings, dataset = load_recipe(recipe, parse_changes(changes)), load_dataset(data)
    parts, truth, found = folds_by_trap(dataset.photos("train"), folds), [], []
    for number in only or range(1, folds + 1):
        held_out = parts[number - 1]
        rest = [photo for part in parts if part is not held_out for photo in part]
        fold = Dataset(dataset.classes, {"train": rest, "val": held_out})
        trainer = Trainer(settings, fold, out / f"fold-{number}")
        list(trainer.epochs())
        truth += true_boxes(held_out, dataset.classes)
        found += candidates(open_detector(trainer.folder.last), held_out)  # `best` was chosen on them
    title = "mAP50 {:.3f}, mAP50-95 {:.3f}".format(
        *precision_table(truth, found, len(dataset.classes)).mean()
    )
    rows = [_row(threshold, truth, found) for threshold in np.arange(0.2, 0.6, 0.025)]
    print_table(["threshold", "F1", "count error a photo", "bias"], rows, title)


if __name__ == "__main__":
    main()
