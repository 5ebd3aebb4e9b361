"""How well a few examples name insects, and how long naming takes.

python -m pestwatch.benchmarks.naming accuracy DATA...
python -m pestwatch.benchmarks.naming others|sightings DATA
python -m pestwatch.benchmarks.naming photos DATA --names FILE [--model FILE]
python -m pestwatch.benchmarks.naming speed
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import click
import cv2
import numpy as np

from ..cli import options
from ..cli.console import print_table
from ..edge.capture.frame import Frame, Picture
from ..edge.capture.photo import photo_frame
from ..edge.core.arrays import Boxes, Image, Indices, Mask
from ..edge.core.boxes import match
from ..edge.core.detections import Detections
from ..edge.detect.detector import Detector
from ..edge.naming.clarity import CLEARER, clarities
from ..edge.naming.classifier import Classifier
from ..edge.naming.examples import Examples
from ..edge.naming.features import WIDTH, cut, embed
from ..edge.naming.namer import Namer
from ..edge.naming.names_file import load_names
from ..edge.naming.species import NONE_OF_THESE
from ..edge.store import features as sql
from ..edge.store.learning import Learner
from ..edge.store.records import Batch, Event, Source, Statement
from ..edge.store.statements import state
from ..edge.store.store import Store
from ..models.data.dataset import load_dataset
from ..models.data.photos import LabelledPhoto
from ..models.naming.examples import examples_on

_HIT_IOU = 0.1
_SHARES = ("balanced accuracy", "named rightly", "named wrongly")
_LEAST_TESTED, _TRIES_A_DRAW = 5, 100


@click.group()
def command() -> None:
    pass


def true_boxes(photos: Sequence[LabelledPhoto]) -> Examples:
    parts = [
        Examples.of(
            embed(cut(photo_frame(photo.path).image, photo.xyxy)), photo.labels, [0] * len(photo.labels)
        )
        for photo in photos
    ]
    return Examples.join(parts)


def draws(
    insects: Examples, each: int, teaching_side: Callable[[np.random.Generator], Mask], count: int
) -> list[tuple[Indices, Indices]]:
    """The rows to teach from, and the rows of the other photos. A draw that lacks a species is made again."""
    random, names = np.random.default_rng(0), np.array(insects.names)
    species = [names == name for name in np.unique(names) if name != NONE_OF_THESE]
    sides = (teaching_side(random) for _ in range(_TRIES_A_DRAW * count))
    fit = (
        side
        for side in sides
        if all((rows & side).sum() >= each and (rows & ~side).sum() >= _LEAST_TESTED for rows in species)
    )
    made = []
    for side in islice(fit, count):
        taught = [random.choice(np.flatnonzero(rows & side), each, replace=False) for rows in species]
        made.append((np.concatenate(taught), np.flatnonzero(~side)))
    return made


def balanced_shares(insects: Examples, taught: Indices, tested: Indices) -> list[float]:
    """Means over species: the likeliest name is right; a right name is given; a wrong name is given."""
    classifier, truth = Classifier(insects[taught]), np.array(insects.names)[tested]
    guesses = classifier(insects.features[tested])
    is_right = np.array(classifier.names)[guesses.likeliest] == truth
    return [
        float(np.mean([outcome[truth == name].mean() for name in classifier.names]))
        for outcome in (is_right, is_right & guesses.is_sure, ~is_right & guesses.is_sure)
    ]


def others_named(insects: Examples, taught: Indices, tested: Indices) -> float:
    """The share of `none of these` that get a name, when no such example was given."""
    others = tested[np.array(insects.names)[tested] == NONE_OF_THESE]
    return float(Classifier(insects[taught])(insects.features[others]).is_sure.mean())


def halves(insects: Examples, random: np.random.Generator) -> Mask:
    photos = np.unique(insects.photo)
    return np.isin(insects.photo, random.choice(photos, (len(photos) + 1) // 2, False))


@command.command()
@click.argument("data", nargs=-1, required=True)
@click.option("--examples", "counts", multiple=True, default=[5, 10, 20], help="A species.")
@click.option("--draws", "draw_count", default=20)
def accuracy(data: tuple[str, ...], counts: tuple[int, ...], draw_count: int) -> None:
    """On true boxes. Examples and tests come from different photos: the set's splits, or random halves."""
    rows = []
    for path in data:
        train, valid = (true_boxes(load_dataset(path).photos(split)) for split in ("train", "val"))
        insects = Examples.join([train, valid])
        in_train = np.arange(len(insects)) < len(train)
        sides = {"train, valid": lambda _, side=in_train: side, "halves": partial(halves, insects)}
        for split, side in sides.items():
            for each in counts:
                shares = [balanced_shares(insects, *draw) for draw in draws(insects, each, side, draw_count)]  # type: ignore[arg-type]
                if shares:
                    rows.append([path, split, each, *(f"{n:.3f}" for n in np.mean(shares, axis=0))])
    print_table(["set", "photos", "examples", *_SHARES], rows)


