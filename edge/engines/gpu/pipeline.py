"""The GPU pipeline that the engines share: upload, cut, network, decode, NMS, and only boxes back."""

import logging
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...capture.frame import Picture
from ...capture.planes import Planes
from ...core.arrays import Floats, Image, Size
from ...core.detections import Detections
from ...core.errors import PestwatchError
from ...core.machine import usable_cores
from ...model.decode import Selection
from ...model.description import Model
from ...model.layout import Layout
from ..base import Engine, network_input, rendered
from ..drift import LIMITS, Drift, drawn_card, measure_drift
from ..lineup import describe
from ..opening import open_cpu_engine
from .binding import Binding
from .device import Device, Resource
from .lane import Input, Lane, Program
from .scheduler import Scheduler
from .self_checks import check_batch, check_planes
from .shapes import Demand, batch_for, largest_batch
from .staging import Stage, Stages

MOST_PROGRAMS = 8
MOST_PROGRAM_PIXELS = 32 * 640 * 640
"""For each lane. Beyond either limit, the program that is longest unused makes way."""

BATCHES, PLANES, PASSING_SHAPES = "batches", "YUV planes", "one network for all shapes"
"""The quick ways, each of which has a slower one to fall back on."""

_CARD_STREAMS, _JETSON_STREAMS = 4, 2  # a small network leaves most of a card idle
_MOST_CALLS = 6
_PASSING = -1  # the number of the lane for shapes that have not settled
_log = logging.getLogger(__name__)


class _Request(NamedTuple):
    stage: Stage
    layout: Layout
    selection: Selection


