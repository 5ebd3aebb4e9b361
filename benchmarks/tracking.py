"""The tracker against ByteTrack and OC-SORT on identical detections, and what it costs.

python -m pestwatch.benchmarks.tracking [--flies FOLDER] [--seeds N] [--cost-only]
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..cli.console import print_table
from ..edge.core.arrays import Indices, Size
from ..edge.core.boxes import iou, sides, xywh_to_xyxy
from ..edge.core.detections import Detections
from ..edge.core.regions import Line, Regions, Zone
from ..edge.counting.tracking.tracker import Tracker
from ..edge.counting.tracking.visits import VisitBegan, VisitCounter
from .swarms import FPS, SWARMS, Scene, detect, read_mot, simulate

FIRST_REPORTED_SEED = 2000  # the tracker was tuned on lower ones

Tracking = Callable[[Sequence[Detections], float, Size], Iterator[tuple[Indices, Any]]]
"""Yields each frame's confirmed identities and their boxes."""


@dataclass(frozen=True)
class Score:
    insects: int
    count_error: float
    """The sum over clips of |counted - true|, as a share of the true counts."""
    idf1: float


def ours(
    frames: Sequence[Detections], fps: float, size: Size, bridging: bool = True
) -> Iterator[tuple[Indices, Any]]:
    """The insects that the tracker holds to be in view. Without `bridging`, only those it has a box for."""
    tracker = Tracker(class_count=1)
    extents: dict[int, Any] = {}
    for index, detections in enumerate(frames):
        rows = tracker.update(detections, index / fps, size).rows
        extents.update(zip(tracker.tracks["id"][rows], sides(detections.xyxy), strict=True))
        tracks = tracker.tracks[tracker.in_view() & (bridging | (tracker.tracks["misses"] == 0))]
        boxes = [(track["expected"].real, track["expected"].imag, *extents[track["id"]]) for track in tracks]
        yield tracks["id"], xywh_to_xyxy(np.reshape(boxes, (-1, 4)))


def _peer(
    name: str, settings: dict[str, Any], frames: Sequence[Detections], fps: float, _size: Size
) -> Iterator[tuple[Indices, Any]]:
    import supervision
    import trackers

    tracker = getattr(trackers, name)(frame_rate=fps, **settings)
    for found in frames:
        result = tracker.update(supervision.Detections(found.xyxy, None, found.score, found.class_id))
        confirmed = result.tracker_id >= 0
        yield result.tracker_id[confirmed], result.xyxy[confirmed]


# Each peer runs with its defaults, and with settings for insects: any overlap, and our two seconds' patience.
_LENIENT = {"lost_track_buffer": 60, "minimum_iou_threshold": 0.01}
PEERS: dict[str, Tracking] = {
    "ByteTrack": partial(_peer, "ByteTrackTracker", {}),
    "ByteTrack, lenient": partial(_peer, "ByteTrackTracker", _LENIENT),
    "OC-SORT": partial(_peer, "OCSORTTracker", {}),
    "OC-SORT, lenient": partial(_peer, "OCSORTTracker", _LENIENT),
}


def score(tracking: Tracking, clips: Sequence[tuple[Scene, list[Detections]]], every: int) -> Score:
    """Runs on every nth frame of each clip."""
    from trackers.eval.identity import aggregate_identity_metrics, compute_identity_metrics

    insects = error = 0
    identities = []
    for scene, detections in clips:
        true_ids, true_boxes = zip(*scene.frames[::every], strict=True)
        ids, boxes = zip(*tracking(detections[::every], FPS / every, scene.size), strict=True)
        true_count, count = (len(np.unique(np.concatenate(each))) for each in (true_ids, ids))
        insects, error = insects + true_count, error + abs(count - true_count)
        overlaps = [iou(true[:, None], found) for true, found in zip(true_boxes, boxes, strict=True)]
        identities.append(compute_identity_metrics(list(true_ids), list(ids), overlaps))
    return Score(insects, error / insects, aggregate_identity_metrics(identities)["IDF1"])


