"""The features of stored crops. Each is embedded once, when it is first needed."""

import os
from collections.abc import Sequence

import cv2
import numpy as np

from ..core.arrays import Image
from ..naming.features import WIDTH, Features, cut, embed
from . import features as sql
from .photos import crop_window
from .store import Store

_ENDLESS = (2**31, 2**31)


def features_of(
    store: Store, events: Sequence[int], most_new: int | None = None
) -> tuple[list[int], Features]:
    """Those of the events that have a crop, or had one when they were embedded, and a row for each."""
    with store.reading() as database:
        vectors = sql.vectors(database, events)
        oldest = _oldest_crop(store) if len(vectors) < len(events) else 0
        missing = [event for event in events if event not in vectors and event >= oldest]
        boxes = sql.boxes(database, missing[:most_new])
    crops = {event: crop for event, box in boxes.items() if (crop := _insect(store, event, box)) is not None}
    if crops:
        corners = np.array([boxes[event] for event in crops])
        rows = embed(list(crops.values()), corners[:, 2:] - corners[:, :2])
        new = dict(zip(crops, map(bytes, rows), strict=True))
        if not store.read_only:
            store.write(lambda database: sql.keep_vectors(database, new, oldest))
        vectors |= new
    known = [event for event in events if event in vectors]
    return known, np.frombuffer(b"".join(map(vectors.__getitem__, known)), np.uint8).reshape(-1, WIDTH)


def _insect(store: Store, event: int, box: Sequence[float]) -> Image | None:
    """The box's part of the crop, which also shows its surroundings."""
    try:
        crop = cv2.imdecode(np.fromfile(store.pictures.path("crops", event), np.uint8), cv2.IMREAD_COLOR)
    except (OSError, cv2.error):
        return None
    if crop is None:
        return None
    left, top, right, bottom = crop_window(box, _ENDLESS)
    # A large crop was shrunk. The photo's edge may have cut the window short on one side, but seldom on both.
    scale = max(crop.shape[1] / (right - left), crop.shape[0] / (bottom - top))
    return cut(crop, (np.array([box]) - (left, top, left, top)) * scale)[0]


def _oldest_crop(store: Store) -> int:
    place, number = store.pictures.path("crops", 0).parents[1], 0
    for _ in ("its folder", "its file"):
        names = os.listdir(place) if place.is_dir() else []
        number = min(
            (int(stem) for name in names if (stem := name.removesuffix(".jpg")).isdecimal()), default=0
        )
        place /= str(number)
    return number
