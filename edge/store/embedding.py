"""The features of stored crops. Each is embedded once, when it is first needed."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from ..naming.features import WIDTH, Features, cut, embed
from . import features as sql
from .crops import read_crop
from .store import Store


def features_of(
    store: Store,
    events: Sequence[int],
    most_new: int | None = None,
    writing: sqlite3.Connection | None = None,
) -> tuple[list[int], Features]:
    """Those of the events that have a crop, or had one when they were embedded, and a row for each.

    `writing` is the caller's transaction, if it is in one.
    """
    with nullcontext(writing) if writing else store.reading() as database:
        vectors = sql.vectors(database, events)
        oldest = _oldest_crop(store) if len(vectors) < len(events) else 0
        missing = [event for event in events if event not in vectors and event >= oldest]
        boxes = sql.boxes(database, missing[:most_new])
    if crops := {event: crop for event, box in boxes.items() if (crop := read_crop(store, event, box))}:
        insects = [cut(crop.image, crop.xyxy)[0] for crop in crops.values()]
        rows = embed(insects, np.array([crop.sides for crop in crops.values()]))
        new = dict(zip(crops, map(bytes, rows), strict=True))
        if writing:
            sql.keep_vectors(writing, new, oldest)
        elif not store.read_only:
            store.write(lambda database: sql.keep_vectors(database, new, oldest))
        vectors |= new
    known = [event for event in events if event in vectors]
    return known, np.frombuffer(b"".join(map(vectors.__getitem__, known)), np.uint8).reshape(-1, WIDTH)


def replace_crops(store: Store, database: sqlite3.Connection, clearer: dict[int, bytes]) -> list[int]:
    """Returns whose it replaced. A crop that a user has judged stays as it was seen."""
    events = sql.forget_unjudged(database, list(clearer))
    store.pictures.add("crops", {event: clearer[event] for event in events})
    return events


def _oldest_crop(store: Store) -> int:
    place, number = store.pictures.path("crops", 0).parents[1], 0
    for _ in ("its folder", "its file"):
        names = os.listdir(place) if place.is_dir() else []
        number = min(
            (int(stem) for name in names if (stem := name.removesuffix(".jpg")).isdecimal()), default=0
        )
        place /= str(number)
    return number