@command.command()
@click.argument("data")
def others(data: str) -> None:
    """How many of the model's boxes that have no label get a name, from ten examples a species."""
    with Detector() as detector:
        examples = examples_on(load_dataset(data).photos("all"), detector)
    insects = examples[examples.first_rows]
    shares = [others_named(insects, *draw) for draw in draws(insects, 10, partial(halves, insects), 20)]
    print_table(["other boxes", "named"], [[insects.names.count(NONE_OF_THESE), f"{np.mean(shares):.3f}"]])


def _spoilt(image: Image, box: Boxes, random: np.random.Generator) -> tuple[Image, Boxes]:
    """A sighting that is blurred three times in four, dimmed, noisy and loosely boxed."""
    size, corner = box[2:] - box[:2], np.maximum(1.5 * box[:2] - 0.5 * box[2:], 0).round()
    (around,) = cut(image, np.hstack([corner, box[2:] + size / 2])[None])
    around = cv2.GaussianBlur(around, (0, 0), max(random.uniform(-1, 3), 0.1)) * random.uniform(0.6, 1.1)
    around = (around + random.normal(0, 2, around.shape)).clip(0, 255).astype(np.uint8)
    return around, (box - np.tile(corner, 2) + random.normal(0, 0.08, 4) * np.tile(size, 2))[None]


@command.command()
@click.argument("data")
@click.option("--sightings", "count", default=6, help="Of each insect.")
def sightings(data: str, count: int) -> None:
    """The first of an insect's spoilt sightings, against the one that a station keeps."""
    random, photos = np.random.default_rng(0), load_dataset(data).photos("all")
    first, kept, changes = [], [], 0
    for photo in photos:
        image = photo_frame(photo.path).image
        for box in photo.xyxy:
            best, *later = (_spoilt(image, box, random) for _ in range(count))
            first += cut(*best)
            for sighting in later:
                if clarities(*sighting) > CLEARER * clarities(*best):
                    best, changes = sighting, changes + 1
            kept += cut(*best)
    names, places = zip(*((name, n) for n, photo in enumerate(photos) for name in photo.labels), strict=True)
    rows = []
    for title, crops, embedded in (("first", first, len(first)), ("clearest", kept, len(first) + changes)):
        insects = Examples.of(embed(crops), names, places)
        shares = [
            balanced_shares(insects, *draw) for draw in draws(insects, 10, partial(halves, insects), 20)
        ]
        rows.append([title, *(f"{n:.3f}" for n in np.mean(shares, axis=0)), f"{embedded / len(crops):.1f}"])
    print_table(["sighting", *_SHARES, "times embedded"], rows)


def hits_by_species(detector: Detector, photos: Sequence[LabelledPhoto]) -> dict[str, Counter[str]]:
    """For each: its `labelled` insects, those `found` under any name, boxes `named` so, and `hits`."""
    totals: dict[str, Counter[str]] = {name: Counter() for photo in photos for name in photo.labels}
    for photo in photos:
        found, labels = detector(photo.path), np.array(photo.labels, str)
        seen = labels[match(found.xyxy, photo.xyxy, _HIT_IOU)[1]]
        for name, total in totals.items():
            named, labelled = found.xyxy[np.array(found.labels, str) == name], photo.xyxy[labels == name]
            hits = len(match(named, labelled, _HIT_IOU)[0])
            total.update(labelled=len(labelled), found=int(np.sum(seen == name)), named=len(named), hits=hits)
    return totals


