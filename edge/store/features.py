"""The SQL of naming: crops' features, the verdicts that teach, and the names that were learnt."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .review import ADDED
from .statements import mark_stale

_INSECTS = "events.kind IN ('catch', 'visit') AND same_as IS NULL"
_UNJUDGED = "verdict IS NULL AND user_label IS NULL"
_AMONG = "IN (SELECT value FROM json_each(?))"


class Word(NamedTuple):
    """What a user has said of an insect."""

    event: int
    photo: int
    """Its card, or for a visit its hour, within which the light stays the same."""
    verdict: str | None
    user_label: str | None
    label: str


def words(database: sqlite3.Connection) -> list[Word]:
    """Newest first."""
    rows = database.execute(
        f"""WITH said (event, statement, added) AS (
            SELECT coalesce(same_as, events.id), statements.id, 0
            FROM statements JOIN events ON events.id = event WHERE NOT undone
            UNION ALL
            SELECT event, statement, 1 FROM ({ADDED})
        )
        SELECT id, coalesce(card, -CAST(time / 3600 AS INTEGER)),
            coalesce(verdict, CASE WHEN max(added) THEN 'confirmed' END) AS word, user_label, label
        FROM said JOIN events ON id = event WHERE {_INSECTS}
        GROUP BY id HAVING coalesce(word, user_label) IS NOT NULL ORDER BY max(statement) DESC"""
    )
    return [Word._make(row) for row in rows]


def last_revision(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT coalesce(max(revision), 0) FROM revisions").fetchone()[0])


def insects_revised(database: sqlite3.Connection, after: int) -> list[int]:
    """Newest first. After revision 0, all of them."""
    revised = """AND id IN (SELECT record FROM revisions WHERE revision > ? AND "table" = 'events')"""
    sql = f"SELECT id FROM events NOT INDEXED WHERE {_INSECTS} {revised if after else ''} ORDER BY id DESC"
    return [event for (event,) in database.execute(sql, (after,) if after else ())]


def unjudged(database: sqlite3.Connection, source: str | None, card: int | None, limit: int) -> list[int]:
    """Newest first."""
    sql = f"""SELECT id FROM events WHERE {_INSECTS} AND {_UNJUDGED} AND NOT withdrawn
        AND (?1 IS NULL OR source = ?1) AND (?2 IS NULL OR card = ?2) ORDER BY id DESC LIMIT ?3"""
    return [event for (event,) in database.execute(sql, (source, card, limit))]


def vectors(database: sqlite3.Connection, events: Sequence[int]) -> dict[int, bytes]:
    return dict(database.execute(f"SELECT * FROM features WHERE event {_AMONG}", (json.dumps(events),)))


def boxes(database: sqlite3.Connection, events: Sequence[int]) -> dict[int, list[float]]:
    rows = database.execute(f"SELECT id, x0, y0, x1, y1 FROM events WHERE id {_AMONG}", (json.dumps(events),))
    return {event: box for event, *box in rows}


def keep_vectors(database: sqlite3.Connection, new: dict[int, bytes], oldest_crop: int) -> None:
    """Those of pruned crops go too, unless they teach, so that the store keeps to its cap."""
    database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", new.items())
    is_judged = f"EXISTS (SELECT 1 FROM events WHERE id = event AND NOT ({_UNJUDGED}))"
    database.execute(f"DELETE FROM features WHERE event < ? AND NOT {is_judged}", (oldest_crop,))


def forget_unjudged(database: sqlite3.Connection, events: Sequence[int]) -> list[int]:
    """Deletes the vectors of those with no verdict or name, and returns them."""
    those, listed = f"SELECT id FROM events WHERE id {_AMONG} AND {_UNJUDGED}", (json.dumps(events),)
    database.execute(f"DELETE FROM features WHERE event IN ({those})", listed)
    return [event for (event,) in database.execute(those, listed)]


def learnt_labels(database: sqlite3.Connection, events: Sequence[int]) -> dict[int, str | None]:
    sql = f"SELECT id, learnt_label FROM events WHERE id {_AMONG}"
    return dict(database.execute(sql, (json.dumps(events),)))


def write_learnt(database: sqlite3.Connection, by_name: Mapping[str | None, Sequence[int]]) -> None:
    """A visit's entries and crossings take its name."""
    these = "id IN (SELECT value FROM json_each(?1)) OR visit IN (SELECT value FROM json_each(?1))"
    for name, events in by_name.items():
        database.execute(f"UPDATE events SET learnt_label = ?2 WHERE {these}", (json.dumps(events), name))
    listed = json.dumps([event for events in by_name.values() for event in events])
    database.execute(
        f"INSERT INTO revisions SELECT NULL, 'events', id, random() FROM events WHERE {these}", (listed,)
    )
    earliest = f"SELECT source, min(coalesce(since, time)) FROM events WHERE id {_AMONG} GROUP BY source"
    for source, time in database.execute(earliest, (listed,)).fetchall():
        mark_stale(database, source, time)


def names_file(database: sqlite3.Connection) -> bytes | None:
    return next((bytes(content) for (content,) in database.execute("SELECT content FROM names_files")), None)


def set_names_file(database: sqlite3.Connection, contents: Iterable[bytes]) -> None:
    database.execute("DELETE FROM names_files")
    database.executemany("INSERT INTO names_files VALUES (?)", zip(contents))