def clips_of(scenes: Sequence[Scene], first_seed: int) -> list[tuple[Scene, list[Detections]]]:
    return [(scene, detect(scene, first_seed + index)) for index, scene in enumerate(scenes)]


def milliseconds_a_frame(insects: int, regions: Regions) -> float:
    """The median CPU time of a visit counter on a swarm of midges."""
    scene = simulate(replace(SWARMS["midges"], in_view=insects), FIRST_REPORTED_SEED)
    counter, costs = VisitCounter(Tracker(1), regions), []
    for index, detections in enumerate(detect(scene, FIRST_REPORTED_SEED)):
        start = time.thread_time()
        counter.update(detections, index / FPS, scene.size)
        costs.append(time.thread_time() - start)
    return 1000 * float(np.median(costs))


def growth(regions: Regions, tracks: int = 100_000) -> Iterator[tuple[int, str, str]]:
    """Tracks so far, memory held and time a frame (slowed by tracing), as short visits come and go."""
    corners = np.mgrid[20:1900:96, 20:1060:108].reshape(2, -1).T
    wave = Detections(np.hstack([corners, corners + 8]), np.ones(len(corners)), np.zeros(len(corners), int))
    frames = [wave] * 5 + [Detections.empty()] * 4
    counter, visits, second = VisitCounter(Tracker(1), regions), 0, 0
    tracemalloc.start()
    for goal in (tracks // 10, tracks // 2, tracks):
        start, first_second = time.thread_time(), second
        while visits < goal:
            for frame in frames:
                events = counter.update(frame, second, (1920, 1080))
                visits, second = visits + sum(isinstance(event, VisitBegan) for event in events), second + 1
        cost = 1000 * (time.thread_time() - start) / (second - first_second)
        yield visits, f"{tracemalloc.get_traced_memory()[0] / 1000:.0f}", f"{cost:.2f}"
    tracemalloc.stop()


def _comparison(flies: Path | None, seeds: int) -> Iterator[list[object]]:
    groups = {
        name: [simulate(habits, FIRST_REPORTED_SEED + seed) for seed in range(seeds)]
        for name, habits in SWARMS.items()
    }
    if flies:
        groups["real flies"] = [read_mot(path) for path in sorted(flies.glob("*.gt.txt"))] * 4 * seeds
    trackings: list[Tracking] = [ours, partial(ours, bridging=False), *PEERS.values()]
    for name, scenes in groups.items():
        clips = clips_of(scenes, FIRST_REPORTED_SEED)
        for every in (1, 5):
            scores = [score(tracking, clips, every) for tracking in trackings]
            cells = [f"{each.count_error:.1%} / {each.idf1:.3f}" for each in scores]
            yield [name, FPS // every, scores[0].insects, *cells]


@click.command()
@click.option("--flies", type=click.Path(exists=True, path_type=Path), help="A folder of *.gt.txt tracks.")
@click.option("--seeds", default=5, show_default=True)
@click.option("--cost-only", is_flag=True)
def main(flies: Path | None, seeds: int, cost_only: bool) -> None:
    if not cost_only:
        headers = ["scene", "FPS", "insects", "pestwatch", "without bridging", *PEERS]
        print_table(headers, _comparison(flies, seeds), "Error in unique counts / IDF1")
    regions = Regions(
        zones=(Zone(name="flower", points=((0.3, 0.3), (0.6, 0.3), (0.6, 0.7), (0.3, 0.7))),),
        lines=(Line(name="gate", start=(0.7, 0), end=(0.7, 1)),),
    )
    costs = [
        [insects, *(f"{milliseconds_a_frame(insects, each):.2f}" for each in (Regions(), regions))]
        for insects in (1, 20, 200, 1000)
    ]
    print_table(["insects", "ms", "ms with a zone and a line"], costs, "CPU time a frame")
    print_table(["tracks", "kB held", "ms a frame"], growth(regions), "A long run")


if __name__ == "__main__":
    main()
