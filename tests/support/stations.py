"""Stations over drawn cards, run in this process with the dot model."""

import tempfile
from dataclasses import replace
from datetime import datetime, timezone
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from dots import card, dot_model

from pestwatch.edge import Detections, Detector
from pestwatch.edge.app.settings import Settings
from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.engines import Engine
from pestwatch.edge.reports.tally import tally
from pestwatch.edge.station.settings import Camera
from pestwatch.edge.station.station import Station
from pestwatch.edge.store.store import Store

JUNE = datetime(2026, 6, 1, tzinfo=timezone.utc).timestamp()
HOUR, DAY = 3600, 86400
SIZE = (320, 240)


@cache
def _model_folder():
    return tempfile.TemporaryDirectory()


@cache
def model():
    return dot_model(Path(_model_folder().name) / "dots.onnx", size=SIZE[0])


@cache
def detector():
    return Detector(model())


class Altered(Engine):
    """The dot model's boxes, after `alter`."""

    name = "altered"

    def __init__(self, model, alter):
        super().__init__(model)
        self.alter = alter

    def detect(self, image, layout, _selection, overlapped=False):
        return list(
            map(self.alter, detector().engine.detect(image, layout, detector().selection, overlapped))
        )


class Blind(Engine):
    name = "blind"

    def detect(self, image, layout, *_):
        return [Detections.empty()] * len(layout.origins)


def blind():
    return Detector(model(), Blind(detector().model), tile=64)


def altered(alter, **manifest):
    changed = replace(detector().model, manifest=replace(detector().model.manifest, **manifest))
    return Detector(changed, Altered(changed, alter))


def in_two_minds():
    """It boxes each dot under two classes."""

    def doubled(found):
        return Detections.concatenate(
            [found, replace(found, score=found.score * 0.9, class_id=found.class_id + 1)]
        )

    return altered(doubled, classes=("dot", "speck"))


def scatter(count, seed=0):
    """Corners for dots that do not touch. A larger count only adds to them."""
    random = np.random.default_rng(seed)
    cells = random.permutation([(x, y) for x in range(20, 280, 22) for y in range(20, 200, 22)])
    return (cells + random.integers(0, 10, cells.shape))[:count].tolist()


def save_photo(folder, hour, dots, name=None, light=1.0):
    """A photo of a card, so many hours into June."""
    stamp = datetime.fromtimestamp(JUNE + hour * HOUR, timezone.utc)
    path = Path(folder) / (name or f"trap_{stamp:%Y-%m-%d_%H-%M-%S}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, (card(dots, SIZE) * light).astype(np.uint8))[1].tofile(path)
    return path


def live_frame(time, dots, size=SIZE):
    return Frame("camera", 0, time, Picture.of(card(dots, size)), live=True)


def walkers(count, frames_each=20):
    """The dots on each frame of a video in which one insect after another walks across."""
    for number in range(count):
        for step in range(frames_each):
            yield [(20 + 8 * step, 30 + 37 * (number % 5))]


def station(store, source="drawn", frames=None, camera=None, own_detector=None, clock=None, **settings):
    camera = {"source": str(source), **({} if frames is None else {"name": "cam"}), **(camera or {})}
    settings = Settings(**{"cameras": [Camera(**camera)], "store": store, "timezone": "UTC", **settings})
    feeds = None if frames is None else {camera["name"]: frames}
    return Station(settings, own_detector or detector(), feeds, **({"clock": clock} if clock else {}))


def run(*arguments, **options):
    with station(*arguments, **options) as running:
        running.run()
    return running


def rows(store, by="day", **options):
    with Store(store) as opened:
        return tally(opened, by, **options).rows()


def total(store, **options):
    return sum(row["count"] for row in rows(store, **options))


def records(store, kind, condition="1"):
    with Store(store) as opened:
        return opened.records(kind, condition)
