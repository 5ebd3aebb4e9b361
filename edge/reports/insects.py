"""Reports with a row for each insect, or for each photo."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from functools import lru_cache
from typing import Any

from ..store.listings import counted_insects, looks_with_counts
from ..store.review import sources
from ..store.store import Store
from .periods import local_time
from .sheets import Sheet, csv_chunks
from .tally import site_zone

_INSECT_COLUMNS = (
    "id", "source", "kind", "since", "time", "undated", "doubtful", "card", "card_from", "class", "named_by",
    "model_class", "score", "confirmed", "width_px", "height_px", "dwell_seconds",
)  # fmt: skip
_PHOTO_COLUMNS = ("time", "source", "file", "card", "problem", "doubtful", "truncated", "count")


def insect_sheet(
    store: Store, source: str | None, start: float | None, end: float | None, zone: tzinfo
) -> Sheet:
    """Each catch and visit that counts."""

    @lru_cache(64)  # the catches of one photo share their times
    def when(time: float | None) -> str | None:
        return None if time is None else local_time(time, zone)

    def rows() -> Iterator[tuple[Any, ...]]:
        for event, card_time in counted_insects(store, source, *_span(start, end)):
            yield (
                event.id, event.source, event.kind, when(event.since), when(event.time), bool(event.undated),
                bool(event.doubtful), event.card, when(card_time), event.name, event.named_by, event.label,
                event.score, event.verdict == "confirmed", round(event.x1 - event.x0, 1),
                round(event.y1 - event.y0, 1), event.dwell_seconds,
            )  # fmt: skip

    return Sheet(_INSECT_COLUMNS, rows())


def insects_csv(
    store: Store, source: str | None = None, start: float | None = None, end: float | None = None
) -> Iterator[str]:
    return csv_chunks(insect_sheet(store, source, start, end, site_zone(store)))


def photo_sheet(
    store: Store, source: str | None, start: float | None, end: float | None, zone: tzinfo
) -> Sheet:
    """Each photo, or minute of `present` video. Where there are several classes, each has a column."""
    looks = list(looks_with_counts(store, source, *_span(start, end)))
    shown, labels = {look.source for look, _ in looks}, dict[str, str]()
    looked_for = [
        label
        for name, known in sources(store).items()
        if name in shown
        for label in json.loads(known.classes)
    ]
    for label in (*looked_for, *(label for _, counts in looks for label, _ in counts)):
        labels.setdefault(label.casefold(), label)
    labels = labels if len(labels) > 1 else {}

    @lru_cache(1024)  # most photos show the same, such as nothing new
    def cells(counts: tuple[tuple[str, float], ...], is_gap: bool) -> list[float | None]:
        by_label = Counter[str]()
        for label, number in counts:
            by_label[label.casefold()] += number  # type: ignore[assignment]
        numbers = (round(each, 3) for each in (by_label.total(), *(by_label[key] for key in labels)))
        return [None if is_gap else each if each % 1 else int(each) for each in numbers]

    def rows() -> Iterator[tuple[Any, ...]]:
        for look, counts in looks:
            flags = look.problem, bool(look.doubtful), bool(look.truncated)
            numbers = cells(tuple(counts), bool(look.problem))
            yield local_time(look.time, zone), look.source, look.file, look.card, *flags, *numbers

    return Sheet((*_PHOTO_COLUMNS, *(f"count of {label}" for label in labels.values())), rows())


def _span(start: float | None, end: float | None) -> tuple[float, float]:
    return -math.inf if start is None else start, math.inf if end is None else end
