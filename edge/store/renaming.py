"""Gives a source another name, with all of its history."""

import sqlite3

from ..capture.address import redact, source_name
from .records import REPLICATED


def rename_source(database: sqlite3.Connection, old: str, new: str) -> None:
    names = old, new
    database.execute("UPDATE alerts SET message = replace(message, ?1, ?2) WHERE source = ?1", names)
    for table in REPLICATED:
        changed = f"SELECT NULL, '{table}', id, random() FROM {table} WHERE source = ?"
        database.execute(f"INSERT INTO revisions {changed}", (old,))
    for table in (*REPLICATED, "receipts", "photos", "places", "notes"):
        database.execute(f"UPDATE OR REPLACE {table} SET source = ?2 WHERE source = ?1", names)
    for table in ("memory", "files"):  # owned by mode:source
        mode = "substr(owner, 1, instr(owner, ':'))"
        database.execute(
            f"UPDATE OR REPLACE {table} SET owner = {mode} || ?2 WHERE owner = {mode} || ?1", names
        )
    camera = """'"camera": ' || json_quote(?{})"""
    database.execute(
        f"UPDATE notes SET value = replace(value, {camera.format(1)}, {camera.format(2)}) "
        "WHERE key GLOB 'thresholds*'",
        names,
    )


def hide_secrets(database: sqlite3.Connection) -> None:
    """Version 1 kept the parts of an address that it did not take for a password."""
    for (name,) in database.execute(
        "SELECT DISTINCT source FROM sources WHERE instr(source, '://')"
    ).fetchall():
        if (safe := source_name(name)) != name:
            rename_source(database, name, safe)
    database.create_function("redact", 1, redact)
    database.execute("UPDATE looks SET problem = redact(problem) WHERE instr(problem, '://')")
    # A collector's copies of its stations' health, which the next report replaces.
    with_addresses = "key GLOB 'station *' AND instr(value, '://')"
    database.execute(f"UPDATE notes SET value = json_set(value, '$.health', NULL) WHERE {with_addresses}")
