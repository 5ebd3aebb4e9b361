"""An insect's crop: its clearest sighting, with some of its surroundings."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image as Pillow

from ..capture.frame import Frame
from ..core.arrays import Boxes, Image, Size
from ..core.resizing import scaled_size
from ..naming.clarity import CLEARER, clarities
from .store import Store

_SIDE = 256
_LEAST_REACH = 24
_ENDLESS = (2**31, 2**31)
_MOST_REMEMBERED = 20_000  # insects; any other's crop is read again


class Crop(NamedTuple):
    image: Image
    xyxy: Boxes
    """One row: the insect's box in `image`."""
    sides: Boxes
    """Its width and height in the photo."""


def crop_jpeg(frame: Frame, box: Sequence[float]) -> bytes:
    """Its comment holds the box, since an event has only that of its first sighting."""
    left, top, right, bottom = _window(box, frame.size)
    crop = frame.image[top:bottom, left:right]
    if max(crop.shape) > _SIDE:
        size = scaled_size((crop.shape[1], crop.shape[0]), _SIDE / max(crop.shape))
        crop = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    comment = json.dumps([round(float(edge), 1) for edge in box])
    Pillow.fromarray(crop[..., ::-1]).save(file := io.BytesIO(), "JPEG", quality=90, comment=comment)
    return file.getvalue()


def read_crop(store: Store, event: int, box: Sequence[float]) -> Crop | None:
    """None if it is pruned or damaged. `box` serves for a crop of version 1, which has no comment."""
    with suppress(OSError, ValueError), Pillow.open(store.pictures.path("crops", event)) as file:
        box = json.loads(file.info.get("comment", "null")) or box
        left, top, right, bottom = _window(box, _ENDLESS)
        # A large crop was shrunk. The photo's edge may have cut it short on one side, but seldom on both.
        scale = max(file.width / max(right - left, 1), file.height / max(bottom - top, 1))
        xyxy = scale * np.subtract([box], (left, top, left, top))
        return Crop(cv2.cvtColor(np.asarray(file), cv2.COLOR_RGB2BGR), xyxy, np.subtract(box[2:], box[:2]))
    return None


class ClearerCrops:
    """Weighs each sighting of the insects in one camera's view against their crops."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._best: dict[int, float] = {}

    def on(self, frame: Frame, events: Sequence[int], xyxy: Boxes) -> dict[int, bytes]:
        """JPEGs, of those that this frame shows better. `events` has one for each box, or 0."""
        rows, clearer = np.flatnonzero(events).tolist(), {}
        if len(self._best) > _MOST_REMEMBERED:
            self._best.clear()
        for row, clarity in zip(rows, clarities(frame.image, xyxy[rows]) if rows else [], strict=True):
            event, box = events[row], xyxy[row].tolist()
            if (best := self._best.get(event)) is None:
                crop = read_crop(self._store, event, box)
                best = clarities(crop.image, crop.xyxy)[0] if crop else clarity
            if clarity > CLEARER * best:
                clearer[event], best = crop_jpeg(frame, box), clarity
            self._best[event] = best
        return clearer


def _window(box: Sequence[float], size: Size) -> tuple[int, int, int, int]:
    left, top, right, bottom = box
    reach = max(0.8 * max(right - left, bottom - top), _LEAST_REACH)
    x, y = min((left + right) / 2, size[0]), min((top + bottom) / 2, size[1])
    return (
        max(round(x - reach), 0),
        max(round(y - reach), 0),
        min(round(x + reach), size[0]),
        min(round(y + reach), size[1]),
    )
