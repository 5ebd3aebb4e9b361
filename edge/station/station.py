"""A running station: a thread for each camera, one detector and one store."""

from __future__ import annotations

import json
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

from ..capture.address import redact
from ..capture.frame import Frame, Gap
from ..core.errors import PestwatchError, first_line
from ..core.faults import Faults
from ..core.heap import keep_frames_out_of_the_heap
from ..detect.detector import Detector
from ..engines import open_engine
from ..reports.periods import time_zone
from ..store.database import DamagedStoreError
from ..store.records import Alert, Batch, Source
from ..store.review import sources
from ..store.store import Store
from .feed import Feed
from .file_feed import FileFeed
from .health import tell_systemd_alive, temperature
from .live_feed import LiveFeed
from .plan import Plan, plan_camera
from .recorder import Post
from .settings import StationSettings
from .worker import Worker

_log = logging.getLogger(__name__)
_TRIES = 3
_LONGEST_PAUSE_SECONDS = 30.0
_HOUSEKEEPING_SECONDS = 10.0
_HANG_SECONDS = 120.0
_GIVE_UP_SECONDS = 600.0  # with every camera failing; some faults of a GPU end only with the process


class Station:
    """Use it in a `with` block, and call `run`.

    Args:
        detector: In place of the one that the settings describe.
        feeds: By camera name, frames that stand in for that camera's source.
        clock: Gives Unix seconds.
    """

    def __init__(
        self,
        settings: StationSettings,
        detector: Detector | None = None,
        feeds: Mapping[str, Iterable[Frame | Gap]] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.settings, self.zone, self.clock = settings, time_zone(settings.timezone), clock
        self.faults, self.stopping = Faults(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._failure: str | None = None
        self._reopening = threading.Lock()
        self._owns_detector, self._started = detector is None, time.monotonic()
        plans = [plan_camera(camera, (feeds or {}).get(camera.name or "")) for camera in settings.cameras]
        if any(plan.kind == "live" for plan in plans):
            keep_frames_out_of_the_heap()
        with ExitStack() as opened:
            self.detector = detector or opened.enter_context(
                Detector(
                    settings.model,
                    settings.engine,
                    conf=settings.conf,
                    tile=settings.tile,
                    scale=settings.scale,
                )
            )
            self.classes = self.detector.classes
            self._check_thresholds(plans)
            self.store = opened.enter_context(Store(settings.store, counting=True))
            self.store.pictures.cap_bytes = settings.max_store_mb * 10**6
            self.store.set_note("timezone", settings.timezone or self.store.note("timezone") or self.zone.key)
            self.zone = time_zone(self.store.note("timezone"))
            self.store.set_note("thresholds", [one.model_dump(mode="json") for one in settings.thresholds])
            self._workers = [self._worker(plan) for plan in plans]
            self.cameras = {worker.status.name: worker.status for worker in self._workers}
            if damage := self.store.damage:
                self.faults.set("damage", damage)
                self.store.commit(Batch([Alert(self.store.new_id(), "", clock(), "fault", "damage", damage)]))
            self._opened = opened.pop_all()

    def __enter__(self) -> Station:
        return self

    def __exit__(self, *_: object) -> None:
        self._drain(self._threads)
        self._opened.close()

    def run(self) -> None:
        """Counts until every source has ended, or until `stop`. What is in hand is stored first."""
        cameras = [
            self._start(f"camera {one.status.name}", partial(self._count, one)) for one in self._workers
        ]
        tidied_at, healthy_at = float("-inf"), time.monotonic()
        try:
            while not self.stopping.is_set() and (alive := [one for one in cameras if one.is_alive()]):
                now = time.monotonic()
                if now - tidied_at >= _HOUSEKEEPING_SECONDS:
                    self._check_disk()
                    self._check_for_hangs(now)
                    tidied_at = now
                if any(status.state != "failing" for status in self.cameras.values()):
                    healthy_at = now
                elif now - healthy_at > _GIVE_UP_SECONDS:
                    self._fail("; ".join(self.faults.current().values()))
                alive[0].join(0.25)
        finally:
            if any(thread.is_alive() for thread in cameras):
                self._drain(cameras)
        self._check_disk()
        if self._failure:
            raise PestwatchError(self._failure)

    def stop(self) -> None:
        """Any thread, or a signal's handler, may call it."""
        self.stopping.set()

    def spawn(self, name: str, work: Callable[[], object]) -> None:
        """Runs `work` in a thread, again after each error, until it returns. It must return on `stopping`."""

        def supervised() -> None:
            pause = 1.0
            while True:
                try:
                    work()
                    return
                except Exception as error:
                    self.faults.set(name, _describe(name, error))
                if self.stopping.wait(pause):
                    return
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

        self._start(name, supervised)

    @property
    def unreadable(self) -> int:
        """How many files could not be counted."""
        return sum(len(worker.unreadable) for worker in self._workers if not worker.feed.endless)

    def health(self) -> dict[str, Any]:
        faults = self.faults.current()
        return {
            "station": self.settings.name,
            "time": self.clock(),
            "ok": not faults,
            "uptime_seconds": round(time.monotonic() - self._started),
            "engine": self.detector.engine.name,
            "temperature_c": temperature(),
            "disk_free_bytes": shutil.disk_usage(self.store.folder).free,
            "store_bytes": self.store.pictures.store_bytes(),
            "faults": faults,
            "cameras": [status.snapshot() for status in self.cameras.values()],
        }

    def _start(self, name: str, work: Callable[[], None]) -> threading.Thread:
        self._threads.append(thread := threading.Thread(target=work, name=name, daemon=True))
        thread.start()
        return thread

    def _drain(self, threads: list[threading.Thread]) -> None:
        self.stopping.set()
        for worker in self._workers:
            worker.feed.close()
        for thread in threads:
            thread.join()

    def _count(self, worker: Worker) -> None:
        """A camera's thread. A failure costs the other cameras nothing."""
        status, failures = worker.status, 0
        while True:
            progress = worker.progress
            try:
                return worker.count()
            except DamagedStoreError as error:
                return self._fail(str(error))  # the next start repairs it
            except Exception as error:
                message = _describe(status.name, error)
            failures = 1 if worker.progress != progress else failures + 1
            status.state = "failing"
            if self.stopping.is_set() or (failures >= _TRIES and not worker.feed.endless):
                self._failure = message
                return None
            self.faults.set(f"camera {status.name}", message)
            if failures > 1:
                self._reopen_engine()
            if self.stopping.wait(min(0.1 * 4 ** min(failures - 1, 9), _LONGEST_PAUSE_SECONDS)):
                return None

    def _fail(self, message: str) -> None:
        self._failure = message
        self.stop()

    def _reopen_engine(self) -> None:
        # The old one is not closed, since another camera may be inside it.
        if self._owns_detector:
            with self._reopening, suppress(Exception):
                self.detector.engine = open_engine(self.detector.model, self.detector.engine.name)

    def _check_for_hangs(self, now: float) -> None:
        """Nothing can end a thread that hangs in a driver, so systemd is left to restart the process."""
        hung = [one.status.name for one in self._workers if now - (one.busy_since or now) > _HANG_SECONDS]
        if hung:
            self.faults.set("engine", f"{', '.join(hung)}: the engine has given no answer for minutes")
        else:
            self.faults.clear("engine")
            tell_systemd_alive()

    def _check_disk(self) -> None:
        pictures = self.store.pictures
        try:
            self.store.keep_room()
            if pictures.squeezed:
                problem = "the disk is full; photos and crops are being deleted to keep the counts"
            elif pictures.store_bytes() > pictures.cap_bytes:
                problem = "the counts alone are larger than max_store_mb, so no crop is kept; raise it"
            else:
                return self.faults.clear("disk")
        except OSError as error:
            problem = f"{error.strerror}; check the disk"
        self.faults.set("disk", f"{self.store.folder}: {problem}")

    def _check_thresholds(self, plans: list[Plan]) -> None:
        names = [plan.name for plan in plans]
        for number, threshold in enumerate(self.settings.thresholds, 1):
            for what, given, known in (
                ("class", threshold.label, self.classes),
                ("camera", threshold.camera, names),
            ):
                if given is not None and given not in known:
                    nearest = get_close_matches(given, known, 1)
                    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
                    raise PestwatchError(f"threshold {number}: there is no {what} {given!r}; {hint}")

    def _worker(self, plan: Plan) -> Worker:
        camera, store, name = plan.camera, self.store, plan.name
        known = sources(store)
        if name in known and known[name].mode != plan.mode:
            if camera.name:
                raise PestwatchError(
                    f"{name} has been counted as {known[name].mode} in {store.folder}; "
                    f"to count {plan.mode}, give the camera another name"
                )
            name = f"{name} ({plan.mode})"
        number = known[name].id if name in known else store.new_id()
        source = Source(number, name, plan.mode, json.dumps(self.classes))
        if source != known.get(name):
            store.commit(Batch([source]))
        store.set_note(f"regions of {name}", camera.model_dump(mode="json", include={"zones", "lines"}))
        owner = f"{plan.mode}:{'' if plan.kind == 'files' and not camera.name else name}"
        post = Post(camera, source, owner, store, self.detector, self.settings.thresholds)
        if plan.kind == "files":
            feed: Feed = FileFeed(post, plan.period, self.zone, self.stopping)
        elif plan.kind == "live":
            feed = LiveFeed(camera, plan.period, self.zone, self.clock, self.stopping)
        else:
            feed = Feed(plan.items, plan.period)
        return Worker(post, feed, self.faults, self.clock, self.stopping)


def _describe(subject: str, error: Exception) -> str:
    _log.debug("%s failed", subject, exc_info=error)
    cause = (
        str(error) if isinstance(error, PestwatchError) else f"{type(error).__name__}: {first_line(error)}"
    )
    return redact(f"{subject}: {cause}")
