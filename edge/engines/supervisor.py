"""A station's engine: the CPU from the first frame, and the GPU whenever that is ready and well."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TypeVar

from ..capture.frame import Picture
from ..core.arrays import Image, Size
from ..core.backoff import Backoff
from ..core.detections import Detections
from ..core.faults import Faults
from ..core.watchdog import has_watchdog
from ..model.decode import Selection
from ..model.description import Model, is_engine_file
from ..model.layout import Layout
from . import ENGINES
from .base import Engine
from .deadline import Deadline
from .lineup import Lineup, describe
from .opening import open_cpu_engine, open_engine
from .standby import EngineLostError, StandbyEngine, close_aside

__all__ = ["EngineLostError", "Supervisor", "supervised"]

FAILURES_A_DAY = 3
"""With that many an engine is given up. Each hang costs frames, and leaves a thread behind."""

FIRST_PAUSE_SECONDS = 2.0
LONGEST_OPENING_SECONDS = 120.0
LONGEST_BUILD_SECONDS = 3600.0
SECONDS_BETWEEN_RESTARTS = 600.0
_CANCELLING_SECONDS = 20.0  # a build stops only between its steps
_DAY = 86400

_log = logging.getLogger(__name__)
T = TypeVar("T")


def supervised(name: str, faults: Faults) -> Callable[[Model], Supervisor]:
    """For a station's `Detector`, which may open a second network for video."""
    opened: list[Supervisor] = []

    def open_supervisor(model: Model) -> Supervisor:
        opened.append(Supervisor(model, name, faults, opened[0] if opened else None))
        return opened[-1]

    return open_supervisor


