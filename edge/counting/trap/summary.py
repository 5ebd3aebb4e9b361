"""One observation that stands for all of a card's photos so far, so that theirs can be deleted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.lib.recfunctions import repack_fields

from ...core.detections import Detections
from .card_state import CardState
from .conclusions import CatchKey
from .ledger import CardEntries
from .observation import CardPast, Observation

_CARRIED = [
    "inherited", "level", "since", "time", "sightings", "misses", "absences", "margins", "evidence",
    "settled", "held", "final", "overdue",
]  # fmt: skip


def summary_of(card: CardEntries, state: CardState, event_of: Callable[[CatchKey], int]) -> Observation:
    """The card's last photo, with a box for each insect that is being followed, and what is known of it."""
    photo, insects, first = state.load(card.last.claim.id), state.insects, card.first
    known = repack_fields(insects[_CARRIED]).copy()
    known["inherited"] = [event_of((number, row)) or -1 for number, row in insects["key"].tolist()]
    known["level"] *= state.photos[-1].clarity / state.reference.clarity
    xyxy = (state.warp.boxes_to_photo(insects["box"]) / photo.scale).astype(np.float32)
    score = np.minimum(insects["votes"].sum(axis=1) / np.maximum(insects["sightings"], 1), 1)
    return replace(
        photo.observation,
        classes=tuple(state.classes),
        thresholds=(0.0,) * len(state.classes),
        detections=Detections(xyxy, score.astype(np.float32), insects["label"].astype(np.int64)),
        past=CardPast(state.first_seen, first.card, state.hung, first.replaces, state.coverage),
        inherited=known,
    )
