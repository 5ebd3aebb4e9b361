"""What a user sees of the catches, and tells the store about them. It works beside a running station."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from ..core.errors import PestwatchError
from .records import COUNTS, LABEL, Alert, Card, Event, Source, Statement, StatementKind, Verdict
from .statements import TREATMENTS, state
from .store import Store

Order = Literal["newest", "uncertain"]

ADDED = """SELECT events.id AS event, added.id AS statement FROM statements AS added
    JOIN catch_keys ON catch_keys.photo = added.photo JOIN events ON events.id = catch_keys.event
    WHERE added.source IN (SELECT source FROM sources) AND added.kind = 'insect added' AND NOT undone AND (
        abs(json_extract(box, '$[0]') - x0) + abs(json_extract(box, '$[1]') - y0) < 1
        OR box IN (SELECT former_box FROM statements WHERE event = events.id)
    )"""
"""SQL: the catches that users have added. To add an insect is to confirm it."""

_JUDGED = f"(coalesce(verdict, user_label) IS NOT NULL OR id IN (SELECT event FROM ({ADDED})))"
_LISTED = f"visit IS NULL AND same_as IS NULL AND (NOT withdrawn OR {_JUDGED})"
_KINDS: dict[Verdict, StatementKind] = {
    "confirmed": "confirmed",
    "rejected": "rejected",
    "relabelled": "named",
    "undone": "cleared",
}


class Insect(NamedTuple):
    """A catch or a visit, as the user's word leaves it."""

    event: Event
    label: str
    verdict: Verdict | None

    @property
    def named_by(self) -> Literal["user", "taught", "model"]:
        is_added = self.verdict == "confirmed" and not self.event.verdict
        return "user" if is_added and self.event.named_by == "model" else self.event.named_by


class CardTotal(NamedTuple):
    card: Card
    total: int
    undated: int


class Step(NamedTuple):
    first: Statement
    """With no source, if the step was about several."""
    statements: int


def sources(store: Store) -> dict[str, Source]:
    return {source.source: source for source in store.records(Source, "1 ORDER BY source, id")}


def gallery(
    store: Store,
    source: str | None = None,
    label: str | None = None,
    start: float | None = None,
    end: float | None = None,
    after: int | None = None,
    limit: int = 60,
    card: int | None = None,
    unreviewed: bool = False,
    order: Order = "newest",
) -> list[Insect]:
    """Catches and visits, rejected ones included. `after` is the last id of the page before."""
    key, beyond, way = ("time", "<", "DESC") if order == "newest" else ("score", ">", "ASC")
    condition, values = _all_of(
        {
            "source = ?": source,
            "card = ?": card,
            f"{LABEL} = ? COLLATE NOCASE": label,
            "time >= ?": start,
            "time < ?": end,
            f"{_JUDGED} = ?": False if unreviewed else None,
            f"({key}, id) {beyond} (SELECT {key}, id FROM events WHERE id = ?)": after,
        }
    )
    return _insects(store, f"{condition} ORDER BY {key} {way}, id {way} LIMIT ?", *values, limit)


def insects_among(store: Store, ids: Iterable[int]) -> dict[int, Insect]:
    """Those of them that the gallery would list."""
    found = _insects(store, f"id IN (SELECT value FROM json_each(?)) AND {_LISTED}", json.dumps(list(ids)))
    return {insect.event.id: insect for insect in found}


def judged_insects(store: Store) -> list[Insect]:
    return _insects(store, f"{_LISTED} AND {_JUDGED} ORDER BY id")


def progress(store: Store, source: str | None, card: int | None) -> tuple[int, int]:
    """How many have a verdict or a name, and how many there are."""
    condition, values = _all_of({"source = ?": source, "card = ?": card})
    sql = f"SELECT count(nullif({_JUDGED}, 0)), count(*) FROM events WHERE {condition}"
    ((reviewed, total),) = store.query(sql, values)
    return reviewed, total


def given_names(store: Store) -> list[str]:
    given = "kind IN ('named', 'insect added') AND NOT undone AND text != ''"
    return [name for (name,) in store.query(f"SELECT DISTINCT text FROM statements WHERE {given} ORDER BY 1")]


def last_steps(store: Store, source: str | None, limit: int) -> list[Step]:
    """Those that can be undone, newest first, but for treatments."""
    sql = """
        SELECT head.*, count(*), count(DISTINCT each.source) FROM (
            SELECT * FROM statements AS head WHERE id = step AND NOT undone
            AND kind NOT IN (SELECT value FROM json_each(?2))
            AND (?1 IS NULL OR EXISTS (SELECT 1 FROM statements WHERE step = head.id AND +source = ?1))
            ORDER BY id DESC LIMIT ?3
        ) AS head JOIN statements AS each USING (step) GROUP BY step ORDER BY step DESC"""
    steps = []
    for *fields, count, its_sources in store.query(sql, (source, json.dumps(TREATMENTS), limit)):
        first = Statement._make(fields)
        steps.append(Step(first if its_sources == 1 else first._replace(source=""), count))
    return steps


def last_alerts(store: Store, limit: int) -> list[Alert]:
    return store.records(Alert, "NOT withdrawn ORDER BY id DESC LIMIT ?", limit)


def crop_path(store: Store, event: int) -> Path | None:
    """None if it has been pruned."""
    path = store.pictures.path("crops", event)
    return path if path.is_file() else None


def correct(store: Store, events: int | Iterable[int], verdict: Verdict, label: str | None = None) -> int:
    """Records a verdict on catches or visits, and so on their entries and crossings. Returns the step."""
    if (verdict == "relabelled") != bool(label):
        raise PestwatchError("a new label goes with the verdict relabelled, and with no other")
    ids = [events] if isinstance(events, int) else events
    return state(store, *(Statement(kind=_KINDS[verdict], event=event, text=label or "") for event in ids))


def card_totals(store: Store, source: str | None = None) -> list[CardTotal]:
    sql = f"""
        SELECT cards.*, count(events.id), coalesce(sum(undated), 0) FROM cards
        LEFT JOIN (SELECT id, card, undated FROM events WHERE {COUNTS}) AS events ON card = cards.id
        WHERE NOT withdrawn AND (?1 IS NULL OR source = ?1) GROUP BY cards.id ORDER BY source, time"""
    return [CardTotal(Card._make(row[:-2]), *row[-2:]) for row in store.query(sql, (source,))]


def last_card_changes(store: Store) -> dict[str, Statement]:
    changes = store.records(
        Statement,
        """id IN (SELECT id FROM (
            SELECT id, max(at) FROM statements WHERE kind = 'card changed' AND NOT undone GROUP BY source
        ))""",
    )
    return {change.source: change for change in changes}


def _all_of(tests: dict[str, object]) -> tuple[str, list[object]]:
    """Only the tests that have a value, so that SQLite can choose its index."""
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join([_LISTED, *given]), list(given.values())


def _insects(store: Store, condition: str, *parameters: object) -> list[Insect]:
    added = {event for event, _ in store.query(ADDED)}

    def verdict(event: Event) -> Verdict | None:
        if event.user_label and event.verdict != "rejected":
            return "relabelled"
        return event.verdict or ("confirmed" if event.id in added else None)

    return [
        Insect(event, event.name, verdict(event)) for event in store.records(Event, condition, *parameters)
    ]
