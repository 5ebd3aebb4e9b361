"""Annotated copies of photos and video."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from fractions import Fraction
from itertools import count
from pathlib import Path

import cv2

from ..capture.frame import Frame
from ..capture.listing import OUTPUT_MARKER
from ..core.arrays import Image
from ..core.files import atomic_path
from ..detect.detector import Result
from .drawing import annotate

_WAITING = 2  # frames; more would only hold memory
_LONGEST_LIVE_SECONDS = 3600


class AnnotatedWriter:
    """Draws and encodes on a thread of its own. It never writes over a file that it did not make."""

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        self._folder, self._classes = folder, classes
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            (folder / OUTPUT_MARKER).touch()
        self._may_replace = (folder / OUTPUT_MARKER).exists()
        self._used: set[str] = set()
        self._video: _VideoWriter | None = None
        self._thread = ThreadPoolExecutor(1, "save")
        self._pending: deque[Future[None]] = deque()

    def write(self, result: Result, track_numbers: Sequence[int | None] = ()) -> None:
        """`track_numbers` has one for each box, or None for a box that is no confirmed insect yet."""
        self._pending.append(self._thread.submit(self._write, result, tuple(track_numbers)))
        if len(self._pending) > _WAITING:
            self._pending.popleft().result()

    def close(self) -> None:
        self._thread.shutdown()
        self._end_video()
        for waiting in self._pending:
            waiting.result()

    def _write(self, result: Result, track_numbers: Sequence[int | None]) -> None:
        frame = result.frame
        image = annotate(frame.image, result.detections, self._classes, track_numbers)
        if frame.is_photo:
            with atomic_path(self._new_path(frame, ".jpg")) as partial:
                partial.write_bytes(cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 90))[1].tobytes())
            return
        if self._video is None or not self._video.is_continued_by(frame):
            self._end_video()
            self._video = _VideoWriter(self._new_path(frame, ".mp4"), frame)
        self._video.write(image, frame)

    def _end_video(self) -> None:
        if self._video:
            self._video.close()
            self._video = None

    def _new_path(self, frame: Frame, suffix: str) -> Path:
        address = frame.source.partition("://")[2]
        stem = re.sub(r"\W+", "-", address).strip("-")[:80] or Path(frame.source).stem
        paths = (self._folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        path = next(path for path in paths if self._is_free(path, frame))
        self._used.add(path.name.casefold())
        return path

    def _is_free(self, path: Path, frame: Frame) -> bool:
        """A file's copy can be made again, but a camera's recording cannot."""
        if path.name.casefold() in self._used:
            return False
        return not path.exists() or (
            self._may_replace
            and not frame.live
            and path.parent.resolve() != Path(frame.source).parent.resolve()
        )


class _VideoWriter:
    """H.264 at the frames' true times."""

    _TICK = Fraction(1, 90_000)

    def __init__(self, path: Path, first: Frame) -> None:
        import av

        self._source, self._start, self._last_index = first.source, first.time, -1
        self._open = ExitStack()
        self._container = self._open.enter_context(
            av.open(f"file:{self._open.enter_context(atomic_path(path))}", "w")
        )
        self._stream = self._container.add_stream("libx264", options={"preset": "ultrafast", "crf": "23"})
        self._stream.width, self._stream.height = (side + side % 2 for side in first.size)  # H.264 needs even
        self._stream.codec_context.time_base = self._stream.time_base = self._TICK
        self._last_tick = -1

    def is_continued_by(self, frame: Frame) -> bool:
        if frame.source != self._source:
            return False
        # An MP4 can be played only once it is closed, and a camera runs for months.
        return (
            abs(frame.time - self._start) < _LONGEST_LIVE_SECONDS
            if frame.live
            else frame.index > self._last_index
        )

    def write(self, image: Image, shown: Frame) -> None:
        import av

        self._last_index = shown.index
        size = self._stream.width, self._stream.height
        even = image if image.shape[1::-1] == size else cv2.resize(image, size)
        # OpenCV converts several times as fast as the encoder's own scaler.
        planes: Image = cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        frame.pts = self._last_tick = max(round((shown.time - self._start) / self._TICK), self._last_tick + 1)
        frame.time_base = self._TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._open:
            self._container.mux(self._stream.encode())
