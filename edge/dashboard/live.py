"""The picture with its boxes. It is encoded only when asked for, on the asker's thread, and once for all."""

import base64
import json
import threading
import time
from typing import Any, NamedTuple

import cv2

from ..capture.frame import Frame
from ..core.resizing import scaled_size
from ..detect.detector import Result
from ..reports.periods import DAY, local_time
from ..reports.tally import site_zone
from ..store.album import boxes_on, latest_photo
from ..store.photos import stored_frame
from ..store.records import Source
from .site import Site

_LONGEST_SIDE = 1280
_SHORTEST_INTERVAL = 0.15  # seconds, however many watch


class _Snapshot(NamedTuple):
    version: str
    picture: dict[str, Any]
    made: float


class LiveView:
    def __init__(self, site: Site) -> None:
        self.encoded = 0
        self._site = site
        self._snapshots: dict[str, _Snapshot] = {}
        self._lock = threading.Lock()

    def picture(self, source: Source) -> dict[str, Any] | None:
        """A camera's last frame. Of a trap, the last photo that was kept, whose boxes follow the verdicts."""
        camera = self._site.cameras.get(source.source)
        result = camera.latest if camera else None
        kept = self._kept(source.source) if result is None or source.mode == "trap" else None
        return kept or (self._seen(source, result) if result else None)

    def _seen(self, source: Source, result: Result) -> dict[str, Any]:
        frame, found = result.frame, result.detections
        version = f"{frame.time}-{frame.index}-{hash(frame.source)}"
        with self._lock:
            last = self._snapshots.get(source.source)
            if not last or (last.version != version and time.monotonic() - last.made > _SHORTEST_INTERVAL):
                classes = json.loads(source.classes)
                boxes = zip(found.class_id.tolist(), found.xyxy.astype(float).round(1).tolist(), strict=True)
                picture = self._described(frame, frame.time) | {
                    "version": version,
                    "detections": [{"class": classes[number], "xyxy": box} for number, box in boxes],
                    "problem": found.problem,
                    "truncated": bool(found.truncated),
                }
                last = self._snapshots[source.source] = _Snapshot(version, picture, time.monotonic())
                self.encoded += 1
            return last.picture

    def _kept(self, source: str) -> dict[str, Any] | None:
        store = self._site.store
        if not (photo := latest_photo(store, source, None, self._site.clock() + DAY)):
            return None
        with self._lock:
            last, version = self._snapshots.get(source), f"{photo.id}-{photo.time}"
            if not last or last.version != version:
                if not (frame := stored_frame(store, photo.id)):
                    return None
                last = self._snapshots[source] = _Snapshot(version, self._described(frame, photo.time), 0)
        boxes = [
            {"class": box.label, "xyxy": box.xyxy, "id": box.insect and box.insect.event.id}
            for box in boxes_on(store, photo)
            if box.is_insect
        ]
        return last.picture | {
            "version": f"{version}-{hash(repr(boxes))}",
            "photo": photo.id,
            "detections": boxes,
        }

    def _described(self, frame: Frame, taken: float) -> dict[str, Any]:
        width, height = frame.size
        size = scaled_size(frame.size, min(_LONGEST_SIDE / max(width, height), 1))
        image = cv2.resize(frame.picture.render(size), size, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 75))[1].tobytes()
        return {
            "time": local_time(taken, site_zone(self._site.store)),
            "width": width,
            "height": height,
            "jpeg": base64.b64encode(jpeg).decode(),
        }
