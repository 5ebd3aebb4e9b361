"""Frames on their way to the kernels. Each caller copies its own, so no lane stands idle for that."""

import ctypes
import threading
import time
from collections import defaultdict
from functools import lru_cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...capture.planes import Planes
from ...core.arrays import Image, Indices, Size
from ...core.resizing import only_picks_pixels, resize
from ...model.decode import Selection
from ...model.layout import round_up
from .device import Device, Resource
from .job import Job, Source, colour_factors, column_blends, row_blends

MOST_STAGED_BYTES = 2**29
"""Beyond it, idle stages are released before another is made."""

THREADS = 256
_ALIGNMENT = 256
_THREADS_TO_PICK = 12
_NO_BOXES = Selection((1.0,), 1.0)


class _Packing(NamedTuple):
    """How one kind of frame lies in a stage: the tables, and then the needed rows of each plane."""

    tables: dict[int, Indices]
    """By offset."""
    planes: list[tuple[int, Indices, tuple[int, ...]]]
    """For each: its offset, its needed rows, and the shape of one row."""
    offsets: dict[str, int]
    """Of what a Source points to."""
    numbers: dict[str, Any]
    """Its other fields."""
    size: int


class Stage:
    """Pinned memory for one frame, and its copy on the device, unless the kernels read it in place."""

    def __init__(self, device: Device, room: int, in_place: bool) -> None:
        self._device, self.room = device, room
        self._pinned = device.allocate_pinned(room)
        self._copy = None if in_place else device.allocate(room)
        self._packing: _Packing | None = None

    def fill(self, frame: Image | Planes, scaled: Size, packing: _Packing) -> None:
        if packing is not self._packing:  # a camera's tables are written once
            self._lay_out(packing)
        if not isinstance(frame, Planes) and _is_picked(frame, scaled):
            resize(frame, scaled, self._planes[0][1])
            return
        planes = (frame.luma, *frame.chroma) if isinstance(frame, Planes) else (frame,)
        for plane, (rows, target) in zip(planes, self._planes, strict=True):
            plane.take(rows, 0, target, "clip")  # the default mode would copy twice

    def upload(self, stream: Resource) -> None:
        if self._copy:
            self._device.upload(self._copy, self._used, stream)

    def _lay_out(self, packing: _Packing) -> None:
        staged, address = self._pinned.bytes, (self._copy or self._pinned).handle
        for offset, table in packing.tables.items():
            staged[offset : offset + table.nbytes] = table.reshape(-1).view(np.uint8)
        self._planes = [
            (rows, np.ndarray((len(rows), *row), np.uint8, staged, offset))
            for offset, rows, row in packing.planes
        ]
        self.source = Source(
            **packing.numbers, **{name: address + at for name, at in packing.offsets.items()}
        )
        self._used, self._packing = staged[: packing.size], packing


class Stages:
    """Any thread may take one. They come in powers of two, so photos of any sizes share a few."""

    def __init__(self, device: Device, setup_lock: threading.RLock) -> None:
        self._device, self._setup_lock = device, setup_lock
        self._idle: dict[int, list[Stage]] = defaultdict(list)

    def filled(self, frame: Image | Planes, scaled: Size, selection: Selection) -> Stage:
        packing = _packing_of(frame, scaled, selection)
        room = 1 << packing.size.bit_length()
        try:
            stage = self._idle[room].pop()
        except IndexError:
            with self._setup_lock, self._device.activated():
                if (
                    sum(size * len(idle) for size, idle in list(self._idle.items())) + room
                    > MOST_STAGED_BYTES
                ):
                    self._idle.clear()
                stage = Stage(self._device, room, reads_in_place(self._device))
        stage.fill(frame, scaled, packing)
        return stage

    def give_back(self, stage: Stage) -> None:
        self._idle[stage.room].append(stage)

    def release(self) -> None:
        self._idle.clear()


def reads_in_place(device: Device) -> bool:
    """A Jetson's GPU can read pinned memory, but an Orin's does not cache it, so one copy may be quicker."""
    if device.reads_in_place is None:
        ways = (False, True)
        device.reads_in_place = device.shares_host_memory and min(ways, key=partial(_cut_seconds, device))
    return device.reads_in_place


