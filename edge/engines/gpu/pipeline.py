"""The GPU pipeline that the engines share: upload, cut, network, decode, NMS, and only boxes back."""

import ctypes
import logging
import queue
import threading
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ...capture.frame import Picture
from ...core.arrays import Image, Size
from ...core.detections import Detections
from ...core.errors import PestwatchError, first_line
from ...core.machine import usable_cores
from ...core.resizing import only_picks_pixels, resize
from ...model.decode import OutputLayout, Selection, decode
from ...model.description import Model
from ...model.layout import PADDING_GREY, Layout, round_up
from ..base import Engine, network_input, rendered
from ..drift import LIMITS, drawn_card, measure_drift
from ..opening import open_cpu_engine
from .binding import Binding
from .device import Device, Pinned, Resource, Work
from .job import BOX, CAPACITY, LISTED_SUPPRESSORS, NMS_THREADS, Job, resampling

MOST_SHAPES = 6
"""For each lane. A folder may hold any number, so the one longest unused makes way."""

_CARD_LANES = 6
_THREADS = 256
_log = logging.getLogger(__name__)


class GpuEngine(Engine):
    """A subclass supplies the network, through `bind`."""

    def __init__(self, model: Model, device: Device) -> None:
        super().__init__(model)
        self.device = device
        # A second lane hides the copy. A small network leaves most of a card idle, so there more run at once.
        self.lanes = 2 if device.shares_host_memory else max(min(usable_cores(), _CARD_LANES), 2)
        # Allocating, freeing or building while another thread captures a graph would spoil the capture.
        self.setup_lock = threading.Lock()
        self._idle: queue.LifoQueue[_Lane | None] = queue.LifoQueue()
        for _ in range(self.lanes):
            self._idle.put(None)  # a lane is made when first needed, so a live camera pays for one

    @abstractmethod
    def bind(self, shape: Size, stream: Resource) -> Binding: ...

    def detect(
        self, image: Image | Picture, layout: Layout, selection: Selection, overlapped: bool = False
    ) -> list[Detections]:
        lane = self._idle.get()
        try:
            with self.device.activated():
                if lane is None:
                    with self.setup_lock:
                        lane = _Lane(self)
                return lane.detect(self, rendered(image, layout), layout, selection)
        finally:
            self._idle.put(lane)

    def close(self) -> None:
        lanes = [self._idle.get() for _ in range(self.lanes)]
        with self.device.activated():
            lanes.clear()
        for _ in range(self.lanes):
            self._idle.put(None)

    def check_against_cpu(self, binding: Binding, shape: Size) -> None:
        """GPU libraries have been known to build networks that run and are wrong."""
        card = drawn_card(shape)
        feed = np.ascontiguousarray(network_input(card, self.model))
        self.device.upload(binding.input, feed, binding.stream)
        binding.enqueue()
        output = binding.read_output()
        expected = open_cpu_engine(self.model).infer(card, False)
        drift = measure_drift(expected, output, self.model.output_layout)
        precision = self.model.manifest.precision
        if not drift.is_within(LIMITS[precision]):
            finer = {"int8": "export with --precision fp16, or ", "fp16": "export with --precision fp32, or "}
            raise PestwatchError(
                f"the {self.name} engine for {self.model.path} disagrees with the CPU ({drift}); "
                f"{finer.get(precision, '')}choose another --engine"
            )


@dataclass
class _Program:
    binding: Binding
    runs: int = 0
    cuda_graph: Work | None = None


