"""The picture with its boxes. It is encoded only when asked for, on the asker's thread, and once for all."""

import base64
import json
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cv2

from ..core.arrays import Size
from ..detect.detector import Result
from ..reports.tally import site_zone
from ..store.records import Photo, Source
from ..store.review import COUNTS, LABEL, REVIEWED_EVENTS
from .figures import local_time
from .site import Site

_LONGEST_SIDE = 1280
_SHORTEST_INTERVAL = 0.15  # seconds, however many watch


class _Snapshot(NamedTuple):
    picture: dict[str, Any]
    made: float


class LiveView:
    def __init__(self, site: Site) -> None:
        self.encoded = 0
        self._site = site
        self._snapshots: dict[str, _Snapshot] = {}
        self._lock = threading.Lock()

    def picture(self, source: Source) -> dict[str, Any] | None:
        """The camera's last frame, or else the last photo that was kept."""
        camera = self._site.cameras.get(source.source)
        if not (camera and (result := camera.latest)):
            return self._kept(source.source)
        frame = result.frame
        version = f"{frame.time}-{frame.index}-{hash(frame.source)}"
        with self._lock:
            last = self._snapshots.get(source.source)
            if not last or (
                last.picture["version"] != version and time.monotonic() - last.made > _SHORTEST_INTERVAL
            ):
                classes, found = json.loads(source.classes), result.detections
                boxes = zip((classes[number] for number in found.class_id), found.xyxy.tolist(), strict=True)
                picture = self._described(version, frame.time, frame.size, _encode(result), boxes)
                last = self._snapshots[source.source] = _Snapshot(picture, time.monotonic())
                self.encoded += 1
            return last.picture

    def _kept(self, source: str) -> dict[str, Any] | None:
        store = self._site.store
        for photo in store.records(Photo, "source = ? ORDER BY id DESC LIMIT 1", source):
            boxes = {event: box for event, *box in json.loads(photo.boxes)}
            among = f"events.id IN (SELECT value FROM json_each(?)) AND {COUNTS}"
            labels = store.query(
                f"SELECT events.id, {LABEL} FROM {REVIEWED_EVENTS} WHERE {among}", [json.dumps(list(boxes))]
            )
            with suppress(FileNotFoundError):  # pruned
                jpeg, size = store.pictures.path("photos", photo.id).read_bytes(), (photo.width, photo.height)
                labelled = [(label, boxes[event]) for event, label in labels]
                return self._described(f"{photo.id}-{hash(tuple(labels))}", photo.time, size, jpeg, labelled)
        return None

    def _described(
        self,
        version: str,
        taken: float,
        size: Size,
        jpeg: bytes,
        boxes: Iterable[tuple[str, Sequence[float]]],
    ) -> dict[str, Any]:
        return {
            "version": version,
            "time": local_time(taken, site_zone(self._site.store)),
            "width": size[0],
            "height": size[1],
            "detections": [
                {"class": label, "xyxy": [round(edge, 1) for edge in box]} for label, box in boxes
            ],
            "jpeg": base64.b64encode(jpeg).decode(),
        }


def _encode(result: Result) -> bytes:
    width, height = result.frame.size
    scale = min(_LONGEST_SIDE / max(width, height), 1)
    size = max(round(scale * width), 1), max(round(scale * height), 1)
    image = cv2.resize(result.frame.picture.render(size), size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 75))[1].tobytes()
