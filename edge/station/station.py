"""A running station: a thread for each camera, one detector and one store."""

from __future__ import annotations

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

from ..capture.address import redact
from ..capture.frame import Frame, Gap
from ..core.backoff import Backoff
from ..core.errors import PestwatchError, first_line
from ..core.faults import Faults
from ..core.heap import keep_frames_out_of_the_heap
from ..core.watchdog import feed_watchdog, has_watchdog, stop_watchdog
from ..detect.detector import Detector, Result
from ..engines.supervisor import EngineLostError, supervised
from ..output.camera_status import CameraStatus
from ..reports.periods import time_zone
from ..reports.refresh import refresh
from ..store.database import DamagedStoreError
from ..store.lessons import give_names
from ..store.records import Alert, Batch
from ..store.statements import names_in_use
from ..store.store import Store
from ..store.summaries import summarise_if_full
from ..store.version_1 import finish_migration
from .feed import Feed
from .file_feed import FileFeed
from .hangs import HANG_SECONDS, HangWatch
from .identity import Identifier
from .live_feed import LiveFeed
from .plan import Plan, plan_camera
from .provenance import note_detector
from .recorder import Assignment, Recorder
from .settings import StationSettings
from .temperature import temperature
from .turns import Shares, Turns
from .upkeep import check_deliveries, check_disk
from .worker import Worker

_log = logging.getLogger(__name__)
_TRIES = 3
_HOUSEKEEPING_SECONDS = 10.0
_POLL_SECONDS, _GLANCE_SECONDS = 1.0, 0.25
_SOURCES_AT_ONCE = 2  # of files: one fills a CPU engine, and more would only hold more frames
_GIVE_UP_SECONDS = 600.0  # with every camera failing; some faults of a GPU end only with the process
_KEPT_SETTINGS = {"interval", "max_fps", "skip_still", "lost_after", "min_visit", "saturated_at"}


