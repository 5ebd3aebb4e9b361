"""One stream's share of the GPU: a batch of inputs is cut, run and decoded, and only boxes come back."""

import ctypes
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Size
from ...core.detections import Detections
from ...core.errors import PestwatchError, first_line
from ...model.decode import OutputLayout, Selection, decode
from ...model.description import Model
from ...model.layout import PADDING_GREY
from .binding import Binding
from .device import Device, Work
from .job import BOX, CAPACITY, LISTED_SUPPRESSORS, NMS_THREADS, Job, Source
from .staging import THREADS

_CANDIDATE_BYTES = CAPACITY * BOX.itemsize
_SCRATCH_BYTES = _CANDIDATE_BYTES + CAPACITY * LISTED_SUPPRESSORS * np.dtype(np.uint16).itemsize
_log = logging.getLogger(__name__)


class Input(NamedTuple):
    source: Source
    origin: tuple[int, int]
    selection: Selection


@dataclass
class Program:
    """A network for one shape and batch."""

    binding: Binding
    shape: Size
    runs_to_capture: int
    """Negative if it is never captured."""
    cuda_graph: Work | None = None

    @property
    def batch(self) -> int:
        return self.binding.output_shape[0]


class Lane:
    """A stream with buffers of its own, a slot for each input of a batch. One thread uses it at a time."""

    def __init__(self, device: Device, model: Model, slots: int, setup_lock: threading.RLock) -> None:
        self._device, self._model, self._setup_lock = device, model, setup_lock
        self.stream = device.new_stream()
        self.programs: dict[tuple[Size, int], Program] = {}
        self._described: Program | None = None
        self._jobs_on_host = device.allocate_pinned(slots * ctypes.sizeof(Job))
        self._jobs_on_device = device.allocate(slots * ctypes.sizeof(Job))
        self._scratch = device.allocate(slots * _SCRATCH_BYTES)
        # The last kernel writes its few boxes straight to host memory, after a row that holds their count.
        self._results = device.allocate_pinned(slots * (1 + CAPACITY) * BOX.itemsize)
        self._kept = self._results.bytes.view(np.int32).reshape(slots, 1 + CAPACITY, -1)

        input_type = np.dtype(model.input_type)
        levels = np.arange(256).astype(input_type) / input_type.type(255)
        levels = levels.view(f"u{levels.itemsize}").astype(np.uint32)
        self._levels = device.allocate(levels.nbytes)
        device.upload(self._levels, levels, self.stream)
        device.synchronize(self.stream)

        self._jobs_on_host.bytes[:] = 0
        self._jobs = list((Job * slots).from_buffer(self._jobs_on_host.bytes))  # type: ignore[arg-type,unused-ignore]
        for slot, job in enumerate(self._jobs):
            job.candidates = self._scratch.handle + slot * _SCRATCH_BYTES
            job.suppressors = job.candidates + _CANDIDATE_BYTES
            job.kept_count = self._results.handle + slot * self._kept[0].nbytes
            job.kept, job.levels = job.kept_count + BOX.itemsize, self._levels.handle
            job.padding_grey, job.input_item_bytes = PADDING_GREY, input_type.itemsize
            job.classes = len(model.manifest.classes)
            job.has_objectness = model.output_layout is OutputLayout.OBJECTNESS

    def run(self, program: Program, inputs: Sequence[Input]) -> list[Detections]:
        """Spare slots of the batch repeat the last input."""
        if program is not self._described:
            self._describe(program)
        for slot in range(program.batch):
            job = self._jobs[slot]
            job.source, (job.left, job.top), _ = inputs[min(slot, len(inputs) - 1)]
        if program.runs_to_capture == 0:
            with self._setup_lock:
                program.cuda_graph = self._capture(program)
        program.runs_to_capture -= 1
        if program.cuda_graph:
            program.cuda_graph()
        else:
            self._enqueue(program)
        self._device.synchronize(self.stream)
        return [self._boxes(program, slot, each.selection) for slot, each in enumerate(inputs)]

    def forget(self, key: tuple[Size, int]) -> None:
        del self.programs[key]
        self._described = None

    def _describe(self, program: Program) -> None:
        binding, (width, height) = program.binding, program.shape
        _, rows, columns = binding.output_shape
        for slot, job in enumerate(self._jobs[: program.batch]):
            job.width, job.height, job.output_item_bytes = width, height, binding.output_type.itemsize
            job.input = binding.input.handle + slot * width * height * 3 * job.input_item_bytes
            job.output = binding.output.handle + slot * rows * columns * job.output_item_bytes
            job.cells, job.cell_step, job.field_step = (
                (rows, columns, 1) if job.has_objectness else (columns, 1, columns)
            )
        self._described = program

    def _enqueue(self, program: Program) -> None:
        def launch(kernel: str, items: int, threads: int = THREADS) -> None:
            grid = -(-items // threads), program.batch
            self._device.launch(kernel, grid, threads, self._jobs_on_device, self.stream)

        jobs = self._jobs_on_host.bytes[: program.batch * ctypes.sizeof(Job)]
        self._device.upload(self._jobs_on_device, jobs, self.stream)
        launch("cut_input", program.shape[0] * program.shape[1])
        program.binding.enqueue()
        if self._model.output_layout.needs_nms:
            launch("propose_boxes", self._jobs[0].cells)
            launch("list_suppressors", 2 * CAPACITY)
            launch("suppress_boxes", NMS_THREADS, NMS_THREADS)

    def _capture(self, program: Program) -> Work | None:
        self._enqueue(program)  # libraries set up their handles at first use, which a capture forbids
        self._device.synchronize(self.stream)
        try:
            return program.binding.capture(lambda: self._enqueue(program))
        except (PestwatchError, RuntimeError) as error:
            _log.info("This network runs without a CUDA graph (%s).", first_line(error))
            return None

    def _boxes(self, program: Program, slot: int, selection: Selection) -> Detections:
        layout, count = self._model.output_layout, self._kept[slot, 0, 0]
        if count < 0 or not layout.needs_nms:
            return decode(program.binding.read_output(slot), layout, selection, program.shape)
        # As a Box's eight words. Scores are above zero, so their bits rank as they do.
        kept = self._kept[slot, 1 : 1 + count]
        kept = kept.take(np.lexsort((kept[:, 6], -kept[:, 4])), 0)
        floats = kept.view(np.float32)
        return Detections(floats[:, :4].copy(), floats[:, 4].copy(), kept[:, 5].astype(np.int64))