class GpuEngine(Engine):
    """A subclass supplies the network, through `bind`.

    A shape that keeps coming gets its own network and CUDA graph in each lane. Photos, nearly each with a
    new shape, pass through one lane with one network for them all.
    """

    takes_planes = True
    batches_passing_shapes = True

    def __init__(self, model: Model, device: Device) -> None:
        super().__init__(model)
        self.device = device
        streams = _JETSON_STREAMS if device.shares_host_memory else _CARD_STREAMS
        self.lanes = streams if device.shares_host_memory else max(min(usable_cores(), _MOST_CALLS), 2)
        # Allocating, freeing or building while another thread captures a graph would spoil the capture.
        self.setup_lock = threading.RLock()
        self.fallbacks: dict[str, str] = {}
        """The quick ways that are not used, with the reason."""
        self._checked: set[Hashable] = set()
        self._demand, self._stages = Demand(model), Stages(device, self.setup_lock)
        self._lanes: dict[int, Lane] = {}  # each is made when first needed, so one camera pays for one
        self._settled: Scheduler[int, _Request, list[Detections]] = Scheduler(range(streams))
        self._passing: Scheduler[int, _Request, list[Detections]] = Scheduler([_PASSING])

    @abstractmethod
    def bind(self, shape: Size, batch: int, stream: Resource, is_settled: bool) -> Binding:
        """Unless it `is_settled`, it must need no new plan, and is dropped before the next such is made."""

    def largest_batch(self, shape: Size) -> int:
        return largest_batch(self.model, shape, self.device.shares_host_memory)

    def reference_output(self, card: Image) -> Floats:
        return open_cpu_engine(self.model).infer(card, False)

    def detect(
        self, image: Image | Picture, layout: Layout, selection: Selection, overlapped: bool = False
    ) -> list[Detections]:
        batches = len(layout.origins) / self.largest_batch(layout.shape)
        is_settled = self._demand.is_settled(layout.shape, 1, max(int(batches), 1))
        stage = self._stages.filled(self._pixels(image, layout), layout.scaled, selection)
        try:
            scheduler = self._settled if is_settled else self._passing
            return scheduler.submit(self._run, _Request(stage, layout, selection), layout.shape, batches)
        finally:
            self._stages.give_back(stage)

    def close(self) -> None:
        with self._settled.paused(), self._passing.paused(), self.setup_lock, self.device.activated():
            self.release()

    def release(self) -> None:
        """What the engine holds on the device. No lane is at work meanwhile."""
        self._lanes.clear()
        self._stages.release()

    def may_use(self, way: str, check: Callable[[], None], case: Hashable = None) -> bool:
        """Whether a quick way gives what the slower one does. Each case of it is checked once."""
        if (way, case) not in self._checked and way not in self.fallbacks:
            with self.setup_lock, self.device.activated():
                if (way, case) not in self._checked and way not in self.fallbacks:
                    try:
                        check()
                    except Exception as error:  # a GPU's library may raise anything
                        self.fall_back(way, error)
                    self._checked.add((way, case))
        return way not in self.fallbacks

    def fall_back(self, way: str, error: Exception) -> None:
        self.fallbacks[way] = reason = describe(error)
        _log.warning("The %s engine runs without %s, which is slower: %s", self.name, way, reason)

    def drift_from_cpu(self, binding: Binding, shape: Size) -> Drift:
        card = drawn_card(shape)
        feed = np.ascontiguousarray(network_input(card, self.model))
        self.device.upload(binding.input, feed, binding.stream)
        binding.enqueue()
        output = binding.read_output()
        return measure_drift(self.reference_output(card), output, self.model.output_layout)

    def check_against_cpu(self, binding: Binding, shape: Size) -> None:
        """GPU libraries have been known to build networks that run and are wrong."""
        drift = self.drift_from_cpu(binding, shape)
        precision = self.model.manifest.precision
        if not drift.is_within(LIMITS[precision]):
            finer = {"int8": "export with --precision fp16, or ", "fp16": "export with --precision fp32, or "}
            raise PestwatchError(
                f"the {self.name} engine for {self.model.path} disagrees with the CPU ({drift}); "
                f"{finer.get(precision, '')}choose another --engine"
            )

    def _pixels(self, image: Image | Picture, layout: Layout) -> Image | Planes:
        if isinstance(image, Picture) and image.planes:
            self.takes_planes = self.may_use(PLANES, partial(check_planes, self.device))
            if self.takes_planes:
                return image.planes
        return rendered(image, layout)

    def _run(self, number: int, requests: list[_Request]) -> list[list[Detections]]:
        with self.device.activated():
            if number not in self._lanes:
                with self.setup_lock:
                    slots = largest_batch(self.model, (1, 1), self.device.shares_host_memory)
                    self._lanes[number] = Lane(self.device, self.model, slots, self.setup_lock)
            lane, inputs = self._lanes[number], []
            try:
                for stage, layout, selection in requests:
                    stage.upload(lane.stream)
                    inputs += [Input(stage.source, origin, selection) for origin in layout.origins]
                found: list[Detections] = []
                while len(found) < len(inputs):
                    found += self._run_some(lane, requests[0].layout.shape, inputs[len(found) :])
            except BaseException:
                with suppress(PestwatchError):  # so that nothing reads a stage after it is given back
                    self.device.synchronize(lane.stream)
                raise
        in_order = iter(found)
        return [list(islice(in_order, len(request.layout.origins))) for request in requests]

    def _run_some(self, lane: Lane, shape: Size, inputs: list[Input]) -> list[Detections]:
        """The first of the inputs, and as many more as suit a batch."""
        if len(inputs) > 1 and (batch := self._batch(lane, shape, len(inputs))) > 1:
            try:
                return lane.run(self._program(lane, shape, batch), inputs[:batch])
            except Exception as error:  # such as a lack of memory
                found = lane.run(self._program(lane, shape, 1), inputs[:1])
                self.fall_back(BATCHES, error)  # only now is it sure that the batch was at fault
                return found
        return lane.run(self._program(lane, shape, 1), inputs[:1])

    def _batch(self, lane: Lane, shape: Size, waiting: int) -> int:
        fixed, is_passing = self.model.fixed_batch, lane is self._lanes.get(_PASSING)
        batch = fixed or batch_for(waiting, self.largest_batch(shape))
        if batch == 1 or (is_passing and not self.batches_passing_shapes):
            return 1
        if not (fixed or is_passing or self._demand.is_settled(shape, batch)):
            return 1
        check = partial(
            check_batch, self.model, self._stages, lane, partial(self._program, lane, shape), shape, batch
        )
        return batch if self.may_use(BATCHES, check, None if is_passing else (shape, batch)) else 1

    def _program(self, lane: Lane, shape: Size, batch: int) -> Program:
        key = shape, self.model.fixed_batch or batch
        if key not in lane.programs:
            is_settled = lane is not self._lanes.get(_PASSING)
            with self.setup_lock:
                while lane.programs and not (is_settled and _fit([*lane.programs, key])):
                    lane.forget(oldest := next(iter(lane.programs)))
                    if is_settled:
                        self._demand.unsettle(*oldest)
                binding = self.bind(*key, lane.stream, is_settled)
                lane.programs[key] = Program(binding, shape, runs_to_capture=1 if is_settled else -1)
        lane.programs[key] = program = lane.programs.pop(key)  # now the last in order
        return program


def _fit(keys: list[tuple[Size, int]]) -> bool:
    pixels = sum(width * height * batch for (width, height), batch in keys)
    return len(keys) <= MOST_PROGRAMS and pixels <= MOST_PROGRAM_PIXELS
