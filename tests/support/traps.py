"""Drawn cards, a detector that errs as each test needs, and a stand-in for the store."""

from dataclasses import replace
from datetime import datetime, timezone

import cv2
import numpy as np

from pestwatch.edge import Detections
from pestwatch.edge.capture.frame import Picture
from pestwatch.edge.core.boxes import xywh_to_xyxy
from pestwatch.edge.counting.trap import Conclusions, MemoryArchive, Observation, TrapCounter, count_trap

HOUR, DAY, WEEK = 3600.0, 24, 168
"""In seconds; and the others in hours, as the tests give times."""
MONDAY = datetime(2026, 6, 1, tzinfo=timezone.utc).timestamp()
STILL = np.eye(3)


def at(hour):
    return MONDAY + hour * HOUR


def hour_of(*date):
    return (datetime(*date, tzinfo=timezone.utc).timestamp() - MONDAY) / HOUR


def insects(count, seed=0):
    """Rows of x, y and radius, apart from each other. A larger count only adds to them."""
    random = np.random.default_rng(seed)
    cells = random.permutation([(x, y) for x in range(90, 700, 40) for y in range(80, 500, 40)])
    rows = np.column_stack([cells + random.uniform(0, 22, cells.shape), random.uniform(3, 7, len(cells))])
    return rows[:count]


def camera(dx=0, dy=0, degrees=0, zoom=1, tilt=0):
    turn = cv2.getRotationMatrix2D((400, 300), degrees, zoom) + np.array([[0, 0, dx], [0, 0, dy]])
    return np.vstack([turn, (tilt, 0, 1)])


def photo(hour, stuck, found=None, view=STILL, edit=None, score=0.8, label=0, size=(800, 600), **more):
    """An observation of the stuck insects, in which the detector finds the rows `found`."""

    def in_view(rows):
        rows = np.array(rows, float).reshape(-1, 3)
        moved = np.column_stack([rows[:, :2], np.ones(len(rows))]) @ view.T
        zoom = np.sqrt(np.linalg.det(view) / moved[:, 2] ** 3)
        return np.column_stack([moved[:, :2] / moved[:, 2:], rows[:, 2] * zoom]) * size[0] / 800

    image = cv2.merge([np.full(size[::-1], level, np.uint8) for level in (50, 210, 230)])
    for x, y, radius in np.round((in_view(stuck) - (0.5, 0.5, 0)) * 16).astype(int).tolist():
        cv2.circle(image, (x, y), radius, (30, 40, 40), -1, cv2.LINE_AA, 4)
    seen = in_view(stuck if found is None else found)
    boxes = xywh_to_xyxy(np.column_stack([seen[:, :2], seen[:, [2, 2]] * 2.4])).astype(np.float32)
    detections = Detections(boxes, np.full(len(seen), score, np.float32), np.full(len(seen), label))
    detections = detections[((seen[:, :2] > 0) & (seen[:, :2] < size)).all(axis=1)]
    classes, more = more.pop("classes", ("fly", "moth")), {"received": at(30 * WEEK), **more}
    picture = Picture.of(edit(image) if edit else image)
    return Observation.of(picture, detections, classes, [0.25] * len(classes), time=at(hour), **more)


class Trap:
    """Applies each change as a store would, and keeps observations only as bytes do."""

    def __init__(self, photos=(), statements=(), restarts=False, **settings):
        self.archive, self.statements, self.restarts, self.settings = (
            MemoryArchive(),
            statements,
            restarts,
            settings,
        )
        self.cards, self.placements, self.catches, self.keys_ever = {}, {}, {}, set()
        self.restart()
        for one in photos:
            self.add(one)

    def restart(self):
        self.counter = TrapCounter(self.archive, self.statements, **self.settings)

    def add(self, *photos):
        """Numbers from 1 those that have no id."""
        known = self.archive.observations
        photos = [replace(one, id=one.id or len(known) + n) for n, one in enumerate(photos, 1)]
        changes = self.counter.add(*photos)
        known |= {one.id: Observation.from_bytes(one.to_bytes()) for one in photos}
        return self.apply(changes)

    def restate(self, *statements):
        self.statements = statements
        return self.apply(self.counter.restate(statements))

    def apply(self, changes):
        self.archive.cache |= changes.cache
        self.placements |= {placement.observation: placement for placement in changes.placements}
        kept = changes.standing - {update.card.key for update in changes.cards if update.whole}
        self.catches = {key: catch for key, catch in self.catches.items() if catch.card in kept}
        self.cards = {key: card for key, card in self.cards.items() if key in changes.standing}
        for update in changes.cards:
            self.cards[update.card.key] = update.card
            self.catches |= {catch.key: catch for catch in update.catches}
            for key in update.withdrawn:
                del self.catches[key]
        self.keys_ever |= set(self.catches)
        if self.restarts:
            self.restart()
        return changes

    @property
    def conclusions(self):
        return Conclusions(*(sorted(kind.values()) for kind in (self.cards, self.placements, self.catches)))

    def replayed(self):
        clean = count_trap(self.archive.observations.values(), self.statements, **self.settings)
        return Conclusions(*map(sorted, clean))

    @property
    def hours(self):
        """When each insect was first seen; -1 for one of unknown date."""
        return sorted(
            -1 if catch.undated else (catch.time - MONDAY) / HOUR for catch in self.catches.values()
        )

    @property
    def problems(self):
        return [placement.problem for placement in self.conclusions.placements]

    @property
    def overruled(self):
        return {id: (each.time - MONDAY) / HOUR for id, each in self.placements.items() if each.overruled}