class _Job(NamedTuple):
    plan: Plan
    status: CameraStatus
    worker: Worker | None
    """None while a watched folder is empty."""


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
        self._started = time.monotonic()
        self._workers: list[Worker] = []
        self._running: dict[threading.Thread, _Job] = {}
        self._hangs = HangWatch()
        self._shares = Shares(
            Turns(lambda: _SOURCES_AT_ONCE),
            Turns(lambda: max(self.detector.engine.lanes, _SOURCES_AT_ONCE)),
            sum(camera.watch for camera in settings.cameras),
        )
        self._identifying = threading.Lock()
        self.cameras: dict[str, CameraStatus] = {}
        self.on_result: Callable[[Result, Recorder], None] | None = None
        """Called on a camera's thread, with each frame that has been counted."""
        plans = [plan_camera(camera, (feeds or {}).get(camera.name or "")) for camera in settings.cameras]
        if any(plan.kind == "live" for plan in plans):
            keep_frames_out_of_the_heap()
        with ExitStack() as opened:
            self.detector = detector = detector or opened.enter_context(self._open_detector())
            store = self.store = opened.enter_context(Store(settings.store, counting=True))
            finish_migration(store)
            store.pictures.cap_bytes = settings.max_store_mb * 10**6
            store.set_note("timezone", settings.timezone or store.note("timezone") or self.zone.key)
            store.set_note("name", settings.name)
            store.set_note("detector settings", settings.detector_arguments())
            if detector.namer:  # without, the names that the store was given before stand
                give_names(store, detector.namer.examples)
            self.zone = time_zone(store.note("timezone"))
            summarise_if_full(store, self.zone)  # before a cap that has been lowered costs any crop
            self._identifier = Identifier(store, detector, self.zone, plans)
            self._jobs = [self._job(plan) for plan in plans]
            self._check_thresholds()
            store.set_note("thresholds", [one.model_dump(mode="json") for one in settings.thresholds])
            if damage := store.damage:
                self.faults.set("damage", damage)
                store.commit(Batch([Alert(store.new_id(), "", clock(), "fault", "damage", damage)]))
            self._opened = opened.pop_all()

    def __enter__(self) -> Station:
        return self

    def __exit__(self, *_: object) -> None:
        self._drain(self._threads)
        self._opened.close()

    def run(self) -> None:
        """Counts until every source has ended, or until `stop`. What is in hand is stored first."""
        for job in self._jobs:
            self._running[self._start("camera", partial(self._count, job))] = job
        self.spawn("statements", self._follow_statements)
        tidied_at, healthy_at = float("-inf"), time.monotonic()
        try:
            while not self.stopping.is_set() and (alive := [one for one in self._running if one.is_alive()]):
                now = time.monotonic()
                if now - tidied_at >= _HOUSEKEEPING_SECONDS:
                    self._keep_house()
                    tidied_at = now
                if not self._needs_restart(alive):
                    healthy_at = now
                elif now - healthy_at > _GIVE_UP_SECONDS:
                    self._fail("; ".join(self.faults.current().values()))
                alive[0].join(_GLANCE_SECONDS)
        finally:
            if any(thread.is_alive() for thread in self._running):
                self._drain(list(self._running))
        check_disk(self.store, self.faults)
        if self._failure:
            raise PestwatchError(self._failure)
        stop_watchdog()
        refresh(self.store)

    def stop(self) -> None:
        """Any thread, or a signal's handler, may call it."""
        self.stopping.set()

    def spawn(self, name: str, work: Callable[[], object]) -> None:
        """Runs `work` in a thread, again after each error, until it returns. It must return on `stopping`."""

        def persistent() -> None:
            backoff = Backoff(1.0)
            while True:
                try:
                    work()
                    return
                except Exception as error:
                    self.faults.set(name, _describe(name, error))
                if self.stopping.wait(backoff.next_pause()):
                    return

        self._start(name, persistent)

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
            "engine_building": self.detector.engine.building,
            "engine_note": self.detector.engine.note,
            "temperature_c": temperature(),
            "disk_free_bytes": shutil.disk_usage(self.store.folder).free,
            "store_bytes": self.store.pictures.store_bytes(),
            "faults": faults,
            "faults_since": self.faults.since(),
            "cameras": [status.snapshot() for status in list(self.cameras.values())],
        }

    def _open_detector(self) -> Detector:
        engines = supervised(self.settings.engine, self.faults)
        return Detector(engine=engines, names=self.settings.names, **self.settings.detector_arguments())

    def _start(self, name: str, work: Callable[[], None]) -> threading.Thread:
        self._threads.append(thread := threading.Thread(target=work, name=name, daemon=True))
        thread.start()
        return thread

    def _drain(self, threads: list[threading.Thread]) -> None:
        self.stopping.set()
        for worker in self._workers:
            worker.feed.close()
        while True:
            hung = self._hung()  # nothing can end those
            if not (alive := [thread for thread in threads if thread.is_alive() and thread not in hung]):
                return
            alive[0].join(_GLANCE_SECONDS)

    def _keep_house(self) -> None:
        check_disk(self.store, self.faults)
        for job in self._jobs:
            if job.plan.camera.watch and job.status.mode == "trap":
                check_deliveries(self.store, self.faults, job.status.name, self.clock())
        feed_watchdog()

    def _hung(self) -> list[threading.Thread]:
        """The cameras' threads that are. Each is a fault, and loses its turn."""
        hung = []
        for thread, seconds in self._hangs.seconds_stuck(self._running).items():
            job = self._running[thread]
            name, subject = job.status.name, f"thread of {job.status.name}"
            if seconds > HANG_SECONDS + job.plan.period:
                hung.append(thread)
                self._shares.photos.forfeit(thread)
                self._shares.videos.forfeit(thread)
                self.faults.set(subject, f"{name} hangs; check its source's disk or link, and restart")
            else:
                self.faults.clear(subject)
        return hung

    def _needs_restart(self, alive: list[threading.Thread]) -> bool:
        """For one folder it does not: a share that hangs would hold up the next start, and every camera."""
        hung = self._hung()
        if has_watchdog() and any(self._running[thread].plan.kind == "live" for thread in hung):
            return True
        return all(thread in hung or self._running[thread].status.state == "failing" for thread in alive)

    def _count(self, job: _Job) -> None:
        """A camera's thread. A failure costs the other cameras nothing."""
        if not (worker := job.worker or self._first_files(job)):
            return None
        status, failures, backoff = worker.status, 0, Backoff(0.2)
        worker.on_result = self.on_result or worker.on_result
        while True:
            progress = worker.progress
            try:
                return worker.count()
            except (DamagedStoreError, EngineLostError) as error:
                return self._fail(str(error))  # the next start repairs it
            except Exception as error:
                message = _describe(status.name, error)
            if worker.progress != progress:
                failures = 0
                backoff.reset()
            failures, status.state = failures + 1, "failing"
            if self.stopping.is_set() or (failures >= _TRIES and not worker.feed.endless):
                self._failure = message
                return None
            self.faults.set(f"camera {status.name}", message)
            if self.stopping.wait(backoff.next_pause()):
                return None

    def _job(self, plan: Plan) -> _Job:
        status = CameraStatus(plan.name, "trap", "starting" if plan.mode else "waiting")
        worker = self._worker(plan, status) if plan.mode else None
        self.cameras[status.name] = status
        return _Job(plan, status, worker)

    def _first_files(self, job: _Job) -> Worker | None:
        """Whether a watched folder is a trap's or a video camera's shows only when something comes."""
        name, status = job.status.name, job.status
        while not self.stopping.wait(_POLL_SECONDS):
            try:
                if (plan := plan_camera(job.plan.camera)).mode:
                    worker = self._worker(plan, status)
                    self.cameras.pop(name, None)
                    self.cameras[status.name] = status
                    self.faults.clear(f"camera {name}")
                    return worker
            except PestwatchError as error:
                self.faults.set(f"camera {name}", str(error))
        return None

    def _follow_statements(self) -> None:
        """Those that another process makes."""
        while not self.stopping.wait(_POLL_SECONDS):
            refresh(self.store)
            self.faults.clear("statements")

    def _fail(self, message: str) -> None:
        self._failure = message
        self.stop()

    def _check_thresholds(self) -> None:
        classes = {name.casefold(): name for name in (*self.detector.classes, *names_in_use(self.store))}
        for number, threshold in enumerate(self.settings.thresholds, 1):
            label = threshold.label and classes.get(threshold.label.casefold(), threshold.label)
            for what, given, known in (
                ("class", label, list(classes.values())),
                ("camera", threshold.camera, list(self.cameras)),
            ):
                if given is not None and given not in known:
                    nearest = get_close_matches(given, known, 1)
                    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
                    raise PestwatchError(f"threshold {number}: there is no {what} {given!r}; {hint}")

    def _worker(self, plan: Plan, status: CameraStatus) -> Worker:
        camera, store = plan.camera, self.store
        with self._identifying:
            source = self._identifier.source_of(plan)
            name = source.source
            store.set_note("regions", camera.model_dump(mode="json", include={"zones", "lines"}), name)
            kept = camera.model_dump(mode="json", include=_KEPT_SETTINGS, exclude_defaults=True)
            store.set_note("camera", kept, name)
            note_detector(store, source, self.detector)
            assignment = Assignment(camera, source, store, self.detector, self.zone, self.clock)
            if plan.kind == "files":
                feed: Feed = FileFeed(assignment, plan, self.faults, self.stopping, self._shares)
            elif plan.kind == "live":
                feed = LiveFeed(assignment, plan.period, self.stopping, self._shares.photos)
            else:
                feed = Feed(plan.items, plan.period)
            status.name, status.mode = name, source.mode
            self._workers.append(worker := Worker(assignment, feed, status, self.faults, self.stopping))
        return worker


def _describe(subject: str, error: Exception) -> str:
    _log.debug("%s failed", subject, exc_info=error)
    cause = (
        str(error) if isinstance(error, PestwatchError) else f"{type(error).__name__}: {first_line(error)}"
    )
    return redact(f"{subject}: {cause}")
