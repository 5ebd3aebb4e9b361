"""Epoch time and mAP of one network, trained from scratch by pestwatch and by Ultralytics in turn.

    python -m pestwatch.benchmarks.training DATA_YAML --epochs 3

Each trains in a fresh process, with the same threads, and validates after every epoch. An epoch's time
runs from the end of the one before, so it includes validation and saving and leaves out the start-up.
Both final models are scored by `pestwatch eval`'s code.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import torch

from ..cli.console import print_table, write_json
from ..cli.options import json_option
from ..edge.core.heap import keep_freed_memory
from ..edge.core.machine import usable_cores
from ..models.data.dataset import load_dataset
from ..models.evaluation.report import evaluate
from ..models.torch_engine import open_detector
from ..models.training.process_group import join_group
from ..models.training.recipe import load_recipe
from ..models.training.trainer import Trainer


@dataclass(frozen=True)
class Job:
    data: Path
    architecture: str
    size: int
    batch: int
    epochs: int
    seed: int
    threads: int


def train_pestwatch(job: Job, out: Path, mixed_precision: bool = True) -> tuple[list[float], Path]:
    """When each epoch ended, and the best checkpoint."""
    torch.set_num_threads(job.threads)
    keep_freed_memory()
    settings = {"size": job.size, "batch": job.batch, "epochs": job.epochs, "seed": job.seed}
    recipe = load_recipe(
        job.architecture, settings | {"mixed_precision": mixed_precision, "validate_every": 1}
    )
    with join_group() as group:
        trainer = Trainer(recipe, load_dataset(job.data), out, group)
        return [time.perf_counter() for _ in trainer.epochs()], trainer.folder.best


def train_ultralytics(job: Job, out: Path) -> tuple[list[float], Path]:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ["YOLO_CONFIG_DIR"] = str(out.parent)
    multiprocessing.set_start_method(None, force=True)  # its workers start as in a user's script
    from ultralytics.models import YOLO

    ends: list[float] = []
    model = YOLO(f"{job.architecture}.yaml")
    # It picks a thread count of its own, which leaves one core idle.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(job.threads))
    model.add_callback("on_model_save", lambda _: ends.append(time.perf_counter()))
    settings = {
        "imgsz": job.size,
        "batch": job.batch,
        "nbs": job.batch,
        "epochs": job.epochs,
        "seed": job.seed,
    }
    model.train(data=job.data, project=out.parent, name=out.name, cache="ram", plots=False, **settings)
    return ends, out / "weights" / "best.pt"


def measure(job: Job, float32: bool) -> list[dict[str, Any]]:
    entrants: list[tuple[Any, ...]] = [("pestwatch", train_pestwatch), ("Ultralytics", train_ultralytics)]
    if float32:
        entrants.insert(1, ("pestwatch, float32", train_pestwatch, False))
    photos, results = load_dataset(job.data).photos("val"), []
    for name, train, *options in entrants:
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh:
            ends, best = fresh.submit(train, job, Path(folder, "run"), *options).result()
            scores = evaluate(open_detector(best), photos).overall
        seconds = [later - earlier for earlier, later in pairwise(ends)]
        results.append(
            {"trainer": name, "epoch_seconds": seconds, "map50": scores.map50, "map50_95": scores.map50_95}
        )
    return results


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path))
@click.option("--architecture", type=click.Choice(["yolov8n", "yolo11n", "yolo12n"]), default="yolo11n")
@click.option("--size", default=192, show_default=True)
@click.option("--batch", default=16, show_default=True)
@click.option("--epochs", type=click.IntRange(2), default=40, show_default=True)
@click.option("--seed", default=42, show_default=True)
@click.option("--threads", type=click.IntRange(1), default=usable_cores, help="Default: every core.")
@click.option("--float32", is_flag=True, help="Also time pestwatch without mixed precision.")
@json_option
def main(float32: bool, json_file: str | None, **job: Any) -> None:
    results = measure(Job(**job), float32)
    if json_file:
        write_json(results, json_file)
    if json_file != "-":
        rows = [
            [
                r["trainer"],
                f"{statistics.median(r['epoch_seconds']):.1f}",
                f"{r['map50']:.3f}",
                f"{r['map50_95']:.3f}",
            ]
            for r in results
        ]
        print_table(["trainer", "seconds an epoch, median", "mAP50", "mAP50-95"], rows)


if __name__ == "__main__":
    main()