class _Lane:
    """A stream with buffers of its own, used by one thread at a time."""

    def __init__(self, engine: GpuEngine) -> None:
        device = self._device = engine.device
        self._model = engine.model
        self._stream = device.new_stream()
        self._programs: dict[Size, _Program] = {}
        self._frame: Pinned | None = None
        self._frame_on_device: Resource | None = None
        self._job_on_host = device.allocate_pinned(ctypes.sizeof(Job))
        self._job_on_device = device.allocate(ctypes.sizeof(Job))
        self._scratch = device.allocate(CAPACITY * (BOX.itemsize + LISTED_SUPPRESSORS * np.uint16().itemsize))
        # The last kernel writes its few boxes straight to host memory, after a slot that holds their count.
        self._results = device.allocate_pinned((1 + CAPACITY) * BOX.itemsize)
        self._kept_count = self._results.bytes[:4].view(np.int32)
        self._kept = self._results.bytes.view(BOX)[1:]

        input_type = np.dtype(self._model.input_type)
        levels = np.arange(256).astype(input_type) / input_type.type(255)
        self._levels = levels.view(f"u{levels.itemsize}").astype(np.uint32)
        self._job_on_host.bytes[:] = 0
        job = self._job = Job.from_buffer(self._job_on_host.bytes)  # type: ignore[arg-type,unused-ignore]
        job.candidates, job.suppressors = self._scratch.handle, self._scratch.handle + CAPACITY * BOX.itemsize
        job.kept_count, job.kept = self._results.handle, self._results.handle + BOX.itemsize
        job.padding_grey, job.input_item_bytes = PADDING_GREY, input_type.itemsize
        job.classes = len(self._model.manifest.classes)
        job.has_objectness = self._model.output_layout is OutputLayout.OBJECTNESS

    def detect(
        self, engine: GpuEngine, image: Image, layout: Layout, selection: Selection
    ) -> list[Detections]:
        program = self._program(engine, layout.shape)
        self._upload(engine, image, layout, selection)
        self._describe(program.binding, layout, selection)
        found = []
        for self._job.left, self._job.top in layout.origins:
            if program.runs == 1:  # a shape that comes only once is not worth a CUDA graph
                with engine.setup_lock:
                    program.cuda_graph = self._capture(program.binding)
            if program.cuda_graph:
                program.cuda_graph()
            else:
                self._enqueue(program.binding)
            self._device.synchronize(self._stream)
            program.runs += 1
            found.append(self._boxes(program.binding, selection))
        return found

    def _program(self, engine: GpuEngine, shape: Size) -> _Program:
        if shape not in self._programs:
            with engine.setup_lock:
                if len(self._programs) == MOST_SHAPES:
                    del self._programs[next(iter(self._programs))]
                self._programs[shape] = _Program(engine.bind(shape, self._stream))
        self._programs[shape] = self._programs.pop(shape)  # now the last in order
        return self._programs[shape]

    def _upload(self, engine: GpuEngine, image: Image, layout: Layout, selection: Selection) -> None:
        """The tables and the frame's rows, in one copy."""
        picking = only_picks_pixels(image, layout.scaled)  # which is quicker than copying whole rows
        width, height = layout.scaled if picking else image.shape[1::-1]
        plan = resampling((width, height), layout.scaled)
        tables = {
            "columns": plan.columns,
            "rows": plan.rows,
            "levels": self._levels,
            "thresholds": np.array(selection.thresholds, np.float32),
        }
        pixels_at = round_up(sum(table.nbytes for table in tables.values()), 256)
        size = pixels_at + len(plan.needed_rows) * width * 3
        if self._frame is None or len(self._frame.bytes) < size:
            with engine.setup_lock:
                self._frame = self._frame_on_device = None
                room = size + size // 4  # so that ever larger photos seldom allocate again
                if not self._device.shares_host_memory:
                    self._frame_on_device = self._device.allocate(room)
                self._frame = self._device.allocate_pinned(room)
        staged, address, offset = self._frame.bytes, (self._frame_on_device or self._frame).handle, 0
        for name, table in tables.items():
            staged[offset : offset + table.nbytes] = table.reshape(-1).view(np.uint8)
            setattr(self._job, name, address + offset)
            offset += table.nbytes
        pixels = staged[pixels_at:size].reshape(-1, width, 3)
        if picking:
            resize(image, layout.scaled, pixels)
        else:
            np.take(image, plan.needed_rows, 0, pixels, mode="clip")  # the default mode would copy twice
        self._job.pixels, self._job.row_bytes = address + pixels_at, width * 3
        if self._frame_on_device:
            self._device.upload(self._frame_on_device, staged[:size], self._stream)

    def _describe(self, binding: Binding, layout: Layout, selection: Selection) -> None:
        job, (_, rows, columns) = self._job, binding.output_shape
        job.input, job.output = binding.input.handle, binding.output.handle
        job.output_item_bytes = binding.output_type.itemsize
        job.cells, job.cell_step, job.field_step = (
            (rows, columns, 1) if job.has_objectness else (columns, 1, columns)
        )
        job.scaled_width, job.scaled_height = layout.scaled
        job.width, job.height = layout.shape
        job.every_class, job.max_iou = selection.every_class, selection.nms_iou

    def _enqueue(self, binding: Binding) -> None:
        def launch(kernel: str, items: int, threads: int = _THREADS) -> None:
            self._device.launch(kernel, -(-items // threads), threads, self._job_on_device, self._stream)

        self._device.upload(self._job_on_device, self._job_on_host.bytes, self._stream)
        launch("cut_input", self._job.width * self._job.height)
        binding.enqueue()
        if self._model.output_layout.needs_nms:
            launch("propose_boxes", self._job.cells)
            launch("list_suppressors", 2 * CAPACITY)
            launch("suppress_boxes", NMS_THREADS, NMS_THREADS)

    def _capture(self, binding: Binding) -> Work | None:
        def work() -> None:
            self._enqueue(binding)

        work()  # libraries set up their handles for each thread at first use, which a capture forbids
        self._device.synchronize(self._stream)
        try:
            return binding.capture(work)
        except (PestwatchError, RuntimeError) as error:
            _log.info("This network runs without a CUDA graph (%s).", first_line(error))
            return None

    def _boxes(self, binding: Binding, selection: Selection) -> Detections:
        if not self._model.output_layout.needs_nms or self._kept_count[0] < 0:
            shape = self._job.width, self._job.height
            return decode(binding.read_output(), self._model.output_layout, selection, shape)
        kept = self._kept[: self._kept_count[0]]
        ranks = np.lexsort((kept["order"], -kept["score"]))
        return Detections(kept["xyxy"][ranks], kept["score"][ranks], kept["class_id"][ranks].astype(np.int64))
