"""A damaged database is kept as it was found, and what can be read of it goes into a new one."""

import itertools
import shutil
import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path

from .database import DamagedStoreError, connect, create, migrate, named_failures, version_of
from .pictures import PICTURE_FOLDERS

_REVISION_LEAP = 10**9  # past any revision or id that a collector has seen and that is now lost


def set_aside_if_damaged(path: Path) -> str | None:
    """Returns what was wrong and what was done, or None if all is well."""
    if not path.exists() or not (cause := _damage(path)):
        return None
    kept = next(found for n in itertools.count(1) if not (found := path.parent / f"damaged-{n}").exists())
    kept.mkdir()
    for file in path.parent.glob(f"{path.name}*"):
        shutil.copy2(file, kept)
    rebuilt = path.with_name("rebuilt.db")
    _remove(rebuilt)
    with closing(connect(path)) as old:
        old.text_factory = lambda text: text.decode(errors="replace")
        version = None
        with suppress(sqlite3.DatabaseError, DamagedStoreError):
            old.execute("PRAGMA writable_schema = ON")  # lets SQLite read a file that is cut short
            version = version_of(old, path)
        create(rebuilt, uuid.uuid4().hex, version)
        with closing(connect(rebuilt)) as new:
            broken = _copy_tables(old, new)
            migrate(new, rebuilt)
            _make_consistent(new, broken)
            (saved,) = new.execute("SELECT count(*) FROM events").fetchone()
    if not saved:  # their numbers will be given out again
        for kind in PICTURE_FOLDERS:
            with suppress(FileNotFoundError):
                (path.parent / kind).rename(kept / kind)
    for log in path.parent.glob(f"{path.name}-*"):
        log.unlink()
    rebuilt.replace(path)
    outcome = f"{saved} events were saved, and others may be lost" if broken else "every count was saved"
    return f"{path} was damaged ({cause}); it is kept in {kept}; {outcome}"


def _damage(path: Path) -> str | None:
    try:
        with named_failures(path), closing(connect(path)) as database:
            (finding,) = database.execute("PRAGMA quick_check(1)").fetchone()
            if finding == "ok":
                migrate(database, path)
    except DamagedStoreError as error:
        return error.cause
    return None if finding == "ok" else str(finding).splitlines()[-1]


def _remove(path: Path) -> None:
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()


def _copy_tables(old: sqlite3.Connection, new: sqlite3.Connection) -> set[str]:
    """Returns the tables that could not be read to their end."""
    new.execute("BEGIN")
    broken = set()
    for (table,) in new.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        # From both ends, to reach what lies on either side of a bad page.
        for order in ("", "ORDER BY rowid DESC"):
            try:
                for row in old.execute(f"SELECT * FROM {table} NOT INDEXED {order}"):
                    new.execute(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
                break
            except sqlite3.DatabaseError:
                broken.add(table)
    new.execute("COMMIT")
    return broken


def _make_consistent(database: sqlite3.Connection, broken: set[str]) -> None:
    if broken & {"files", "memory", "cards", "events", "receipts", "observations", "catch_keys"}:
        database.execute("DELETE FROM memory")
        database.execute("DELETE FROM files")
        # See voiding.py.
        sources = " UNION ".join(f"SELECT source FROM {table}" for table in ("events", "looks", "efforts"))
        database.execute(f"INSERT OR REPLACE INTO notes SELECT 'loss', source, 'true' FROM ({sources})")
    if broken:
        (last,) = database.execute("SELECT coalesce(max(revision), 0) FROM revisions").fetchone()
        leap = (last // _REVISION_LEAP + 1) * _REVISION_LEAP
        database.execute("INSERT INTO revisions VALUES (?, 'events', 0, random())", (leap,))
        database.execute("INSERT OR REPLACE INTO received VALUES (?1, '', '', ?1, 0, 0)", (leap,))
