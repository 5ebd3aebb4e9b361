"""The interface that every engine sits behind."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import cv2
import numpy as np

from ..capture.frame import Picture
from ..core.arrays import Floats, Image, Size
from ..core.detections import Detections
from ..core.errors import PestwatchError
from ..core.interpreter import SMALL_CALLS
from ..core.machine import usable_cores
from ..core.resizing import resize
from ..model.decode import Selection, decode
from ..model.description import Model
from ..model.layout import Layout, cut

FIRST_RUN = threading.Lock()
_FLOOR_SHARE = 0.99  # of the lowest threshold, since a score may yet be rounded up to half precision
_SHARED_SECONDS = 5.0


class BuildCancelledError(PestwatchError):
    def __init__(self) -> None:
        super().__init__("the engine's build was cancelled")


class Engine(ABC):
    """Takes a frame and returns boxes, so that a GPU engine can keep all between them on the device."""

    name: str
    lanes = 1
    """How many overlapping calls to `detect` keep the hardware busy. With 0, the caller's thread runs it."""
    takes_planes = False
    """Whether a Picture that has planes is best given to `detect` as it is, and not rendered first."""
    building = False
    """Whether a faster engine is being built while this one counts."""
    note: str | None = None
    """Why a GPU that is present is not used."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.cancelled = threading.Event()
        """Once any thread sets it, a build ends with `BuildCancelledError`."""

    @abstractmethod
    def detect(
        self, image: Image | Picture, layout: Layout, selection: Selection, overlapped: bool = False
    ) -> list[Detections]:
        """Each input's boxes after NMS, in that input's pixels. Any thread may call it.

        `overlapped` says that other frames are in flight, so throughput matters more than this one's delay.
        """

    def is_ready(self, shape: Size) -> bool:
        """Whether `detect` takes inputs of this shape with no long wait."""
        return True

    def prepare(self, shape: Size) -> None:  # noqa: B027 - most engines need no build
        """Builds and checks what this shape needs, which may take minutes. Or else `detect` does so."""

    def close(self) -> None:  # noqa: B027 - most engines hold nothing that outlives them
        """Release the device, once the calls in flight have ended."""


class HostEngine(Engine):
    """An engine whose inputs are cut, and whose outputs are decoded, on the CPU."""

    _has_run = False

    def __init__(self, model: Model, threads: int | None = None) -> None:
        super().__init__(model)
        self.threads = min(threads or usable_cores(), usable_cores())
        self._callers: list[None] = []  # a list's ends need no lock
        self._shared_until = 0.0

    @abstractmethod
    def infer(self, tile: Image, overlapped: bool) -> Floats:
        """The raw output for one input of BGR bytes, with no batch axis."""

    def infer_above(self, floor: float, tile: Image, overlapped: bool) -> Floats:
        """The same, but a cell whose scores are all under the floor may get an empty box."""
        return self.infer(tile, overlapped)

    def detect(
        self, image: Image | Picture, layout: Layout, selection: Selection, overlapped: bool = False
    ) -> list[Detections]:
        scaled = resize(rendered(image, layout), layout.scaled)
        floor = _FLOOR_SHARE * min(selection.thresholds)
        with nullcontext(True) if overlapped else self._counting_callers() as is_shared:
            found = []
            for origin in layout.origins:
                output = self._run(floor, cut(scaled, origin, layout.shape), is_shared)
                with SMALL_CALLS:
                    found.append(decode(output, self.model.output_layout, selection, layout.shape))
            return found

    @contextmanager
    def _counting_callers(self) -> Iterator[bool]:
        """Whether threads, such as several cameras', have lately called at once, and so need a lane each."""
        self._callers.append(None)
        try:
            if len(self._callers) > 1:
                self._shared_until = time.monotonic() + _SHARED_SECONDS
            yield time.monotonic() < self._shared_until
        finally:
            self._callers.pop()

    def _run(self, floor: float, tile: Image, overlapped: bool) -> Floats:
        # A library's bindings set themselves up at first use, and OpenVINO's deadlock if two threads do that.
        if not self._has_run:
            with FIRST_RUN:
                if not self._has_run:
                    output = self.infer_above(floor, tile, overlapped)
                    self._has_run = True
                    return output
        return self.infer_above(floor, tile, overlapped)


def rendered(image: Image | Picture, layout: Layout) -> Image:
    return image.render(layout.scaled) if isinstance(image, Picture) else image


def graph_for_cpu(model: Model) -> str | bytes:
    """Its path, unless it is INT8 for TensorRT, whose signed maps both CPU engines' kernels get wrong."""
    if model.manifest.target != "tensorrt":
        return str(model.path)
    from .dequantize import in_floats

    return in_floats(model.path, round_maps=True)


def has_many_shapes(model: Model) -> bool:
    """Each photo is cropped to its card, so no shape is worth a compilation of its own."""
    return model.manifest.card_only and model.fixed_shape is None


def as_batch(tile: Image, model: Model) -> Image:
    """One input as a batch. A file with a fixed, larger batch gets copies."""
    return tile[None] if model.fixed_batch in (None, 1) else np.repeat(tile[None], model.fixed_batch or 1, 0)


def network_input(tile: Image, model: Model) -> Floats:
    """One input as a batch of the model's own type and layout."""
    if not model.takes_bytes:
        tile = np.stack(cv2.split(tile)[::-1]).astype(model.input_type)
        tile /= 255
    return as_batch(tile, model)


def cpu_lanes(threads: int) -> int:
    """Frames side by side scale better than threads inside one frame, but each lane costs memory."""
    return min(threads, 4)
