"""What users say. Each statement is kept, can be undone, and may be made beside a running station."""

import json
import math
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from ..core.errors import PestwatchError
from .records import SUMMARY, Event, Look, Photo, Source, Statement, StatementKind
from .rows import amend, by_id, note, put, select, set_note
from .store import Store

NEEDS: dict[StatementKind, tuple[str, ...]] = {
    "confirmed": ("event",),
    "rejected": ("event",),
    "named": ("event", "text"),
    "cleared": ("event",),  # of its verdict and its name
    "card changed": ("at",),
    "same card": ("photo", "other_photo"),
    "photo time": ("photo", "at"),
    "insect added": ("photo", "box"),  # `text` may name it
    "box corrected": ("photo", "box", "event"),
    "spray": ("at",),
    "release": ("at",),
    "lure": ("at",),
    "note": ("at", "text"),
}
JUDGEMENTS: tuple[StatementKind, ...] = ("confirmed", "rejected", "named", "cleared")
TREATMENTS: tuple[StatementKind, ...] = ("spray", "release", "lure", "note")

_ARCHIVE_SECONDS = 60 * 86400
_LATEST_TIME = 2.0**33  # in the year 2242
_STALE, _REPLAY = "stale", "replay"


def state(store: Store, *statements: Statement) -> int:
    """Records them as one step, whose id it returns. Their ids, times and sources are filled in.

    Verdicts and names count at once. For the rest, and for alerts, call `reports.refresh.refresh`.
    """

    def work(database: sqlite3.Connection) -> int:
        step, latest = database.execute(
            "SELECT coalesce(max(id), 0) + 1, max(time) FROM statements"
        ).fetchone()
        now = max(time.time(), (latest or 0) + 0.001)  # the last word wins, whatever the clock does
        spellings = _spellings(database) if any(each.text for each in statements) else {}
        for number, given in enumerate(statements, step):
            statement = _checked(database, given)._replace(id=number, time=now, step=step, undone=False)
            if statement.kind not in TREATMENTS:
                name = " ".join(statement.text.split())
                statement = statement._replace(text=spellings.setdefault(name.casefold(), name))
            put(database, statement)
            _apply(database, statement)
        return int(step)

    return store.write(work)


def undo(store: Store, step: int) -> None:
    """All is then as if that step had never been taken."""

    def work(database: sqlite3.Connection) -> None:
        if not 0 < step < 2**63 or not (statements := select(database, Statement, "step = ?", step)):
            raise PestwatchError(f"there is no step {step} to undo")
        for statement in statements:
            amend(database, Statement, statement.id, undone=True)
            _apply(database, statement)

    store.write(work)


def standing(
    store: Store, kinds: Sequence[StatementKind] = tuple(NEEDS), source: str | None = None, limit: int = -1
) -> list[Statement]:
    """Those that have not been undone, newest first. A source's include those of the whole site."""
    condition = """NOT undone AND kind IN (SELECT value FROM json_each(?1))
        AND (?2 IS NULL OR source IN (?2, '')
            OR (source GLOB '*/' AND substr(?2, 1, length(source)) = source))
        ORDER BY id DESC LIMIT ?3"""
    return store.records(Statement, condition, json.dumps(kinds), source, limit)


def card_change(store: Store, source: str | None = None, at: float | None = None) -> Statement:
    """The statement that photos from then on are of a new card.

    The time is now, unless the trap's photos are from another season or its clock is ahead: then it is just
    after the last photo.
    """
    traps = [known.source for known in store.records(Source, "mode = 'trap' ORDER BY source")]
    if source is None and len(traps) == 1:
        source = traps[0]
    if source is None or source not in traps:
        problem = "say which trap's card was changed" if source is None else f"there is no trap {source!r}"
        raise PestwatchError(f"{problem}; the traps in {store.folder} are: {', '.join(traps) or 'none'}")
    if at is None:
        ((last,),) = store.query("SELECT max(time) FROM looks WHERE source = ?", (source,))
        now = time.time()
        at = now if last is None or 0 < now - last < _ARCHIVE_SECONDS else last + 0.001
    return Statement(kind="card changed", source=source, at=at)


def judge(database: sqlite3.Connection, event: int) -> None:
    """Gives an event, with its entries and crossings, the verdict and name that the statements leave."""
    about = """NOT undone AND event IN (SELECT ?1 UNION ALL SELECT id FROM events WHERE same_as = ?1)
        ORDER BY time, id"""
    verdict: str | None = None
    label: str | None = None
    for statement in select(database, Statement, about, event):
        if statement.kind == "named":  # which says that it is an insect
            verdict, label = None if verdict == "rejected" else verdict, statement.text
        elif statement.kind == "cleared":
            verdict = label = None
        elif statement.kind in JUDGEMENTS:
            verdict = statement.kind
    for each in select(database, Event, "id = ?1 OR visit = ?1", event):
        if (each.verdict, each.user_label) != (verdict, label):
            amend(database, Event, each.id, verdict=verdict, user_label=label)


