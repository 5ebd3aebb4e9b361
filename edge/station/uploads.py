"""Counts one photo of a trap that a user hands in, as on a round by phone."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from ..capture.frame import Gap
from ..capture.photo import frame_from_bytes
from ..core.errors import PestwatchError
from ..detect.detector import Detector
from ..detect.quality import is_blurred
from ..reports.refresh import refresh
from ..reports.tally import site_zone
from ..store.learning import Learner
from ..store.records import File, Source, Statement
from ..store.review import sources
from ..store.sources import owner_of
from ..store.statements import standing, state
from ..store.store import Store, StoreInUseError
from ..store.summaries import summarise_if_full
from ..store.uploads import CountedPhoto, counted_photo
from ..store.version_1 import finish_migration
from .recorder import UPLOAD, Assignment
from .settings import Camera
from .trap_recorder import TrapRecorder

_ADVICE = {
    "too dark": "The photo is too dark. Take it in better light.",
    "overexposed": "The photo is overexposed. Turn the card away from the sun, or switch the flash off.",
    "blurred": "The photo is blurred. Hold the phone still and further away, and tap the card to focus.",
    "fogged": "The insects cannot be made out. Wipe the lens, and take it again.",
    "blocked": "Something hides the card. Take it again.",
}
_NO_CHANGE = " The fresh card has not been recorded: if it is up already, declare the change."


class _UselessPhotoError(Exception):
    """It says what is wrong with the photo."""


class _ChoosyRecorder(TrapRecorder):
    """Keeps nothing of a photo on which the counter sees no card."""

    def conclude(self, database: sqlite3.Connection) -> float | None:
        revised_from = super().conclude(database)
        if self._outcome.problem:
            raise _UselessPhotoError(self._outcome.problem)
        return revised_from


class PhotoCounter:
    """Without a `detector`, the first photo opens the one that the store was last counted with."""

    def __init__(
        self, store: Store, detector: Detector | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self._store, self._clock = store, clock
        self._detector = cache(lambda: detector or Detector(**store.note("detector settings", {})))

    def __call__(
        self, trap: str, content: bytes, fresh_card: bool, received: float | None = None
    ) -> CountedPhoto:
        """An unknown trap is added. `fresh_card` says that one goes up after this photo.

        `received` is the time of a photo that states none. Sent again, a photo changes nothing. A useless
        one raises PestwatchError, with advice, and leaves nothing.
        """
        store, digest = self._store, hashlib.sha256(content).hexdigest()
        known = {name.casefold(): name for name in sources(store)}
        name = " ".join(trap.split())
        name = known.get(name.casefold(), name)
        try:
            with store.counting():
                finish_migration(store)
                if not (repeat := counted_photo(store, name, digest)):
                    self._count(name, content, digest, received)
                counted = counted_photo(store, name, digest)
                assert counted
                if counted.problem:  # as later photos have shown
                    raise _UselessPhotoError(counted.problem)
                at = counted.time + 0.001
                if fresh_card and all(each.at != at for each in standing(store, ["card changed"], name)):
                    state(store, Statement(kind="card changed", source=name, at=at))
                Learner(store).catch_up()
                refresh(store)
                counted = counted_photo(store, name, digest) or counted
                summarise_if_full(store, site_zone(store))
        except _UselessPhotoError as error:
            # Were the change recorded, the photo that is taken in its place would count the old card again.
            raise PestwatchError(_ADVICE.get(str(error), str(error)) + _NO_CHANGE * fresh_card) from None
        except StoreInUseError:
            raise PestwatchError(
                "a station is counting into this store; send the photo to its own dashboard"
            ) from None
        return counted._replace(already_counted=bool(repeat))

    def _count(self, name: str, content: bytes, digest: str, received: float | None) -> None:
        store, zone, now = self._store, site_zone(self._store), self._clock()
        frame, detector = frame_from_bytes(content, UPLOAD, zone), self._detector()
        if frame.time_origin == "clock":  # a phone's browser may strip the time
            frame = replace(frame, time=min(received or now, now), time_doubtful=False)
        source = sources(store).get(name) or Source(
            store.new_id(), name, "trap", json.dumps(detector.classes)
        )
        if source.mode != "trap":
            raise PestwatchError(f"{name} is a camera that counts {source.mode}; choose a trap")
        recorder = _ChoosyRecorder(
            Assignment(Camera(source="upload"), source, store, detector, zone, self._clock)
        )
        (result,) = recorder.detect([frame])
        if isinstance(result, Gap):
            raise PestwatchError(result.reason)
        if problem := result.detections.problem or "blurred" * is_blurred(frame.picture):
            raise _UselessPhotoError(problem)
        taken = frame.time if frame.time_origin == "exif" else None
        recorder.files[frame.source] = File(owner_of(source), digest, "0 0 web", "", taken, 1, True)
        recorder.batch.records += [source] * (name not in sources(store))
        recorder.take(result)
        recorder.commit()
