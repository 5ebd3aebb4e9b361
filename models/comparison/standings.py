"""What a comparison found, as figures and as tables of text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..architectures import Design
from ..cost import Cost, deployed_cost
from .runs import Run, RunResult
from .statistics import Estimate, PairedTest, estimate, paired_test


@dataclass(frozen=True)
class Speed:
    engine: str
    milliseconds: float  # the median, from a photo in memory to its boxes
    frames_a_second: float
    file_megabytes: float


@dataclass(frozen=True)
class Figures:
    name: str
    scores: dict[str, Estimate]
    against_baseline: dict[str, PairedTest]  # empty for the baseline itself
    cost: Cost
    speed: Speed | None  # measured once every run is done
    settings: dict[str, Any]
    runs: dict[str, RunResult]


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    title: str


def standings(results: Sequence[tuple[Run, RunResult]], speeds: Mapping[str, Speed]) -> list[Figures]:
    """`results` are of whole repeats. The first contender is the baseline."""
    recipes = {run.contender.name: run.contender.recipe for run, _ in results}
    runs = {
        name: {r.repeat.name: result for r, result in results if r.contender.name == name} for name in recipes
    }
    values = {name: _by_measure(list(own.values())) for name, own in runs.items()}
    baseline, classes = next(iter(values.values())), len(results[0][0].repeat.dataset.classes)
    return [
        Figures(
            name,
            {measure: estimate(each) for measure, each in values[name].items()},
            {
                measure: paired_test(each, baseline[measure], len(recipes) - 1)
                for measure, each in values[name].items()
                if each is not baseline[measure]
            },
            deployed_cost(Design(recipe.architecture, classes, recipe.switches)),
            speeds.get(name),
            recipe.model_dump(mode="json"),
            runs[name],
        )
        for name, recipe in recipes.items()
    ]


def _by_measure(results: Sequence[RunResult]) -> dict[str, list[float]]:
    return {measure: [result.scores[measure] for result in results] for measure in results[0].scores}


def overview(found: Sequence[Figures]) -> Table:
    rows = [
        [
            each.name,
            *map(_mean_and_deviation, each.scores.values()),
            f"{each.cost.parameters / 1e6:.2f}",
            f"{each.cost.gflops:.1f}",
            *_speed_cells(each.speed),
        ]
        for each in found
    ]
    headers = ["contender", *found[0].scores, "M parameters", "GFLOPs", "MB", "ms", "FPS"]
    return Table(headers, rows, f"Mean ± deviation over {', '.join(found[0].runs)}")


def _speed_cells(speed: Speed | None) -> list[str]:
    if speed is None:
        return ["-"] * 3
    return [f"{speed.file_megabytes:.1f}", f"{speed.milliseconds:.1f}", f"{speed.frames_a_second:.0f}"]


def paired_table(found: Sequence[Figures], measure: str) -> Table:
    headers = ["contender", "mean", "95% interval", "difference", "95% interval", "t", "p", "Bonferroni p"]
    rows = []
    for each in found:
        own, test = each.scores[measure], each.against_baseline.get(measure)
        cells = list(_test_cells(test)) if test else ["baseline", *[""] * 5]
        rows.append([each.name, f"{own.mean:.3f}", _interval(own), *cells])
    return Table([*headers, "Cohen's d"], rows, f"{measure}, paired with {found[0].name}")


def _test_cells(test: PairedTest) -> Iterator[str]:
    yield from (f"{test.difference.mean:+.3f}", _interval(test.difference), _number(test.t, ".2f"))
    yield from (_number(test.p, ".3g"), _number(test.p_bonferroni, ".3g") + "*" * test.is_significant)
    yield _number(test.effect_size, "+.2f")


def differences(found: Sequence[Figures]) -> Table:
    """Whatever is not equal, so that no reader takes a backbone's or an optimiser's gain for a network's."""
    settings = [
        dict(_flattened(each.settings | {"backbone": None, "weights": None}))
        | {"start": next(iter(each.runs.values())).origin or "from scratch"}
        for each in found
    ]
    keys = dict.fromkeys(key for own in settings for key in own)
    unequal = [key for key in keys if len({str(own[key]) for own in settings if key in own}) > 1]
    rows = [
        [each.name, *("-" if own.get(key) is None else str(own[key]) for key in unequal)]
        for each, own in zip(found, settings, strict=True)
    ]
    return Table(["contender", *unequal], rows, "Where the contenders differ")


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield from _flattened(value, f"{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _mean_and_deviation(value: Estimate) -> str:
    return f"{value.mean:.3f}" + ("" if value.deviation is None else f" ± {value.deviation:.3f}")


def _interval(value: Estimate) -> str:
    return "{:.3f} to {:.3f}".format(*value.interval) if value.interval else "-"
