"""The trap counter over simulated seasons, against what the same model finds on each card's last photo.

python -m pestwatch.benchmarks.season FOLDER [--model FILE] [--scale X] [--seeds N] [--photos N]
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from ..cli.console import print_table
from ..cli.options import model_option, scale_option
from ..edge.app.settings import Settings
from ..edge.core.boxes import area, intersection, iou
from ..edge.counting.trap.registration import move_boxes
from ..edge.detect.detector import Detector
from ..edge.station.settings import Camera
from ..edge.station.station import Station
from ..edge.store.records import Card, Event, Look
from ..edge.store.store import Store
from .seasons import CardTruth, write_season

_RESTARTS = 3


class CardScore(NamedTuple):
    name: str
    counted: int
    on_last_photo: int
    well_dated: int
    """Within two photos."""
    gaps_right: bool
    """The spoiled photos, and no others, are gaps."""


def run_season(cards: Sequence[Path], detector: Detector, seed: int, photos_a_card: int) -> list[CardScore]:
    """The photos reach the folder in several lots, and the station is started afresh for each."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        truths = write_season(folder / "all", cards, seed, photos_a_card)
        photos = [photo for truth in truths for photo in truth.photos]
        (folder / "trap").mkdir()
        settings = Settings(cameras=(Camera(source=str(folder / "trap")),), store=folder / "store")
        for lot in np.array_split(np.arange(len(photos)), _RESTARTS):
            for index in lot:
                (folder / "trap" / photos[index].name).hardlink_to(photos[index])
            with Station(settings, detector) as station:
                station.run()
        with Store(settings.store) as store:
            return [_score(store, truth, detector) for truth in truths]


def _score(store: Store, truth: CardTruth, detector: Detector) -> CardScore:
    span = truth.times[0], truth.times[-1]
    events = store.records(Event, "time BETWEEN ? AND ? AND NOT withdrawn", *span)
    looks = store.records(Look, "time BETWEEN ? AND ? ORDER BY id", *span)
    well_dated = 0
    for event in events:
        # Ids rise, so the look after an event is the photo that its box is on.
        view = truth.views[np.searchsorted([look.id for look in looks], event.id)]
        box = move_boxes(np.linalg.inv(np.vstack([view, (0, 0, 1)])), np.array([event[6:10]]))
        is_labelled = (area(intersection(box, truth.boxes)) / area(box)).max() > 0.3
        # What has no label was never painted out.
        arrival = truth.arrival[iou(box, truth.boxes).argmax()] if is_labelled else 0
        well_dated += int(abs(np.searchsorted(truth.times, event.time) - arrival) <= 2)
    cards = [card.id for card in store.records(Card, "time BETWEEN ? AND ? AND NOT withdrawn", *span)]
    clear = [index for index, look in enumerate(looks) if look.card in cards]
    gaps_right = len(cards) == 1 and clear == truth.clear.tolist()
    return CardScore(truth.name, len(events), len(detector(truth.photos[-1])), well_dated, gaps_right)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@model_option
@scale_option
@click.option("--seeds", default=1, show_default=True)
@click.option("--photos", default=24, show_default=True, help="Of each card.")
def main(folder: Path, model: Path | None, scale: float | None, seeds: int, photos: int) -> None:
    """FOLDER holds labelled photos of cards, in YOLO's layout."""
    cards = sorted(folder.glob("**/images/*.jpg"))
    with Detector(model, scale=scale) as detector:
        scores = [
            score
            for seed in range(100, 100 + seeds)
            for first in range(0, len(cards), 2)
            for score in run_season(cards[first : first + 2], detector, 1000 * seed + first, photos)
        ]
    sums = np.sum([score[1:] for score in scores], axis=0).tolist()
    rows = [
        (
            name,
            counted,
            last,
            f"{counted / max(last, 1) - 1:+.1%}",
            f"{dated / max(counted, 1):.1%}",
            int(gaps),
        )
        for name, counted, last, dated, gaps in [*scores, CardScore("all", *sums)]
    ]
    print_table(
        ["card", "catches", "last photo", "difference", "dated within 2", "card and gaps right"], rows
    )


if __name__ == "__main__":
    main()
