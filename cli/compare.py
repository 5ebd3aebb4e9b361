"""`pestwatch compare`."""

from __future__ import annotations

import re
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..edge.core.errors import PestwatchError
from ..edge.core.heap import keep_freed_memory
from .console import note, print_table, write_json
from .train import describe, follow, parse_changes

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from ..models.comparison.repeats import Repeat
    from ..models.comparison.runs import Run, RunResult
    from ..models.comparison.standings import Figures, Speed
    from ..models.training.process_group import ProcessGroup

_USUAL_SEEDS = 3
_SECONDS_A_TIMING = 1.0


def _parse_pattern(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text)
    except re.error as error:
        raise click.BadParameter(f"it is no regular expression ({error}).") from None


@click.command()
@click.argument("recipes", nargs=-1, required=True, metavar="ARCHITECTURE|RECIPE...")
@click.option("--data", required=True, metavar="YAML", help="A data YAML, a COCO JSON file or a folder.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@click.option("--seeds", type=click.IntRange(1, 100), metavar="N", help=f"Default: {_USUAL_SEEDS}.")
@click.option("--folds", type=click.IntRange(2, 100), metavar="N", help="Cross-validate, in place of seeds.")
@click.option(
    "--group",
    callback=_parse_pattern,
    metavar="REGEX",
    help="Photos share a fold if this part of their paths is the same. Default: a name to its first dot.",
)
@click.option("--ablation", is_flag=True, help="Train every row of the paper's ablation table.")
@click.option("--vary", multiple=True, metavar="KEY=A,B", help="A contender a value: switches.top_k=4,8,16.")
@click.option("--epochs", type=click.IntRange(1), metavar="N")
@click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), metavar="X", help="A run, in place of epochs."
)
@click.option("--size", type=int, metavar="PIXELS", help="A multiple of 32. Default: to suit the data.")
@click.option("--batch", type=click.IntRange(2), metavar="N")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="The first seed.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="A recipe setting, for all.")
def command(
    recipes: tuple[str, ...],
    data: str,
    out: Path,
    seeds: int | None,
    folds: int | None,
    group: re.Pattern[str] | None,
    ablation: bool,
    vary: tuple[str, ...],
    device: str,
    changes: tuple[str, ...],
    **options: Any,
) -> None:
    """Train networks or recipes on equal terms, and test each against the first.

    Run the same command again to resume it, or with more seeds or contenders to add them.
    """
    if seeds and folds:
        raise click.UsageError("Give --seeds or --folds, not both.")
    if group and not folds:
        raise click.UsageError("--group goes with --folds.")
    overrides = parse_changes(changes) | ({"minutes": None} if options["epochs"] else {})
    overrides |= {key: value for key, value in options.items() if value is not None}

    from ..models.comparison.contenders import line_up
    from ..models.comparison.repeats import over_folds, over_seeds
    from ..models.comparison.runs import plan_runs
    from ..models.comparison.standings import overview, paired_table
    from ..models.data.dataset import load_dataset
    from ..models.data.survey import copy_warnings
    from ..models.training.process_group import join_group

    contenders = line_up(recipes, overrides, ablation, _parse_variants(vary))
    terms = contenders[0].recipe
    dataset = load_dataset(data, terms.split)
    if folds:
        repeats = over_folds(dataset, terms.seed, folds, group)
    else:
        repeats = over_seeds(dataset, terms.seed, seeds or _USUAL_SEEDS)
    rounds = plan_runs(contenders, repeats, out)
    copies = list(copy_warnings(dataset, [] if folds else [repeats[0].scored_split]))
    describe(dataset, copies)

    keep_freed_memory()
    results: list[tuple[Run, RunResult]] = []
    with join_group(device) as processes:
        if processes.size > 1:
            raise click.UsageError("compare trains on one device; start it without torchrun.")
        for runs in rounds:
            for run in runs:
                total = len(repeats) * len(runs)
                note(f"Run {len(results) + 1} of {total}: {run.contender.name}, {run.repeat.name}.")
                results.append((run, run.result() or _train(run, processes)))
            _write(results, {}, repeats, copies)
    found, notes = _write(results, {run.contender.name: _speed(run) for run in rounds[0]}, repeats, copies)
    for table in (overview(found), paired_table(found, "mAP50"), paired_table(found, "mAP50-95")):
        click.echo()
        print_table(*table)
    for line in (*notes, f"The whole comparison is in {out / 'comparison.html'}."):
        note(line)


def _parse_variants(vary: Sequence[str]) -> dict[str, list[Any]]:
    from ..models.training.recipe import parse_yaml

    parts = [text.partition("=") for text in vary]
    varied = {key: parse_yaml(f"[{values}]", key) for key, _, values in parts}
    if len(varied) < len(vary) or not all(isinstance(values, list) and values for values in varied.values()):
        raise click.BadParameter("give each key once, with its values: KEY=A,B.", param_hint="--vary")
    return varied


def _train(run: Run, processes: ProcessGroup) -> RunResult:
    from ..models.training.trainer import Trainer

    run.record_terms()
    try:
        trainer = Trainer(run.recipe, run.repeat.dataset, run.folder, processes)
        follow(trainer, processes.device.type)
    except PestwatchError as error:
        raise PestwatchError(f"{run.contender.name}, {run.repeat.name}: {error}") from error
    return run.score(trainer)


def _speed(run: Run) -> Speed:
    """As `bench` measures it. All are timed together at the end, so that the machine is in one state."""
    from ..benchmarks.speed import Bench
    from ..edge.capture.photo import read_photo
    from ..models.comparison.standings import Speed

    photo = run.repeat.scored[0]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(read_photo(photo.path), len(photo.labels), Path(folder), _SECONDS_A_TIMING)
        (row,) = bench.rows(str(run.weights), ["auto"], ["fp32"])
    return Speed(row["engine"], row["latency_ms"]["p50"], row["fps"], row["model_megabytes"])


def _write(
    results: Sequence[tuple[Run, RunResult]],
    speeds: Mapping[str, Speed],
    repeats: Sequence[Repeat],
    copies: Sequence[str],
) -> tuple[list[Figures], list[str]]:
    from ..edge.core.machine import describe_machine
    from ..models.comparison.page import method_notes, write_comparison
    from ..models.comparison.standings import standings

    found, out, machine = standings(results, speeds), results[0][0].out, describe_machine()
    hardware = "; ".join(machine[part] for part in ("board", "gpu", "cpu") if part in machine)
    notes = [*method_notes(found, repeats, hardware), *copies]
    write_comparison(found, notes, out)
    folds = {repeat.name: [str(photo.path) for photo in repeat.scored] for repeat in repeats}
    record = {"notes": notes, "machine": machine, "contenders": [*map(asdict, found)], "scored": folds}
    write_json(record, str(out / "comparison.json"))
    return found, notes
