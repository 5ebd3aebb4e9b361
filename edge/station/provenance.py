"""Which model a source was counted with."""

import logging

from ..counting.trap import SCORE_FLOOR
from ..detect.detector import Detector
from ..store.records import Source
from ..store.sources import first_model, is_unused
from ..store.store import Store

_log = logging.getLogger(__name__)


def detector_key(detector: Detector) -> str:
    """The same for all detectors that keep the same boxes of a trap's photo."""
    framing, lowest = detector.framing, max(detector.for_cards(SCORE_FLOOR).selection.thresholds)
    return f"{detector.model.sha256} {framing.tile} {framing.scale} {lowest}"


def note_detector(store: Store, source: Source, detector: Detector, is_recount: bool = False) -> None:
    """Points to `recount` where the source's earlier counts are another detector's."""
    name, detector = source.source, detector.for_video() if source.mode == "visits" else detector
    now = [detector_key(detector), *detector.selection.thresholds]
    if is_recount or is_unused(store, name):
        return store.set_note("detector", now, name)
    before = store.note("detector", None, name)
    if before != now if before else first_model(store, name) not in (None, detector.model.sha256):
        _log.warning(
            "%s was counted with another model or other settings, and those counts stand. "
            "To count its season again with these, give them to: pestwatch recount",
            name,
        )
