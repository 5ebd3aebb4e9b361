"""Insect paths, real and simulated, and what an imperfect detector would make of them.

The simulated insects steer, turn abruptly and land. That is on purpose not the tracker's model of motion.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..edge.core.arrays import Boxes, Indices, Size
from ..edge.core.boxes import sides, xywh_to_xyxy
from ..edge.core.detections import Detections

FPS = 25


@dataclass(frozen=True)
class Scene:
    size: Size
    frames: list[tuple[Indices, Boxes]]
    """The insects in view, FPS times a second: their identities and boxes."""


@dataclass(frozen=True)
class Habits:
    in_view: int
    body: float
    """Pixels."""
    speed: float
    """Body lengths a second."""
    turns: float
    """Abrupt turns a second."""
    stops: float
    """Landings or halts a second."""
    stay_seconds: float
    """How long it steers for the middle before it heads out."""


SWARMS = {
    "walking beetles": Habits(in_view=15, body=28, speed=4, turns=0.5, stops=0.3, stay_seconds=4),
    "flower visitors": Habits(in_view=8, body=18, speed=20, turns=1, stops=0.5, stay_seconds=4),
    "midges": Habits(in_view=20, body=10, speed=20, turns=2, stops=0, stay_seconds=5),
    "darting flies": Habits(in_view=6, body=10, speed=60, turns=1, stops=0.2, stay_seconds=2),
}


def simulate(habits: Habits, seed: int, seconds: float = 20, size: Size = (1920, 1080)) -> Scene:
    """Each insect that flies or walks out of the frame is replaced by one that comes in over an edge."""
    random, count = np.random.default_rng(seed), habits.in_view
    middle = complex(*size) / 2
    place = random.uniform(0, size[0], count) + 1j * random.uniform(0, size[1], count)
    heading, pace = random.uniform(-np.pi, np.pi, count), np.ones(count)
    identity, resting = np.arange(count), np.zeros(count, bool)
    body = habits.body * random.lognormal(0, 0.15, count)
    stay = random.exponential(habits.stay_seconds, count)
    frames = []
    for _ in range(round(seconds * FPS)):
        stay -= 1 / FPS
        goal = np.where(stay > 0, middle - place, place - middle)
        steer = np.angle(goal * np.exp(-1j * heading)) * np.where(stay > 0, np.abs(goal) / size[1], 1)
        abrupt = random.normal(0, 1, count) * (random.random(count) < habits.turns / FPS)
        heading += 2 * steer / FPS + random.normal(0, 0.1, count) + abrupt
        resting ^= random.random(count) < np.where(resting, 0.7, habits.stops) / FPS
        pace += 0.3 * (~resting * random.lognormal(0, 0.4, count) - pace)
        place += pace * habits.speed * body / FPS * np.exp(1j * heading)
        offset = place - middle
        for gone in np.flatnonzero((np.abs(offset.real) > middle.real) | (np.abs(offset.imag) > middle.imag)):
            x, y = random.permutation([random.uniform(-1, 1), random.choice([-1, 1])])
            place[gone] = middle + complex(x * middle.real, y * middle.imag)
            heading[gone] = np.angle(middle - place[gone]) + random.normal(0, 0.3)
            identity[gone], resting[gone], pace[gone] = identity.max() + 1, False, 1
            body[gone] = habits.body * random.lognormal(0, 0.15)
            stay[gone] = random.exponential(habits.stay_seconds)
        width, height = body * (0.7 + 0.4 * np.abs([np.cos(heading), np.sin(heading)]))
        frames.append((identity.copy(), xywh_to_xyxy(np.stack([place.real, place.imag, width, height], 1))))
    return Scene(size, frames)


def read_mot(path: Path, size: Size = (1024, 1024)) -> Scene:
    """Tracks in the MOT challenge's text format."""
    rows = np.loadtxt(path, delimiter=",")
    rows[:, 4:6] += rows[:, 2:4]
    frames = (rows[rows[:, 0] == frame] for frame in np.unique(rows[:, 0]))
    return Scene(size, [(frame[:, 1].astype(int), frame[:, 2:6]) for frame in frames])


def detect(
    scene: Scene, seed: int, missed: float = 0.1, jitter: float = 0.06, false_boxes: float = 0.1
) -> list[Detections]:
    """Boxes with single misses, spells of up to a second unseen, jitter on each edge, and false boxes."""
    random = np.random.default_rng([seed, 1])
    hidden_until = np.zeros(max(identity.max() for identity, _ in scene.frames) + 1)
    detections = []
    for index, (identity, xyxy) in enumerate(scene.frames):
        hiding = identity[random.random(len(identity)) < missed / FPS]
        hidden_until[hiding] = index + random.uniform(0.2, 1, len(hiding)) * FPS
        seen = xyxy[(hidden_until[identity] <= index) & (random.random(len(identity)) > missed)]
        seen = seen + random.normal(0, jitter, seen.shape) * np.tile(sides(seen), 2)
        false = random.poisson(false_boxes)
        extents = sides(xyxy)[random.integers(len(xyxy), size=false)]
        specks = xywh_to_xyxy(np.hstack([random.uniform((0, 0), scene.size, (false, 2)), extents]))
        score = np.concatenate([random.uniform(0.6, 0.95, len(seen)), random.uniform(0.25, 0.7, false)])
        boxes = np.concatenate([seen, specks]).astype(np.float32)
        detections.append(Detections(boxes, score.astype(np.float32), np.zeros(len(boxes), np.int64)))
    return detections
