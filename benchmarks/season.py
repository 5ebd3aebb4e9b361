"""The trap counter over simulated seasons, against what the same model finds on each card's last photo.

python -m pestwatch.benchmarks.season FOLDER [--model FILE] [--condition NAME] [--cards N] [--photos N]
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np

from ..cli.console import print_table
from ..cli.options import model_option, scale_option
from ..edge.capture.frame import Frame, Picture
from ..edge.core.arrays import Boxes, Floats
from ..edge.core.boxes import centres
from ..edge.counting.trap import (
    Catch,
    CatchKey,
    MemoryArchive,
    Observation,
    TrapCounter,
    count_trap,
    observations,
)
from ..edge.detect.detector import Detector
from .seasons import CONDITIONS, HOUR, START, CardSeason, Condition, View

_START = START.timestamp()
_DAY = 24 * HOUR
_ALERT = 5  # false catches a day
_SLACK = 12 * HOUR  # by which an insect's arrival may miss its catch's interval
_RESTART_EVERY = 7  # photos
_FACTORY_DATE = datetime(2020, 1, 1, tzinfo=timezone.utc).timestamp()


class Truth(NamedTuple):
    """Of one photo."""

    time: float
    view: View
    size: tuple[int, int]
    boxes: Boxes
    arrivals: Floats
    """For each labelled insect, and last for all that has no label, the time of the first photo with it."""
    is_spoiled: bool


@dataclass(frozen=True)
class Season:
    observations: list[Observation]
    """In the order of their arrival."""
    truths: dict[int, Truth]
    cards: int
    on_last_photos: int


class Score(NamedTuple):
    cards: int
    cards_found: int
    on_last_photos: int
    counted: int
    well_dated: int
    false_alerts: int
    """Photos after which the false catches of the last day would have raised one."""
    spoiled_photos_used: int


def make_season(
    paths: Sequence[Path], condition: Condition, detector: Detector, seed: int, count: int
) -> Season:
    """One trap's photos, with a change of card after each `count`."""
    random, count = np.random.default_rng(seed), condition.photos or count
    truths: list[Truth] = []

    def frames() -> Iterator[Frame]:
        for number, path in enumerate(paths):
            card = CardSeason(path, condition, count, random)
            times = _START + (number * count + np.arange(count)) * condition.hours * HOUR
            arrivals = times[np.append(card.arrival, 0)]
            for index, (photo, view, taken) in enumerate(zip(card.photos(), card.views, times, strict=True)):
                truths.append(Truth(taken, view, card.size, card.boxes, arrivals, index in card.spoiled))
                saved = np.asarray(cv2.imdecode(cv2.imencode(".jpg", photo)[1], cv2.IMREAD_COLOR))
                yield Frame("trap.jpg", 0, taken, Picture.of(saved))

    seen = [replace(each, received=_START + 200 * _DAY) for each in observations(detector, frames())]
    last = [each for each in seen if each.id % count == count - 1]
    on_last = sum(
        int((each.detections.score > np.take(each.thresholds, each.detections.class_id)).sum())
        for each in last
    )
    if condition.wrong_times:
        seen = list(_with_wrong_times(seen))
    if condition.shuffled:
        seen = [seen[row] for row in random.permutation(len(seen))]
    arrived = [replace(each, id=id) for id, each in enumerate(seen, 1)]
    return Season(arrived, {id: truths[each.id] for id, each in enumerate(seen, 1)}, len(paths), on_last)