def _cut_seconds(device: Device, in_place: bool) -> float:
    """For a camera's usual frame. The best of a few runs, since the first wakes the GPU."""
    luma = np.zeros((1080, 1920), np.uint8)
    cutter = Cutter(device, Planes((1920, 1080), luma, (luma[:540],)), (1280, 720), in_place)
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        cutter.run()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


class Cutter:
    """The first kernel alone, on one frame: to time it, and to see what it makes."""

    def __init__(self, device: Device, frame: Image | Planes, scaled: Size, in_place: bool) -> None:
        self._device, self._stream, self._scaled = device, device.new_stream(), scaled
        packing, (width, height) = _packing_of(frame, scaled, _NO_BOXES), scaled
        self._stage = Stage(device, packing.size, in_place)
        self._stage.fill(frame, scaled, packing)
        self._input, self._job = device.allocate(width * height * 3), device.allocate(ctypes.sizeof(Job))
        job = Job(
            self._stage.source, input=self._input.handle, width=width, height=height, input_item_bytes=1
        )
        self._job_on_host = np.frombuffer(bytes(job), np.uint8)
        device.upload(self._job, self._job_on_host, self._stream)

    def run(self) -> None:
        self._stage.upload(self._stream)
        blocks = -(-self._scaled[0] * self._scaled[1] // THREADS)
        self._device.launch("cut_input", (blocks, 1), THREADS, self._job, self._stream)
        self._device.synchronize(self._stream)

    def image(self) -> Image:
        self.run()
        image = np.empty((*self._scaled[::-1], 3), np.uint8)
        self._device.download(image, self._input.handle, self._stream)
        self._device.synchronize(self._stream)
        return image


def _is_picked(image: Image, scaled: Size) -> bool:
    """Picking single pixels takes three times the CPU of copying their rows, but OpenCV shares it out."""
    return only_picks_pixels(image, scaled) and cv2.getNumThreads() >= _THREADS_TO_PICK


def _packing_of(frame: Image | Planes, scaled: Size, selection: Selection) -> _Packing:
    if isinstance(frame, Planes):
        row_bytes = frame.luma.shape[1], *(plane.shape[1] for plane in frame.chroma)
        return _packing(frame.size, scaled, selection, row_bytes, (frame.shares, frame.full_range))
    size = scaled if _is_picked(frame, scaled) else frame.shape[1::-1]
    return _packing(size, scaled, selection, (3 * size[0],), None)


@lru_cache(maxsize=32)
def _packing(
    size: Size,
    scaled: Size,
    selection: Selection,
    row_bytes: tuple[int, ...],
    colours: tuple[tuple[float, float], bool] | None,
) -> _Packing:
    rows, needed = row_blends(size[1], scaled[1])
    tables = {
        "columns": column_blends(size[0], scaled[0]),
        "rows": rows,
        "thresholds": np.array(selection.thresholds, np.float32),
    }
    planes: dict[str, tuple[Indices, tuple[int, ...]]] = {"pixels": (needed, (size[0], 3))}
    numbers = {"row_bytes": row_bytes[0], "scaled_width": scaled[0], "scaled_height": scaled[1]}
    if colours:
        tables["chroma_rows"], chroma_needed = row_blends(size[1], scaled[1], rows_each=2)
        planes = {"pixels": (needed, row_bytes[:1])}
        planes |= dict.fromkeys("uv"[: len(row_bytes) - 1], (chroma_needed, row_bytes[1:2]))
        numbers |= colour_factors(*colours)
        numbers |= {"chroma_row_bytes": row_bytes[1], "chroma_step": 1 if "v" in planes else 2}
    sizes = {name: table.nbytes for name, table in tables.items()}
    sizes |= {name: len(needed) * int(np.prod(row)) for name, (needed, row) in planes.items()}
    offsets, end = {}, 0
    for name, count in sizes.items():
        offsets[name], end = end, end + round_up(count, _ALIGNMENT)
    if colours:
        offsets.setdefault("v", offsets["u"] + 1)
    return _Packing(
        {offsets[name]: table for name, table in tables.items()},
        [(offsets[name], *plane) for name, plane in planes.items()],
        offsets,
        numbers | {"every_class": selection.every_class, "max_iou": selection.nms_iou},
        end,
    )
