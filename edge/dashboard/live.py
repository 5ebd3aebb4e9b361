"""The picture with its boxes. It is encoded only when asked for, on the asker's thread, and once for all."""

import threading
import time
from dataclasses import dataclass

import cv2

from ..detector import Result
from ..output.drawing import annotate

_LONGEST_SIDE = 1280
_SHORTEST_INTERVAL = 0.15  # seconds, however many watch


@dataclass(frozen=True)
class Snapshot:
    version: str
    jpeg: bytes
    made: float


class LiveView:
    def __init__(self) -> None:
        self.encoded = 0
        self._snapshots: dict[str, Snapshot] = {}
        self._lock = threading.Lock()

    def snapshot(self, camera: str, result: Result, classes: list[str]) -> Snapshot:
        version = f"{result.frame.time}-{result.frame.index}-{hash(result.frame.source)}"
        with self._lock:
            last = self._snapshots.get(camera)
            if last is None or (
                last.version != version and time.monotonic() - last.made > _SHORTEST_INTERVAL
            ):
                last = self._snapshots[camera] = Snapshot(version, _encode(result, classes), time.monotonic())
                self.encoded += 1
            return last


def _encode(result: Result, classes: list[str]) -> bytes:
    width, height = result.frame.size
    scale = min(_LONGEST_SIDE / max(width, height), 1)
    size = max(round(scale * width), 1), max(round(scale * height), 1)
    image = cv2.resize(result.frame.picture.render(size), size, interpolation=cv2.INTER_AREA)
    drawn = annotate(image, result.detections.with_boxes(scale * result.detections.xyxy), classes)
    return cv2.imencode(".jpg", drawn, (cv2.IMWRITE_JPEG_QUALITY, 80))[1].tobytes()