class Supervisor(Engine):
    """It opens, builds and reopens GPU engines in a thread of its own, so no frame waits for that.

    During a build every frame goes to the CPU: TensorRT chooses its kernels by timing them, and its
    allocations would spoil a CUDA graph's capture. A GPU engine asked for by name gets the CPU's help in the
    same way, but once it is given up, `detect` raises `EngineLostError`.

    Args:
        leader: Another model's supervisor. The two take turns to build, and its attributes speak for both.
    """

    def __init__(self, model: Model, name: str, faults: Faults, leader: Supervisor | None = None) -> None:
        super().__init__(model)
        self._choice, self._faults, self._started = name, faults, time.monotonic()
        self._subject = f"engine for {model.path.stem}" if leader else "engine"
        self._leader: Supervisor = leader or self
        self._traffic: _Traffic = leader._traffic if leader else _Traffic()
        self.cancelled = self._leader.cancelled
        names = [key for key, listing in ENGINES.items() if listing.on_gpu and name in ("auto", key)]
        if is_engine_file(model.path):  # it needs no build, and no CPU engine can run it
            names = []
        self._lineup = Lineup(model, names)
        first = open_engine(model, name) if name in names else None  # so that a wrong choice fails at once
        self._standby = StandbyEngine(
            partial(open_cpu_engine, model) if names else partial(open_engine, model, name)
        )
        self.name, self.lanes = self._standby.name, self._standby.lanes
        self._gpu: _Turn | None = None
        self._wanted: dict[Size, None] = {}
        self._has_used_gpu = False
        self._setback = self._lost = ""
        self._keeper = threading.Thread(target=self._keep, args=(first,), name="build engine", daemon=True)
        self._keeper.start()

    def detect(
        self, image: Image | Picture, layout: Layout, selection: Selection, overlapped: bool = False
    ) -> list[Detections]:
        if self._lost:
            raise EngineLostError(self._lost)
        failure = ""
        if gpu := self._enter(layout.shape):
            try:
                found = gpu.deadline.call(partial(gpu.engine.detect, image, layout, selection, overlapped))
                self._note_answer(gpu)
                return found
            except Exception as error:
                failure = describe(error)
            finally:
                self._leave()
        # If this fails too, the frame is at fault: nothing is reopened, and nothing is built for it.
        found = self._standby.detect(image, layout, selection, overlapped)
        self.name = self._leader.name = self._standby.name
        self.takes_planes = self._standby.takes_planes
        if self._keeper.is_alive():
            self._note_standby_answer(layout.shape, gpu, failure)
        return found

    def close(self) -> None:
        with self._traffic.changed:
            self.cancelled.set()
            self._traffic.changed.notify_all()
        self._keeper.join(_CANCELLING_SECONDS)
        self._standby.close()

    def _enter(self, shape: Size) -> _Turn | None:
        with self._traffic.changed:
            gpu = self._gpu
            if not gpu or gpu.failure or self._traffic.builder or not gpu.engine.is_ready(shape):
                return None
            self._traffic.calls += 1
            return gpu

    def _leave(self) -> None:
        with self._traffic.changed:
            self._traffic.calls -= 1
            if self._traffic.builder:
                self._traffic.changed.notify_all()

    def _note_answer(self, gpu: _Turn) -> None:
        self.name = self._leader.name = gpu.engine.name
        self.takes_planes = gpu.engine.takes_planes
        with self._traffic.changed:
            if not gpu.failure and (self._setback or not gpu.has_answered):
                _log.info("Counting on %s.", self.name)
                gpu.has_answered = self._has_used_gpu = True
                self._report()

    def _note_standby_answer(self, shape: Size, gpu: _Turn | None, failure: str) -> None:
        with self._traffic.changed:
            self._wanted[shape] = None
            if gpu and not gpu.failure:
                gpu.failure = failure
                self._report(f"{gpu.engine.name}: {failure}")
            self._traffic.changed.notify_all()

    def _keep(self, engine: Engine | None) -> None:
        """Gives each GPU engine its turns, until none is left."""
        backoff, failures = Backoff(FIRST_PAUSE_SECONDS, 300), list[tuple[str, float]]()
        while engine := engine or self._watched(self._lineup.open_next, LONGEST_OPENING_SECONDS):
            engine.cancelled = self.cancelled
            with closing(_Turn(engine)) as gpu:
                self._serve(gpu)
            if self.cancelled.is_set():
                return
            if engine.name not in self._lineup.failures:
                now = time.monotonic()
                failures = [(name, at) for name, at in failures if now - at < _DAY] + [(engine.name, now)]
                if sum(name == engine.name for name, _ in failures) >= FAILURES_A_DAY:
                    self._lineup.failures[engine.name], self._setback = gpu.failure, ""
                elif self.cancelled.wait(backoff.next_pause()):
                    return
            engine = None
        self._give_up()

    def _serve(self, gpu: _Turn) -> None:
        """Builds what frames ask for, until the engine fails or the supervisor closes."""
        with self._traffic.changed:
            self._gpu, self.lanes = gpu, max(self.lanes, gpu.engine.lanes)
            self._report(self._setback)
        while shape := self._next_shape(gpu):
            try:
                self._watched(partial(gpu.engine.prepare, shape), LONGEST_BUILD_SECONDS)
            except Exception as error:
                self._note_failed_build(gpu, shape, describe(error))
        self._gpu = None

    def _watched(self, work: Callable[[], T], seconds: float) -> T:
        """No frame waits for it, so if it hangs, that only has to be said."""
        overdue = threading.Timer(
            seconds, self._report, ["the GPU, which does not answer; restart the station"]
        )
        overdue.daemon = True
        overdue.start()
        try:
            return work()
        finally:
            overdue.cancel()

    def _next_shape(self, gpu: _Turn) -> Size | None:
        """It returns a shape once this supervisor has the GPU to itself."""
        traffic = self._traffic
        with traffic.changed:
            while True:
                self._wanted = {
                    shape: None
                    for shape in self._wanted
                    if shape not in gpu.refused and not gpu.engine.is_ready(shape)
                }
                is_over = bool(gpu.failure) or self.cancelled.is_set()
                if traffic.builder is self and (is_over or not self._wanted):
                    traffic.builder, self._leader.building = None, False
                    traffic.changed.notify_all()
                if is_over:
                    return None
                if self._wanted and traffic.builder in (None, self):
                    traffic.builder, self._leader.building = self, True
                    if not traffic.calls:
                        return next(iter(self._wanted))
                traffic.changed.wait()

    def _note_failed_build(self, gpu: _Turn, shape: Size, reason: str) -> None:
        with self._traffic.changed:
            if self.cancelled.is_set():
                return
            if gpu.has_answered and self._choice == "auto":  # an odd photo must not cost every camera the GPU
                gpu.refused[shape] = f"{gpu.engine.name}: {reason}"
            else:
                gpu.failure = self._lineup.failures[gpu.engine.name] = reason
            self._report()

    def _give_up(self) -> None:
        with self._traffic.changed:
            self._report()
        if reason := self._lineup.unused_gpu():
            self._leader.note = reason
            if not self._lineup.fault() and self._leader is self:
                _log.warning("Counting on %s: %s", self._standby.name, reason)
        # Some faults of a GPU end only with the process.
        may_restart = has_watchdog() and time.monotonic() - self._started > SECONDS_BETWEEN_RESTARTS
        if self._choice != "auto" or (self._has_used_gpu and may_restart):
            self._lost = " | ".join(self._lineup.failures.values())

    def _report(self, setback: str = "") -> None:
        """`setback` is a failure from which the engine may yet recover."""
        self._setback = setback
        refusals = dict.fromkeys(self._gpu.refused.values()) if self._gpu else ()
        if reasons := " | ".join(filter(None, (self._lineup.fault(), setback, *refusals))):
            self._faults.set(self._subject, f"a slower engine counts in place of {reasons}")
        else:
            self._faults.clear(self._subject)


class _Traffic:
    """Who is on the GPU: frames, or one build."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.calls = 0
        self.builder: Supervisor | None = None


class _Turn:
    """A GPU engine, from its opening to its failure."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.deadline = engine, Deadline()
        self.has_answered = False
        self.refused: dict[Size, str] = {}
        """The shapes whose builds failed, with the reason."""
        self.failure = ""

    def close(self) -> None:
        self.deadline.close()
        close_aside(self.engine)
