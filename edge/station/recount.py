"""Counts a store's season again, with another detector or other zones. It is safe to kill at any moment."""

import json
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..capture.frame import Frame
from ..counting.trap import Observation, Observed, observe
from ..detect.detector import Detector
from ..detect.scaling import SteadyScale
from ..reports.refresh import refresh
from ..reports.tally import site_zone
from ..store import recount as stored
from ..store.archive import Recount
from ..store.learning import Learner
from ..store.photos import original_frame, stored_frame
from ..store.records import SUMMARY, Batch, File, Receipt, Source, StoredObservation
from ..store.regions import regions_of
from ..store.sources import files_of, is_unused
from ..store.store import Store
from .fingerprints import file_digest
from .provenance import detector_key, note_detector
from .settings import Camera, StationSettings
from .station import Station


class Recounted(NamedTuple):
    before: int
    after: int
    """Catches or visits."""
    left: list[str]
    """What could not be done again, and why."""


def recount(
    store: Store,
    source: Source,
    detector: Detector,
    has_own_thresholds: bool = False,
    on_file: Callable[[], None] = lambda: None,
) -> Recounted:
    """The store must be open for counting. The old counts stand until the new ones are complete."""
    before = stored.total_of(store, source.source)
    if source.mode == "trap":
        left = _recount_trap(store, source, detector, has_own_thresholds, on_file)
    else:
        left = _recount_files(store, source, detector, on_file)
    note_detector(store, source, detector, is_recount=True)
    Learner(store).catch_up()
    refresh(store)
    return Recounted(before, stored.total_of(store, source.source), left)


def _recount_trap(
    store: Store, source: Source, detector: Detector, has_own_thresholds: bool, on_file: Callable[[], None]
) -> list[str]:
    key, scale, name = detector_key(detector), SteadyScale(), source.source

    def observed(receipts: Iterable[Receipt]) -> Iterator[tuple[Receipt, StoredObservation]]:
        for receipt, observation in _observe_again(store, detector, receipts, scale):
            on_file()
            yield receipt, StoredObservation(receipt.id, key, observation.to_bytes())

    of_version_1, old_cards = stored.photos_of_version_1(store, source), {}
    for card, receipts in of_version_1.items():
        if all(receipts) and len(photos := list(observed(filter(None, receipts)))) == len(receipts):
            old_cards[card] = photos
    for _, evidence in observed(stored.unseen_by(store, name, key)):
        store.commit(Batch([evidence]))

    thresholds = dict(zip(detector.model.manifest.classes, detector.selection.thresholds, strict=True))
    chosen = Recount(key, thresholds, for_any_detector=has_own_thresholds)
    stored.choose_evidence(store, source._replace(classes=json.dumps(detector.classes)), chosen, old_cards)
    left = []
    if unseen := len(stored.unseen_by(store, name, key)):
        left.append(f"photos whose files are gone, and that keep their former boxes: {unseen}")
    if store.note(SUMMARY, None, name):
        left.append("its oldest photos were summarised to keep within max_store_mb, and their counts stand")
    if cards := len(of_version_1) - len(old_cards):
        left.append(
            f"cards that pestwatch 0.1 counted, and that stand as some of their photos are gone: {cards}"
        )
    return left


def _observe_again(
    store: Store, detector: Detector, receipts: Iterable[Receipt], scale: SteadyScale
) -> Iterator[tuple[Receipt, Observation]]:
    """Those whose pixels can still be had."""
    waiting: deque[Receipt] = deque()

    def frames() -> Iterator[Frame]:
        for receipt in receipts:
            if frame := original_frame(receipt) or stored_frame(store, receipt.id):
                waiting.append(receipt)
                is_live = receipt.origin == "clock"
                yield replace(frame, time=receipt.time, time_doubtful=receipt.doubtful and not is_live)

    for result in observe(detector, frames(), scale):
        receipt = waiting.popleft()
        if isinstance(result, Observed) and (observation := result.observation):
            series = observation.series if receipt.path else ""
            yield receipt, replace(observation, id=receipt.id, received=receipt.received, series=series)


def _recount_files(
    store: Store, source: Source, detector: Detector, on_file: Callable[[], None]
) -> list[str]:
    name, files = source.source, files_of(store, source)
    counted = {(file.digest, file.time) for file in files if file.frames}
    there = {(file.digest, file.time): file.path for file in files if _is_unchanged(file)}
    paths = {there[key] for key in counted & there.keys()}
    # An earlier state of a recording that went on growing is no loss.
    gone = {file.path for file in files if file.frames and (file.digest, file.time) not in there} - paths
    left = [f"files that are gone or changed, and whose counts stand: {len(gone)}"] * bool(gone)
    if not paths:
        return left or ["it kept no video, so its counts stand"] * (not is_unused(store, name))
    if gone and stored.watched_side_by_side(store, name):
        return [*left, "the others claim the same times as those, so their counts stand too"]

    camera = Camera(
        source=store.folder,  # type: ignore[arg-type]
        files=tuple(map(str, sorted(paths))),
        name="recount",
        count=source.mode,
        **store.note("camera", {}, name),
        **regions_of(store, name).model_dump(),
    )
    shutil.rmtree(folder := store.folder / ".recount", ignore_errors=True)
    try:
        settings = StationSettings(cameras=(camera,), store=folder, timezone=str(site_zone(store)))
        with Station(settings, detector) as scratch:
            scratch.on_result = lambda result, _: on_file() if result.frame.index == 0 else None
            scratch.run()
            stored.replace_video_counts(
                store, source._replace(classes=json.dumps(detector.classes)), scratch.store
            )
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return left


def _is_unchanged(file: File) -> bool:
    try:
        return File.stamp_of(file.path) == file.stamp or (
            file.path.is_file() and file_digest(file.path) == file.digest
        )
    except OSError:
        return False