def names_in_use(store: Store) -> list[str]:
    """The models' classes, and the names that users have given."""
    with store.reading() as database:
        return list(_spellings(database).values())


def mark_stale(database: sqlite3.Connection, source: str, since: float) -> None:
    """The source's alerts from that time on must be drawn again."""
    set_note(database, _STALE, min(since, note(database, _STALE, since, source)), source)


def ask_for_replay(database: sqlite3.Connection, source: str, since: float = _LATEST_TIME) -> None:
    """A trap's cards and catches must be too. The replay itself finds how far back it reaches."""
    mark_stale(database, source, since)
    set_note(database, _REPLAY, True, source)


def any_stale(store: Store) -> bool:
    return bool(store.query("SELECT 1 FROM notes WHERE key = ? LIMIT 1", (_STALE,)))


def take_stale(database: sqlite3.Connection) -> dict[str, float]:
    return _take_notes(database, _STALE)


def take_replays(database: sqlite3.Connection) -> set[str]:
    return set(_take_notes(database, _REPLAY))


def _take_notes(database: sqlite3.Connection, key: str) -> dict[str, Any]:
    rows = database.execute("SELECT source, value FROM notes WHERE key = ?", (key,)).fetchall()
    database.execute("DELETE FROM notes WHERE key = ?", (key,))
    return {source: json.loads(value) for source, value in rows}


def _apply(database: sqlite3.Connection, statement: Statement) -> None:
    if statement.kind in JUDGEMENTS:
        (event,) = select(database, Event, "id = ?", statement.event)
        for number in filter(None, (event.id, event.same_as)):
            judge(database, number)
        mark_stale(database, event.source, event.time)
    elif statement.kind not in TREATMENTS:
        _refuse_if_summarised(database, statement)
        ask_for_replay(database, statement.source)


def _refuse_if_summarised(database: sqlite3.Connection, statement: Statement) -> None:
    until, *_ = note(database, SUMMARY, [-math.inf], statement.source)
    look = by_id(database, Look, statement.photo or 0)
    if (look.time if look else statement.at or math.inf) <= until:
        raise PestwatchError(
            f"{statement.source}'s photos of that time were summarised to keep within max_store_mb, "
            "so its cards then cannot be changed; catches can still be rejected or named"
        )


def _checked(database: sqlite3.Connection, statement: Statement) -> Statement:
    """With the source of what it is about."""
    for field in NEEDS[statement.kind]:
        if not str("" if (value := getattr(statement, field)) is None else value).strip():
            raise PestwatchError(f"a statement of the kind {statement.kind!r} needs its {field}")
    if statement.at is not None and not 0 < statement.at < _LATEST_TIME:
        raise PestwatchError("that time is out of range; give one after 1970")
    if statement.box is not None:
        left, top, right, bottom = json.loads(statement.box)
        if not (0 <= left < right < math.inf and 0 <= top < bottom < math.inf):
            raise PestwatchError("a box needs an area, inside the photo")
    sources = {statement.source} - {""}
    if statement.event is not None:
        sources.add(_source_of(database, "catch or visit", statement.event, Event))
    for photo in {statement.photo, statement.other_photo} - {None}:
        sources.add(_source_of(database, "photo", photo or 0, Look, Photo))
    if len(sources) > 1:
        raise PestwatchError(f"those are of different sources: {', '.join(sorted(sources))}")
    source = sources.pop() if sources else ""
    if (source or statement.kind not in TREATMENTS) and not select(database, Source, "source = ?", source):
        raise PestwatchError(f"there is no source {source!r}")
    if statement.kind == "box corrected":
        kept = select(database, Photo, "id = ?", statement.photo)
        boxes = {event: box for photo in kept for event, *box in json.loads(photo.boxes)}
        if statement.event not in boxes:
            raise PestwatchError(f"catch {statement.event} has no box on that photo; reload it")
        statement = statement._replace(former_box=json.dumps(boxes[statement.event]))
    return statement._replace(source=source)


def _source_of(
    database: sqlite3.Connection, what: str, number: int, *kinds: type[Event | Look | Photo]
) -> str:
    for kind in kinds if 0 < number < 2**63 else ():
        for record in select(database, kind, "id = ?", number):
            if not getattr(record, "visit", None):
                return str(record.source)
    raise PestwatchError(f"there is no {what} {number}; reload the list")


def _spellings(database: sqlite3.Connection) -> dict[str, str]:
    """Names that differ only in case are one species, spelt as it first was."""
    names = [name for source in select(database, Source) for name in json.loads(source.classes)]
    given = "SELECT text FROM statements WHERE kind IN ('named', 'insect added') AND NOT undone GROUP BY text"
    names += [name for (name,) in database.execute(f"{given} ORDER BY min(id)")]
    return {name.casefold(): name for name in reversed(names)}
