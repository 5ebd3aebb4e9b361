"""`pestwatch teach`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..edge.core.errors import PestwatchError
from . import options
from .console import note, print_table, progress, write_json

if TYPE_CHECKING:
    from ..edge.naming.examples import Examples
    from ..edge.naming.standing import SpeciesScore
    from ..models.data.photos import LabelledPhoto

_IN_A_DATA_SET = {"images", "jpegimages", "labels", "annotations", "train", "valid", "val", "data.yaml"}


@click.command("teach")
@click.argument("examples", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The names file to write."
)
@click.option(
    "--split",
    type=click.Choice(["train", "val", "test", "all"]),
    help="Of a data set. Default: train, or all if the set has no split of its own.",
)
@options.model_option
@options.engine_option
@options.conf_option
@options.tile_option
@options.scale_option
@options.json_option
def command(examples: Path, out: Path, split: str | None, json_file: str | None, **detecting: Any) -> None:
    """Teach species' names from a few examples, for --names.

    EXAMPLES is a folder with a subfolder of crops for each species, a labelled data set, or a store, whose
    verdicts are taken. In a data set, what the model finds where there is no box is "none of these".
    """
    from ..edge.naming.likeness import LEAST_EXAMPLES
    from ..edge.naming.names import Names
    from ..edge.naming.names_file import is_replaceable, save_names

    if not is_replaceable(out):
        raise click.UsageError(f"{out} is no names file, and would be overwritten; give another --out.")
    with progress("Teaching", 1) as update:
        taught = _read(examples, split, detecting, update)
    names = Names(taught, set(taught.names))
    if not names.in_use:
        counts = ", ".join(f"{each.name} has {each.examples}" for each in names.standings)
        raise PestwatchError(f"a species needs at least {LEAST_EXAMPLES} examples, and {counts}; add some")
    save_names(taught, out)
    if json_file:
        write_json({"out": str(out), "names": [each._asdict() for each in names.standings]}, json_file)
    if json_file != "-":
        _print(names.standings)
    note(f"Wrote {out}. Give detect, run or eval: --names {out}")


def _read(
    path: Path, split: str | None, detecting: dict[str, Any], on_progress: Callable[[float], None]
) -> Examples:
    from ..edge.naming.folder import examples_in
    from ..edge.store.database import DATABASE_NAME
    from ..edge.store.lessons import Lesson
    from ..edge.store.store import Store
    from ..models.naming.examples import examples_on

    if (path / DATABASE_NAME).exists() or path.name == DATABASE_NAME:
        with Store(path if path.is_dir() else path.parent) as store:
            if not (examples := Lesson.of(store).examples(store)):
                raise PestwatchError(f"{path} holds no verdicts with crops; name some on its Review page")
            return examples
    if (photos := _labelled_photos(path, split)) is None:
        return examples_in(path, on_progress)
    if not any(photo.labels for photo in photos):
        raise PestwatchError(f"those photos of {path} have no boxes; choose another --split")
    with options.open_detector(**detecting) as detector:
        return examples_on(photos, detector, on_progress)


def _labelled_photos(path: Path, split: str | None) -> list[LabelledPhoto] | None:
    """None for a folder of crops."""
    from ..models.data.dataset import load_dataset
    from ..models.data.layouts import yaml_in

    try:
        dataset = load_dataset(path)
    except PestwatchError:
        if path.is_dir() and not _IN_A_DATA_SET & {entry.name.casefold() for entry in path.iterdir()}:
            return None
        # One split's folder, whose class names lie beside it.
        if not (path.is_dir() and (description := yaml_in(path.resolve().parent))):
            raise
        photos = load_dataset(description).photos("all")
        return [photo for photo in photos if photo.path.resolve().is_relative_to(path.resolve())]
    has_own_split = "train" in dataset.splits and not dataset.split_here
    return dataset.photos(split or ("train" if has_own_split else "all"))


def _print(standings: list[SpeciesScore]) -> None:
    from ..edge.naming.species import ANY_INSECT, NONE_OF_THESE

    rows = [
        [each.name, each.examples, *("-" if n is None else f"{n:.2f}" for n in (each.recall, each.precision))]
        for each in standings
        if each.name not in (NONE_OF_THESE, ANY_INSECT)
    ]
    print_table(["species", "examples", "recall", "precision"], rows, "Cross-validated accuracy")
    for each in standings:
        if each.name == NONE_OF_THESE:
            note(f"Examples of what is none of these: {each.examples}.")
        elif each.advice:
            note(f"{each.name} {each.advice}{'' if each.in_use else ', and is not given until then'}.")