def _with_wrong_times(photos: list[Observation]) -> Iterator[Observation]:
    """A photo dated ten years on, a copy with only its file's time, and a clock that resets for good."""
    reset = photos[2 * len(photos) // 3]
    for index, seen in enumerate(photos):
        yield replace(seen, time=seen.time - reset.time + _FACTORY_DATE) if seen.id >= reset.id else seen
        if index == len(photos) // 6:
            yield replace(seen, time=seen.time + 3650 * _DAY)
            yield replace(photos[1], time=seen.received, doubtful=True)


def score_season(season: Season) -> Score:
    """Photos are added one by one, with restarts, and must end as a clean replay does."""
    archive, false_alerts = MemoryArchive(), 0
    catches: dict[CatchKey, Catch] = {}
    is_in_order = all(np.diff([truth.time for truth in season.truths.values()]) >= 0)
    for index, seen in enumerate(season.observations):
        if index % _RESTART_EVERY == 0:
            counter = TrapCounter(archive)
        changes = counter.add(seen)
        archive.observations[seen.id] = seen
        archive.cache |= changes.cache
        kept = changes.standing - {update.card.key for update in changes.cards if update.whole}
        gone = {key for update in changes.cards for key in update.withdrawn}
        catches = {key: catch for key, catch in catches.items() if catch.card in kept and key not in gone}
        catches |= {catch.key: catch for update in changes.cards for catch in update.catches}
        now = season.truths[seen.id].time
        false_a_day = sum(
            _DAY / max(catch.time - catch.since, _DAY)
            for catch in catches.values()
            if catch.since is not None
            and catch.time > now - _DAY
            and _arrival(catch, season) <= catch.since - _SLACK
        )
        false_alerts += false_a_day >= _ALERT and (is_in_order or index == len(season.observations) - 1)
    clean = count_trap(season.observations)
    if sorted(clean.catches) != sorted(catches.values()):
        raise AssertionError("a replay gives other catches")
    dated = sum(_is_well_dated(catch, season) for catch in clean.catches)
    used = sum(season.truths[each.observation].is_spoiled and not each.problem for each in clean.placements)
    return Score(
        season.cards, len(clean.cards), season.on_last_photos, len(catches), dated, false_alerts, used
    )


def _is_well_dated(catch: Catch, season: Season) -> bool:
    arrival = _arrival(catch, season)
    if catch.since is None:
        return bool(arrival == season.truths[catch.observation].arrivals[-1])
    return catch.since - _SLACK < arrival <= catch.time + _SLACK


def _arrival(catch: Catch, season: Season) -> float:
    truth, photo_size = season.truths[catch.observation], season.observations[catch.observation - 1].size
    point = truth.view.to_card(centres(np.array(catch.box)) / photo_size, truth.size)
    inside = ((truth.boxes[:, :2] - 10 <= point) & (point <= truth.boxes[:, 2:] + 10)).all(axis=1)
    distance = np.where(inside, np.hypot(*(centres(truth.boxes) - point).T), np.inf)
    return float(truth.arrivals[distance.argmin() if inside.any() else -1])


def replay_seconds(season: Season, photos: int) -> float:
    """Of the processor, for a camera that dwells ten minutes on each photo of the season."""
    rows = np.arange(photos) * len(season.observations) // photos
    slow = [
        replace(season.observations[row], id=n, time=_START + 600 * n) for n, row in enumerate(rows.tolist())
    ]
    packed = [seen.to_bytes() for seen in slow]
    start = time.process_time()
    count_trap(map(Observation.from_bytes, packed))
    return time.process_time() - start


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@model_option
@scale_option
@click.option(
    "--condition", "names", multiple=True, type=click.Choice(list(CONDITIONS)), help="By default, all."
)
@click.option("--cards", default=16, show_default=True, help="Chosen evenly from the folder.")
@click.option("--photos", default=24, show_default=True, help="Of each card.")
@click.option("--seed", default=100, show_default=True)
def main(
    folder: Path,
    model: Path | None,
    scale: float | None,
    names: tuple[str, ...],
    cards: int,
    photos: int,
    seed: int,
) -> None:
    """FOLDER holds labelled photos of cards, in YOLO's layout."""
    paths = sorted(folder.glob("**/images/*.jpg"))
    paths, rows = paths[:: max(len(paths) // cards, 1)][:cards], []
    with Detector(model, scale=scale) as detector:
        for name in names or CONDITIONS:
            scores = []
            for first in range(0, len(paths), 2):
                season = make_season(
                    paths[first : first + 2], CONDITIONS[name], detector, 1000 * seed + first, photos
                )
                scores.append(score_season(season))
            total = Score(*np.sum(scores, axis=0).tolist())
            error, dated = (
                total.counted / max(total.on_last_photos, 1) - 1,
                total.well_dated / max(total.counted, 1),
            )
            rows.append((name, f"{total.cards_found} of {total.cards}", total.counted, total.on_last_photos,
                         f"{error:+.1%}", f"{dated:.1%}", total.false_alerts))  # fmt: skip
        steady = make_season(paths[:2], Condition(), detector, seed, photos)
    print_table(["condition", "cards", "catches", "last photos", "error", "well dated", "false alerts"], rows)
    size = np.mean([len(seen.to_bytes()) for seen in steady.observations])
    click.echo(
        f"An observation takes {size / 1000:.1f} kB; a replay of 1,000, {replay_seconds(steady, 1000):.1f} s."
    )


if __name__ == "__main__":
    main()
