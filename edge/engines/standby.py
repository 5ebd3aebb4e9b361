"""The engine that a station can always count on, which is replaced when it fails or hangs."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..capture.frame import Picture
from ..core.arrays import Image
from ..core.detections import Detections
from ..core.errors import PestwatchError
from ..core.resizing import resize
from ..model.decode import Selection
from ..model.layout import Layout
from .base import Engine, HostEngine, rendered
from .deadline import Deadline, HangError
from .lineup import describe

_CLOSING_SECONDS = 2.0

_log = logging.getLogger(__name__)


class EngineLostError(PestwatchError):
    """Only a new process can mend the engine, so the station should end."""


class StandbyEngine(Engine):
    """An engine is to blame for an error only if a new one can do the same frame. Or else the frame is."""

    def __init__(self, open_engine: Callable[[], Engine]) -> None:
        self._open, self._engine = open_engine, open_engine()
        super().__init__(self._engine.model)
        self.name, self.lanes = self._engine.name, self._engine.lanes
        self.takes_planes = self._engine.takes_planes
        self._deadline, self._replacing = Deadline(), threading.Lock()
        self._lost = ""

    def detect(
        self, image: Image | Picture, layout: Layout, selection: Selection, overlapped: bool = False
    ) -> list[Detections]:
        if not isinstance(self._engine, HostEngine):
            return self._run(lambda engine: engine.detect(image, layout, selection, overlapped))
        # An input at a time, since all the tiles of a large photo may take a small CPU minutes.
        scaled = resize(rendered(image, layout), layout.scaled)

        def detect_at(origin: tuple[int, int], engine: Engine) -> list[Detections]:
            return engine.detect(scaled, replace(layout, origins=(origin,)), selection, overlapped)

        return [self._run(partial(detect_at, origin))[0] for origin in layout.origins]

    def close(self) -> None:
        self._deadline.close()
        close_aside(self._engine)

    def _run(self, work: Callable[[Engine], list[Detections]]) -> list[Detections]:
        engine = self._engine
        try:
            return self._call(work, engine)
        except EngineLostError:
            raise
        except Exception as error:
            with self._replacing:
                try:
                    if self._engine is not engine or self._lost:  # another camera has been here first
                        return self._call(work, self._engine)
                    return self._replace(work, error)
                except HangError as hang:
                    self._lost = (
                        f"the {self.name} engine hangs ({hang}), and so does a new one; "
                        "if that goes on after a restart, use a smaller --tile"
                    )
                    raise EngineLostError(self._lost) from None

    def _call(self, work: Callable[[Engine], list[Detections]], engine: Engine) -> list[Detections]:
        if self._lost:
            raise EngineLostError(self._lost)
        return self._deadline.call(partial(work, engine))

    def _replace(self, work: Callable[[Engine], list[Detections]], error: Exception) -> list[Detections]:
        spare = self._deadline.call(self._open)
        try:
            found = self._call(work, spare)
            self._engine, spare = spare, self._engine
        finally:
            close_aside(spare)
        _log.warning("The %s engine failed (%s), and a new one has taken over.", self.name, describe(error))
        return found


def close_aside(engine: Engine) -> None:
    """Closing waits for the calls in flight, which may be hung, and a broken engine may fail at it."""

    def close() -> None:
        with suppress(Exception):
            engine.close()

    closing = threading.Thread(target=close, name="close engine", daemon=True)
    closing.start()
    closing.join(_CLOSING_SECONDS)
