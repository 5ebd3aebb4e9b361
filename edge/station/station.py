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
from typing import Any

from ..capture.address import redact
from ..capture.frame import Frame, Gap
from ..core.backoff import Backoff
from ..core.errors import PestwatchError, first_line
from ..core.faults import Faults
from ..core.heap import keep_frames_out_of_the_heap
from ..core.watchdog import feed_watchdog, stop_watchdog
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
from ..store.version_1 import finish_migration
from .feed import Feed
from .file_feed import FileFeed
from .identity import Identifier
from .live_feed import LiveFeed
from .plan import Plan, plan_camera
from .provenance import note_detector
from .recorder import Assignment, Recorder
from .settings import StationSettings
from .temperature import temperature
from .worker import Worker

_log = logging.getLogger(__name__)
_TRIES = 3
_HOUSEKEEPING_SECONDS = 10.0
_POLL_SECONDS = 1.0
_GIVE_UP_SECONDS = 600.0  # with every camera failing; some faults of a GPU end only with the process
_KEPT_SETTINGS = {"interval", "max_fps", "skip_still", "lost_after", "min_visit", "saturated_at"}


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
            self._identifier = Identifier(store, detector, self.zone, plans)
            self._jobs = [self._worker(plan) if plan.mode else self._await_files(plan) for plan in plans]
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
        cameras = [self._start("camera", partial(self._count, job)) for job in self._jobs]
        self.spawn("statements", self._follow_statements)
        tidied_at, healthy_at = float("-inf"), time.monotonic()
        try:
            while not self.stopping.is_set() and (alive := [one for one in cameras if one.is_alive()]):
                now = time.monotonic()
                if now - tidied_at >= _HOUSEKEEPING_SECONDS:
                    self._check_disk()
                    feed_watchdog()
                    tidied_at = now
                if any(status.state != "failing" for status in list(self.cameras.values())):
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
        for thread in threads:
            thread.join()

    def _count(self, job: Worker | Plan) -> None:
        """A camera's thread. A failure costs the other cameras nothing."""
        if not (worker := job if isinstance(job, Worker) else self._first_files(job)):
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

    def _await_files(self, plan: Plan) -> Plan:
        name = plan.name
        self.cameras[name] = CameraStatus(name, "trap", "waiting")
        return plan

    def _first_files(self, empty: Plan) -> Worker | None:
        """Whether a watched folder is a trap's or a video camera's shows only when something comes."""
        while not self.stopping.wait(_POLL_SECONDS):
            try:
                if (plan := plan_camera(empty.camera)).mode:
                    return self._worker(plan, empty.name)
            except PestwatchError as error:
                self.faults.set(f"camera {empty.name}", str(error))
        return None

    def _follow_statements(self) -> None:
        """Those that another process makes."""
        while not self.stopping.wait(_POLL_SECONDS):
            refresh(self.store)
            self.faults.clear("statements")

    def _fail(self, message: str) -> None:
        self._failure = message
        self.stop()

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

    def _worker(self, plan: Plan, in_place_of: str = "") -> Worker:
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
                feed: Feed = FileFeed(assignment, plan, self.faults, self.stopping)
            elif plan.kind == "live":
                feed = LiveFeed(
                    camera, plan.period, self.zone, self.clock, self.stopping, plan.mode == "trap"
                )
            else:
                feed = Feed(plan.items, plan.period)
            status = self.cameras.pop(in_place_of, None) or CameraStatus(name, source.mode)
            status.name, status.mode, self.cameras[name] = name, source.mode, status
            self._workers.append(worker := Worker(assignment, feed, status, self.faults, self.stopping))
        return worker


def _describe(subject: str, error: Exception) -> str:
    _log.debug("%s failed", subject, exc_info=error)
    cause = (
        str(error) if isinstance(error, PestwatchError) else f"{type(error).__name__}: {first_line(error)}"
    )
    return redact(f"{subject}: {cause}")
