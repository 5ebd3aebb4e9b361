"""Opening an engine for a caller who waits for it. A station's is in supervisor.py."""

import logging
import threading
from typing import cast

from ..capture.frame import Picture
from ..core.arrays import Image, Size
from ..core.detections import Detections
from ..core.errors import PestwatchError
from ..model.decode import Selection
from ..model.description import Model, is_engine_file
from ..model.layout import Layout
from . import ENGINES
from .base import BuildCancelledError, Engine, HostEngine
from .lineup import Lineup, describe, open_named

_log = logging.getLogger(__name__)


def open_engine(model: Model, name: str = "auto", threads: int | None = None) -> Engine:
    """The engine of that name, or for `auto` the fastest that works. A named one never falls back.

    A CPU engine computes on at most `threads` threads: by default, one a core.
    """
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise PestwatchError(f"{threads!r} is no number of threads; give a whole number from 1")
    if name != "auto" or is_engine_file(model.path):
        return open_named(model, "tensorrt" if name == "auto" else name, threads)
    lineup = Lineup(model, ENGINES, threads)
    engine = _open_and_explain(lineup)
    return FallbackEngine(engine, lineup) if ENGINES[engine.name].on_gpu else engine


def open_cpu_engine(model: Model, threads: int | None = None) -> HostEngine:
    """The fastest CPU engine that works: the reference for the others."""
    names = [name for name, listing in ENGINES.items() if not listing.on_gpu]
    return cast(HostEngine, Lineup(model, names, threads).require_next())


class FallbackEngine(Engine):
    """A GPU engine, until one of its builds fails; then the next engine that works."""

    def __init__(self, first: Engine, lineup: Lineup) -> None:
        super().__init__(first.model)
        self._lineup, self._lock = lineup, threading.Lock()
        self._use(first)

    def detect(
        self, image: Image | Picture, layout: Layout, selection: Selection, overlapped: bool = False
    ) -> list[Detections]:
        if not self.is_ready(layout.shape):
            self.prepare(layout.shape)
        return self.current.detect(image, layout, selection, overlapped)

    def is_ready(self, shape: Size) -> bool:
        return self.current.is_ready(shape)

    def prepare(self, shape: Size) -> None:
        with self._lock:
            while not self.is_ready(shape):
                self.current.cancelled = self.cancelled
                try:
                    self.current.prepare(shape)
                except BuildCancelledError:
                    raise
                except Exception as error:
                    self._lineup.failures[self.name] = describe(error)
                    self.current.close()
                    self._use(_open_and_explain(self._lineup))

    def close(self) -> None:
        self.current.close()

    def _use(self, engine: Engine) -> None:
        self.current, self.name, self.lanes = engine, engine.name, engine.lanes
        self.takes_planes = engine.takes_planes


def _open_and_explain(lineup: Lineup) -> Engine:
    engine = lineup.require_next()
    if reason := lineup.unused_gpu() or lineup.fault():
        _log.warning("Running on %s: %s", engine.name, reason)
    return engine