@command.command("photos")
@click.argument("data")
@options.model_option
@options.conf_option
@click.option("--names", default="greenhouse")
def from_photos(data: str, model: Path | None, conf: float | None, names: str) -> None:
    """End to end on the set's validation photos, at IoU 0.1."""
    with Detector(model, conf=conf, names=names) as detector:
        totals = hits_by_species(detector, load_dataset(data).photos("val"))
    rows = []
    for name, n in totals.items():
        shares = [n["found"] / n["labelled"], n["hits"] / n["labelled"], n["hits"] / max(n["named"], 1)]
        shares.append(2 * n["hits"] / (n["labelled"] + n["named"]))
        rows.append([name, n["labelled"], *(f"{share:.2f}" for share in shares)])
    print_table(["species", "insects", "found", "recall", "precision", "F1"], rows)


def _seconds_for_a_card(insects: int) -> float:
    """From a decoded photo of 18 megapixels and its boxes, of 40 to 200 pixels, to their names."""
    random, namer = np.random.default_rng(0), Namer(load_names("greenhouse"))
    image = cv2.resize(random.integers(0, 256, (432, 648, 3), np.uint8), (5184, 3456))
    corners = random.uniform(0, 1, (insects, 2)) * (4984, 3256)
    boxes = np.hstack([corners, corners + random.uniform(40, 200, (insects, 1))]).astype(np.float32)
    found = Detections(boxes, np.ones(insects, np.float32), np.zeros(insects, np.int64), classes=("insect",))
    frame = Frame("card", 0, 0, Picture.of(image))
    return float(np.median([_timed(lambda: namer.name(frame, found)) for _ in range(5)]))


def _seconds_for_a_store(catches: int, folder: Path) -> tuple[float, int]:
    """From 30 verdicts to the last new name. The catches are embedded already: noisy copies of examples."""
    random, bundled = np.random.default_rng(0), load_names("greenhouse")
    species = bundled[np.flatnonzero(np.array(bundled.names) != NONE_OF_THESE)]
    rows = random.integers(0, len(species), catches)
    with Store(folder, counting=True) as store:
        source = Source(store.new_id(), "trap", "trap", '["insect"]')
        events = [
            Event(store.new_id(), "trap", "catch", 1.8e9 + 100 * n, "insect", 0.9, 0, 0, 50, 50, "", n // 300)
            for n in range(catches)
        ]
        store.commit(Batch([source, *events]))
        vectors = {
            event.id: bytes(species.features[row] ^ random.integers(0, 2, WIDTH, np.uint8))
            for event, row in zip(events, rows, strict=True)
        }
        store.write(lambda database: sql.keep_vectors(database, vectors, 0))
        names = np.array(species.names)[rows]
        chosen = [
            row for name in np.unique(names) for row in random.choice(np.flatnonzero(names == name), 10)
        ]
        state(store, *(Statement(kind="named", event=events[row].id, text=names[row]) for row in chosen))
        seconds = _timed(Learner(store).catch_up)
        return seconds, len(store.records(Event, "learnt_label IS NOT NULL"))


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@command.command()
@click.option("--insects", default=300, help="On the card.")
@click.option("--catches", default=100_000, help="In the store.")
def speed(insects: int, catches: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds, renamed = _seconds_for_a_store(catches, Path(folder))
    rows = [
        [f"Name a card of {insects:,} insects", f"{_seconds_for_a_card(insects):.2f}"],
        [f"Teach a store of {catches:,} catches, renaming {renamed:,}", f"{seconds:.2f}"],
    ]
    print_table(["task", "seconds"], rows)


if __name__ == "__main__":
    command()
