"""What a user sees of the catches, and tells the store about them. It works beside a running station."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import PestwatchError
from .records import Card, Correction, Event, Photo, Source, Verdict
from .store import Store, put

if TYPE_CHECKING:
    from ..core.regions import Regions

COUNTS = "coalesce(nullif(corrections.verdict, 'undone') != 'rejected', NOT events.withdrawn)"
"""SQL: whether an event counts. A user's word outranks the counter's."""
LABEL = "coalesce(corrections.label, events.label)"
REVIEWED_EVENTS = "events LEFT JOIN corrections ON corrections.id = events.id"

_ARCHIVE_SECONDS = 60 * 86400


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
        AND (?4 IS NULL OR {LABEL} = ?4) AND (NOT withdrawn OR verdict != 'undone')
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
    if not 0 < event < 2**63 or not store.records(Event, "id = ? AND visit IS NULL", event):
        raise PestwatchError(f"there is no catch or visit {event}; reload the list")
    store.write(lambda database: put(database, Correction(event, time.time(), verdict, label or None)))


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
    """Photos taken from then on are of a new card. Returns the trap's name and the time.

    The time is now, unless the trap's photos are from another season or its clock is ahead: then it is just
    after the last photo.
    """
    traps = [name for name, known in sources(store).items() if known.mode == "trap"]
    if source is None and len(traps) == 1:
        source = traps[0]
    if source is None or source not in traps:
        problem = "say which trap's card was changed" if source is None else f"there is no trap {source!r}"
        raise PestwatchError(f"{problem}; the traps in {store.folder} are: {', '.join(traps) or 'none'}")
    if at is None:
        ((last,),) = store.query("SELECT max(time) FROM looks WHERE source = ?", (source,))
        now = time.time()
        at = now if last is None or 0 < now - last < _ARCHIVE_SECONDS else last + 0.001
    row = source, at
    store.write(lambda database: database.execute("INSERT OR IGNORE INTO card_changes VALUES (?, ?)", row))
    return row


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
    sql = f"SELECT events.*, {LABEL}, nullif(verdict, 'undone') FROM {REVIEWED_EVENTS} WHERE {condition}"
    return [Sighting(Event._make(row[:-2]), *row[-2:]) for row in store.query(sql, parameters)]
