"""A small store with known contents, and its dashboard on loopback."""

import json
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import cv2
import httpx
import numpy as np
from dots import card

from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.core.detections import Detections
from pestwatch.edge.dashboard.server import serve
from pestwatch.edge.dashboard.settings import Dashboard
from pestwatch.edge.dashboard.site import Site
from pestwatch.edge.detect.detector import Result
from pestwatch.edge.output.camera_status import CameraStatus
from pestwatch.edge.reports.thresholds import Threshold
from pestwatch.edge.store.records import Alert, Batch, Card, Effort, Event, Look, Photo, Source
from pestwatch.edge.store.store import Store

NOW = datetime(2026, 6, 15, 12, 30, tzinfo=ZoneInfo("Pacific/Auckland")).timestamp()
DAY = 86400
AWKWARD = "=<b id=\"bold\">O'Neill's</b> & \\ 粉虱; --"


def jpeg(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


def fill(store, trap="trap", classes=("whitefly", "thrips")):
    """A trap with 1 undated catch on 11 June, none on the 12th, no photos on the 13th and 14th, and today 3
    of the first class and 1 of the second; and a camera, `hive`, with one visit today. Returns today's ids.
    """
    store.set_note("timezone", "Pacific/Auckland")
    store.set_note("thresholds", [Threshold(label=classes[0], camera=trap, count=3).model_dump(mode="json")])
    new, names = store.new_id, json.dumps(classes)
    on_card = Card(new(), trap, NOW - 4 * DAY)
    records = [Source(new(), trap, "trap", names), Source(new(), "hive", "visits", names), on_card]
    records += [
        Look(new(), trap, NOW - days * DAY - 60 * n, on_card.id) for days in (4, 3, 0) for n in (2, 1)
    ]
    box = 0.9, 0, 0, 8, 8, "0" * 64
    first = Event(new(), trap, "catch", NOW - 4 * DAY, classes[0], *box, on_card.id, undated=True)
    today = [Event(new(), trap, "catch", NOW - 60, classes[n == 3], *box, on_card.id) for n in range(4)]
    today = [event._replace(since=NOW - 120) for event in today]
    records += [first, *today, Effort(new(), "hive", NOW - 600, 590)]
    records += [Event(new(), "hive", "visit", NOW - 300, classes[0], *box, dwell_seconds=2.5)]
    records += [Alert(new(), trap, NOW - 60, "threshold", "rule", f"{trap}: 3 {classes[0]} in 1 day")]
    corners = [(64 * n, 48 * n) for n in range(1, 5)]
    boxes = [[event.id, x, y, x + 8, y + 8] for event, (x, y) in zip(today, corners, strict=True)]
    photo = Photo(new(), trap, NOW - 60, 640, 480, json.dumps(boxes))
    crops = {event.id: jpeg(card([(12, 12)], (32, 32))) for event in today}
    store.commit(Batch([*records, photo], crops=crops, photos={photo.id: jpeg(card(corners))}))
    return [event.id for event in today]


def seen(index, corners, render=None):
    """A frame of the camera `hive`, with its boxes."""
    picture = Picture((640, 480), render or (lambda _: card(corners)))
    xy = np.reshape(corners, (-1, 2))
    found = Detections(np.hstack([xy, xy + 8]), np.ones(len(xy)), np.zeros(len(xy), int))
    return Result(Frame("hive", index, NOW + index, picture, live=True), found)


@contextmanager
def served(folder, token=None, **names):
    camera, faults, since = CameraStatus("hive", "visits"), {}, {}

    def stations():
        sizes = {"uptime_seconds": 7200, "temperature_c": 48.5, "disk_free_bytes": 2e10, "store_bytes": 3e6}
        return [
            {
                "station": "north",
                "ok": not faults,
                "faults": faults,
                "faults_since": since,
                "cameras": [camera.snapshot()],
                **sizes,
            }
        ]

    with Store(folder, counting=True) as store:
        catches = fill(store, **names)
        site = Site(store, "north", {"hive": camera}, stations, clock=lambda: NOW)
        with (
            serve(site, Dashboard(port=0, token=token)) as address,
            httpx.Client(base_url=address, trust_env=False, timeout=60) as http,
        ):
            yield SimpleNamespace(
                store=store,
                catches=catches,
                camera=camera,
                faults=faults,
                faults_since=since,
                address=address,
                http=http,
            )


def add_trap(store, name, arrivals, label="whitefly", **look):
    """`arrivals` has, for each photo by its days before NOW, how many new insects it found."""
    new, times = store.new_id, [NOW - days * DAY - 60 for days in arrivals]
    on_card = Card(new(), name, times[0], coverage=0.04)
    records = [Source(new(), name, "trap", json.dumps([label])), on_card]
    for since, time, count in zip([None, *times], times, arrivals.values(), strict=False):
        records.append(Look(new(), name, time, on_card.id, **look))
        catch = name, "catch", time, label, 0.9, 0, 0, 8, 8, "", on_card.id
        records += [Event(new(), *catch, since=since, undated=since is None) for _ in range(count)]
    store.commit(Batch(records))


def add_photo(store, source, corners, size=(1600, 1200), kind="catch", time=NOW - 30):
    """A photo with a box, and a catch or visit, at each corner. Returns their ids."""
    new, image = store.new_id, card(corners, size)
    boxes = [(x, y, x + 8, y + 8) for x, y in corners]
    events = [Event(new(), source, kind, time, "whitefly", 0.8, *box, "") for box in boxes]
    photo = Photo(
        new(),
        source,
        time,
        *size,
        json.dumps([[event.id, *box] for event, box in zip(events, boxes, strict=True)]),
    )
    crop = jpeg(card([(12, 12)], (32, 32)))
    store.commit(
        Batch([*events, photo], crops={event.id: crop for event in events}, photos={photo.id: jpeg(image)})
    )
    return [event.id for event in events]
