"""Insects that no user has judged, in the order in which judging them teaches most."""

import numpy as np

from ..naming.features import Features
from ..naming.grouping import Group, group, nearest
from . import features as sql
from .embedding import features_of
from .lessons import Lesson
from .store import Store

__all__ = ["Group", "groups", "more_like"]

_NEWEST = 2000
_NEW_A_CALL = 400  # that are embedded while the user waits; the next call takes more


def groups(store: Store, source: str | None = None, card: int | None = None, limit: int = 20) -> list[Group]:
    lesson = Lesson.of(store)
    events, features = _unjudged(store, lesson, source, card)
    if not events:
        return []
    names = lesson.names(store)
    return group(np.array(events), features, names.classifier if names else None, limit)


def more_like(store: Store, event: int, source: str | None = None, limit: int = 60) -> list[int]:
    """The nearest first. Empty if its crop is gone."""
    events, features = _unjudged(store, Lesson.of(store), source, None)
    known, wanted = features_of(store, [event])
    ranked = [events[row] for row in nearest(features, wanted)] if known and events else []
    return [other for other in ranked if other != event][:limit]


def _unjudged(
    store: Store, lesson: Lesson, source: str | None, card: int | None
) -> tuple[list[int], Features]:
    judged = {word.event for word in lesson.words}
    with store.reading() as database:
        events = [event for event in sql.unjudged(database, source, card, _NEWEST) if event not in judged]
    return features_of(store, events, _NEW_A_CALL)
