"""A station's engine: the CPU from the first frame, and the GPU whenever that is ready and well."""

import logging
import threading
import time
from contextlib import closing
from functools import partial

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

__all__ = ["EngineLostError", "Supervisor"]

FAILURES_A_DAY = 3
"""With that many an engine is given up. Each hang costs frames, and leaves a thread behind."""

FIRST_PAUSE_SECONDS = 2.0
LONGEST_BUILD_SECONDS = 3600.0
SECONDS_BETWEEN_RESTARTS = 600.0
_CANCELLING_SECONDS = 20.0  # a build stops only between its steps
_DAY = 86400

_log = logging.getLogger(__name__)


class Supervisor(Engine):
    """It opens, builds and reopens GPU engines in a thread of its own, so no frame waits for that.

    During a build every frame goes to the CPU: TensorRT chooses its kernels by timing them, and its
    allocations would spoil a CUDA graph's capture. A GPU engine asked for by name gets the CPU's help in the
    same way, but once it is given up, `detect` raises `EngineLostError`.
    """

    def __init__(self, model: Model, name: str, faults: Faults, threads: int | None = None) -> None:
        super().__init__(model)
        self._faults, self._is_named, self._started = faults, name != "auto", time.monotonic()
        names = [key for key, listing in ENGINES.items() if listing.on_gpu and name in ("auto", key)]
        if is_engine_file(model.path):  # it needs no build, and no CPU engine can run it
            names = []
        self._lineup = Lineup(model, names)
        first = open_engine(model, name) if names and self._is_named else None  # so that it fails at once
        self._standby = StandbyEngine(
            partial(open_cpu_engine, model, threads) if names else partial(open_engine, model, name, threads)
        )
        self.name, self.lanes = self._standby.name, self._standby.lanes
        self._changed = threading.Condition()
        self._gpu: _Turn | None = None
        self._wanted: dict[Size, None] = {}
        self._build_started = 0.0
        self._has_used_gpu = False
        self._setback = self._lost = ""
        self._keeper = threading.Thread(target=self._keep, args=(first,), name="build engine", daemon=True)
        self._keeper.start()

    def detect(
        self, image: Image, layout: Layout, selection: Selection, overlapped: bool = False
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
                self._leave(gpu)
        # If this fails too, the frame is at fault: nothing is reopened, and nothing is built for it.
        found = self._standby.detect(image, layout, selection, overlapped)
        with self._changed:
            self.name = self._standby.name
            self._wanted[layout.shape] = None
            if gpu and failure:
                gpu.failure = gpu.failure or failure
                self._report(f"{gpu.engine.name}: {failure}")
            elif self.building and time.monotonic() - self._build_started > LONGEST_BUILD_SECONDS:
                self._report("the GPU, whose build does not end; restart the station")
            self._changed.notify_all()
        return found

    def close(self) -> None:
        with self._changed:
            self.cancelled.set()
            self._changed.notify_all()
        self._keeper.join(_CANCELLING_SECONDS)
        self._standby.close()

    def _enter(self, shape: Size) -> "_Turn | None":
        with self._changed:
            gpu = self._gpu
            if not gpu or gpu.failure or self.building or shape in gpu.refused:
                return None
            if not gpu.engine.is_ready(shape):
                return None
            gpu.calls += 1
            return gpu

    def _leave(self, gpu: "_Turn") -> None:
        with self._changed:
            gpu.calls -= 1
            if self.building:
                self._changed.notify_all()

    def _note_answer(self, gpu: "_Turn") -> None:
        self.name = gpu.engine.name
        with self._changed:
            if not gpu.failure and (self._setback or not gpu.has_answered):
                _log.info("Counting on %s.", self.name)
                gpu.has_answered = self._has_used_gpu = True
                self._report()

    def _keep(self, engine: Engine | None) -> None:
        """Gives each GPU engine its turns, until none is left."""
        backoff, failures = Backoff(FIRST_PAUSE_SECONDS, 300), list[tuple[str, float]]()
        while engine := engine or self._lineup.open_next():
            engine.cancelled = self.cancelled
            with closing(_Turn(engine)) as gpu:
                self._serve(gpu)
            if self.cancelled.is_set():
                return
            if gpu.failure and engine.name not in self._lineup.failures:
                now = time.monotonic()
                failures = [(name, at) for name, at in failures if now - at < _DAY] + [(engine.name, now)]
                if sum(name == engine.name for name, _ in failures) >= FAILURES_A_DAY:
                    self._lineup.failures[engine.name] = gpu.failure
                elif self.cancelled.wait(backoff.next_pause()):
                    return
            engine = None
        self._give_up()

    def _serve(self, gpu: "_Turn") -> None:
        """Builds what frames ask for, until the engine fails or the supervisor closes."""
        with self._changed:
            self._gpu, self.lanes = gpu, max(self.lanes, gpu.engine.lanes)
            self._report(self._setback)
        while shape := self._next_shape(gpu):
            try:
                gpu.engine.prepare(shape)
            except Exception as error:
                self._note_failed_build(gpu, shape, describe(error))
            self.building = False
        with self._changed:
            self._gpu, self.building = None, False

    def _next_shape(self, gpu: "_Turn") -> Size | None:
        """It returns once the GPU is idle, with `building` set."""
        with self._changed:
            while not gpu.failure and not self.cancelled.is_set():
                for shape in list(self._wanted):
                    if shape in gpu.refused or gpu.engine.is_ready(shape):
                        del self._wanted[shape]
                if self._wanted:
                    self.building, self._build_started = True, time.monotonic()
                    if not gpu.calls:
                        return next(iter(self._wanted))
                self._changed.wait()
            return None

    def _note_failed_build(self, gpu: "_Turn", shape: Size, reason: str) -> None:
        with self._changed:
            if self.cancelled.is_set():
                return
            if gpu.has_answered and not self._is_named:  # one odd photo should not cost every camera the GPU
                gpu.refused[shape] = f"{gpu.engine.name}: {reason}"
            else:
                gpu.failure = self._lineup.failures[gpu.engine.name] = reason
            self._report()

    def _give_up(self) -> None:
        reason = self._lineup.unused_gpu()
        with self._changed:
            self.note = reason or None
            self._report()
        # Some faults of a GPU end only with the process.
        is_old = time.monotonic() - self._started > SECONDS_BETWEEN_RESTARTS
        if self._lineup.failures and (self._is_named or (self._has_used_gpu and is_old and has_watchdog())):
            self._lost = " | ".join(self._lineup.failures.values())
        elif reason and not self._lineup.fault():
            _log.warning("Counting on %s: %s", self._standby.name, reason)

    def _report(self, setback: str = "") -> None:
        """`setback` is a failure from which the engine may yet recover."""
        self._setback = setback
        refusals = dict.fromkeys(self._gpu.refused.values()) if self._gpu else ()
        if reasons := " | ".join(filter(None, (self._lineup.fault(), setback, *refusals))):
            self._faults.set("engine", f"a slower engine counts in place of {reasons}")
        else:
            self._faults.clear("engine")


class _Turn:
    """A GPU engine, from its opening to its failure."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.deadline = engine, Deadline()
        self.calls = 0
        """In flight."""
        self.has_answered = False
        self.refused: dict[Size, str] = {}
        """The shapes whose builds failed, with the reason."""
        self.failure = ""

    def close(self) -> None:
        self.deadline.close()
        close_aside(self.engine)
