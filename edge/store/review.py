"""What a user sees of the catches, and tells the store about them. It works beside a running station."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import PestwatchError
from .records import COUNTS as COUNTS
from .records import LABEL as LABEL
from .records import Card, Event, Photo, Source, Statement, StatementKind, Verdict
from .statements import card_change, state
from .store import Store

if TYPE_CHECKING:
    from ..core.regions import Regions

REVIEWED_EVENTS = "events"
_VERDICT = "CASE WHEN verdict = 'rejected' OR user_label IS NULL THEN verdict ELSE 'relabelled' END"


class Sighting(NamedTuple):
    event: Event
    label: str
    """The user's, if they gave one."""
    verdict: Verdict | None


class CardTotal(NamedTuple):
    card: Card
    total: int
    undated: int


def sources(store: Store) -> dict[str, Source]:
    return {source.source: source for source in store.records(Source, "1 ORDER BY source, id")}


def gallery(
    store: Store,
    source: str | None = None,
    label: str | None = None,
    start: float = float("-inf"),
    end: float = float("inf"),
    after: int | None = None,
    limit: int = 60,
) -> list[Sighting]:
    """Catches and visits, newest first, rejected ones included. `after` is the last id of the page before."""
    condition = f"""
        visit IS NULL AND events.time >= ?1 AND events.time < ?2 AND (?3 IS NULL OR source = ?3)
        AND (?4 IS NULL OR {LABEL} = ?4) AND same_as IS NULL
        AND (NOT withdrawn OR coalesce(verdict, user_label) IS NOT NULL)
        AND (?5 IS NULL OR (events.time, events.id) < ((SELECT time FROM events WHERE id = ?5), ?5))
        ORDER BY events.time DESC, events.id DESC LIMIT ?6"""
    return _sightings(store, condition, start, end, source, label, after, limit)


def crop_path(store: Store, event: int) -> Path | None:
    """None if it has been pruned."""
    path = store.pictures.path("crops", event)
    return path if path.is_file() else None


def correct(store: Store, event: int, verdict: Verdict, label: str | None = None) -> None:
    """Records a verdict on a catch or visit, and so on its entries and crossings."""
    if (verdict == "relabelled") != bool(label):
        raise PestwatchError("a new label goes with the verdict relabelled, and with no other")
    kinds: dict[Verdict, StatementKind] = {
        "confirmed": "confirmed",
        "rejected": "rejected",
        "relabelled": "named",
        "undone": "cleared",
    }
    state(store, Statement(kind=kinds[verdict], event=event, text=label or ""))


def card_totals(store: Store) -> list[CardTotal]:
    rows = store.query(
        f"SELECT card, count(*), sum(undated) FROM {REVIEWED_EVENTS} "
        f"WHERE card IS NOT NULL AND {COUNTS} GROUP BY card"
    )
    totals = {card: numbers for card, *numbers in rows}
    cards = store.records(Card, "NOT withdrawn ORDER BY source, time")
    return [CardTotal(card, *totals.get(card.id, (0, 0))) for card in cards]


def declare_card_change(
    store: Store, source: str | None = None, at: float | None = None
) -> tuple[str, float]:
    state(store, change := card_change(store, source, at))
    return change.source, change.at or 0


def regions_of(store: Store, source: str) -> Regions:
    """Those drawn on the picture, or else those of the settings."""
    from ..core.regions import Regions  # it loads pydantic, which a report does without

    return Regions(**(store.note(f"drawn regions of {source}") or store.note(f"regions of {source}", {})))


def draw_regions(store: Store, source: str, regions: Regions | None) -> None:
    """None goes back to those of the settings."""
    store.set_note(f"drawn regions of {source}", regions and regions.model_dump(mode="json"))


def kept_photos(store: Store) -> Iterator[tuple[Photo, Path, list[tuple[Sighting, list[float]]]]]:
    """Each whole photo still on disk, with every insect that was counted on it and its box there."""
    for photo in store.records(Photo):
        path = store.pictures.path("photos", photo.id)
        if path.is_file():
            boxes = {event: box for event, *box in json.loads(photo.boxes)}
            among = "events.id IN (SELECT value FROM json_each(?))"
            found = _sightings(store, among, json.dumps(list(boxes)))
            yield photo, path, [(sighting, boxes[sighting.event.id]) for sighting in found]


def _sightings(store: Store, condition: str, *parameters: object) -> list[Sighting]:
    sql = f"SELECT events.*, {LABEL}, {_VERDICT} FROM {REVIEWED_EVENTS} WHERE {condition}"
    return [Sighting(Event._make(row[:-2]), *row[-2:]) for row in store.query(sql, parameters)]
