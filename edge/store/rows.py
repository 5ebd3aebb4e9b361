"""Reading and writing records inside a transaction. Each write to a replicated table makes a revision."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any, TypeVar

from .records import REPLICATED, Batch, Event, Record, table_of

_INHERIT = """UPDATE events SET (learnt_label, user_label, verdict)
    = (SELECT learnt_label, user_label, verdict FROM events WHERE id = ?2)
    WHERE id = ?1 AND EXISTS (SELECT 1 FROM events WHERE id = ?2)"""
_R = TypeVar("_R", bound=Record)


def select(database: sqlite3.Connection, kind: type[_R], condition: str = "1", *parameters: Any) -> list[_R]:
    rows = database.execute(f"SELECT * FROM {table_of(kind)} WHERE {condition}", parameters)
    return [kind._make(row) for row in rows]  # type: ignore[misc]


def by_id(database: sqlite3.Connection, kind: type[_R], number: int) -> _R | None:
    return next(iter(select(database, kind, "id = ?", number)), None)


def put(database: sqlite3.Connection, record: Record) -> None:
    table = table_of(type(record))
    database.execute(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(record))})", record)
    _add_revision(database, table, record[0])


def put_if_changed(database: sqlite3.Connection, record: _R, stored: _R | None) -> bool:
    """So that a replay sends a collector, and writes to flash, only what it changed."""
    if record != stored:
        put(database, record)
    return record != stored


def write_batch(database: sqlite3.Connection, batch: Batch) -> None:
    for record in batch.records:
        put(database, record)
        if isinstance(record, Event) and record.visit:
            database.execute(_INHERIT, (record.id, record.visit))
    for kind, number, fields in batch.amendments:
        amend(database, kind, number, **fields)
    remember(database, batch.memory)


def amend(database: sqlite3.Connection, kind: type[Record], number: int, **fields: Any) -> None:
    table, settings = table_of(kind), ", ".join(f"{name} = ?" for name in fields)
    database.execute(f"UPDATE {table} SET {settings} WHERE id = ?", (*fields.values(), number))
    _add_revision(database, table, number)


def remember(database: sqlite3.Connection, memory: Mapping[tuple[str, str], bytes | None]) -> None:
    for key, value in memory.items():
        if value is None:
            database.execute("DELETE FROM memory WHERE owner = ? AND key = ?", key)
        else:
            upsert = (
                "INSERT INTO memory VALUES (?1, ?2, ?3) ON CONFLICT (owner, key) DO UPDATE SET value = ?3"
            )
            database.execute(upsert, (*key, value))


def note(database: sqlite3.Connection, key: str, default: Any = None, source: str = "") -> Any:
    row = database.execute("SELECT value FROM notes WHERE key = ? AND source = ?", (key, source)).fetchone()
    return json.loads(row[0]) if row else default


def set_note(database: sqlite3.Connection, key: str, value: Any, source: str = "") -> None:
    if value is None:
        database.execute("DELETE FROM notes WHERE key = ? AND source = ?", (key, source))
    else:
        database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", (key, source, json.dumps(value)))


def _add_revision(database: sqlite3.Connection, table: str, number: object) -> None:
    if table in REPLICATED:
        database.execute("INSERT INTO revisions VALUES (NULL, ?, ?, random())", (table, number))
