"""A comparison on one page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..pages import heading, paragraph, picture, table, write_page
from ..plots import plot_overlaid
from .repeats import Repeat
from .standings import Figures, differences, overview, paired_table


def write_comparison(found: Sequence[Figures], notes: Sequence[str], out: Path) -> None:
    histories = {each.name: [run.history for run in each.runs.values()] for each in found}
    curves = {each.name: [run.precision_curve for run in each.runs.values()] for each in found}
    plot_overlaid(histories, curves, out / "curves.png")
    every_run = [
        [f"{each.name}, {name}", *(f"{value:.3f}" for value in run.scores.values())]
        for each in found
        for name, run in each.runs.items()
    ]
    parts = [
        table(*overview(found)),
        *map(paragraph, notes),
        heading("Curves"),
        picture((out / "curves.png").read_bytes(), "png", "The contenders' curves, overlaid"),
        paragraph("A line is the mean of the runs, and its band their range."),
        *(table(*paired_table(found, measure)) for measure in found[0].scores),
        table(*differences(found)),
        table(["run", *found[0].scores], every_run, "Every run"),
    ]
    write_page(out / "comparison.html", "Comparison", parts)


def method_notes(found: Sequence[Figures], repeats: Sequence[Repeat], hardware: str) -> Iterator[str]:
    """What a reader must know to judge the figures. `repeats` are all that were asked for."""
    first, settings, done = repeats[0], found[0].settings, len(found[0].runs)
    if done < len(repeats):
        yield f"Unfinished: {done} of {len(repeats)} repeats are done."
    length = f"{settings['minutes']:g} minutes" if settings["minutes"] else f"{settings['epochs']} epochs"
    sizes = " or ".join(map(str, sorted({run.size for each in found for run in each.runs.values()})))
    yield f"Each run is scored after {length} at {sizes} pixels, in batches of {settings['batch']}."
    if first.name.startswith("fold"):
        yield (
            f"Each of {len(first.dataset.photos('all'))} photos is scored by the run that held out its fold. "
            "Folds share training photos, so the intervals and p are somewhat too small."
        )
    else:
        kind = "test" if first.scored_split == "test" else "validation"
        yield (
            f"The scores are on {len(first.scored)} {kind} photos. "
            "Seeds show how training varies, and not how other photos would."
        )
    if first.scored_split != "test":
        yield "Thresholds were chosen on the scored photos, which flatters P, R, F1 and the count error."
    if done < 2:
        yield "One run each gives no deviation and no test."
    elif len(found) > 1:
        yield (
            f"A * marks p under 0.05 after Bonferroni's correction, p times {len(found) - 1}. "
            "Choose the measure beforehand: the correction is for one."
        )
    yield "Count error is per photo. Parameters and GFLOPs are as deployed, the latter at 640x640."
    if speed := found[0].speed:
        yield f"MB, ms and FPS are of an FP32 export, on one of the photos, on {speed.engine} and {hardware}."
    for each in found:
        for name, run in each.runs.items():
            if run.origin and name == first.name:
                yield f"{each.name} did not start from scratch: {run.origin}."
            if run.warning:
                yield f"Warning: {each.name}, {name}: {run.warning}"
