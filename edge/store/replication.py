"""Everything that reports read, as a stream of changes that another store can apply in any order."""

import sqlite3
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter

from .records import FED, Record
from .store import Store, put, select

_REFERENCES = {"card": "cards", "visit": "events"}


class Change(NamedTuple):
    revision: int
    record: Record
    """As it is now, which may be later than `revision`."""

    def to_json(self) -> list[Any]:
        table = next(name for name, kind in FED.items() if isinstance(self.record, kind))
        return [self.revision, table, self.record._asdict()]

    @classmethod
    def from_json(cls, value: Any) -> "Change":
        """Raises ValueError for anything but what `to_json` gives."""
        revision, table, fields = _adapter(tuple[int, str, dict[str, Any]]).validate_python(value)
        if table not in FED:
            raise ValueError(f"there is no table {table!r}")
        record = _adapter(FED[table]).validate_python(fields)
        if any(isinstance(number, int) and abs(number) >= 2**63 for number in (revision, *record)):
            raise ValueError("a number is too large")
        return cls(revision, record)


def last_revision(store: Store) -> int:
    return int(store.query("SELECT coalesce(max(revision), 0) FROM feed")[0][0])


def changes_after(store: Store, revision: int, limit: int = 500) -> list[Change]:
    """In order of revision. A record that changed several times among them comes once."""
    changes: list[Change] = []
    with store.reading() as database:
        while not changes:
            rows = database.execute(
                "SELECT * FROM feed WHERE revision > ? ORDER BY revision LIMIT ?", (revision, limit)
            ).fetchall()
            if not rows:
                break
            latest = {(table, number): at for at, table, number in rows}
            for (table, number), at in latest.items():
                changes += [Change(at, record) for record in select(database, FED[table], "id = ?", number)]
            revision = rows[-1][0]
    return sorted(changes, key=lambda change: change.revision)


def apply_changes(store: Store, origin: str, station: str, changes: Iterable[Change]) -> int:
    """Takes in the changes of the store whose identity is `origin`, naming its sources `station/source`.

    Returns how many were news: a repeated or overtaken change does nothing.
    """
    listed = list(changes)

    def local(database: sqlite3.Connection, table: str, number: int) -> tuple[int, int]:
        key = origin, table, number
        known = 'SELECT id, revision FROM received WHERE origin = ? AND "table" = ? AND record = ?'
        if found := database.execute(known, key).fetchone():
            return found[0], found[1]
        here = store.new_id()
        database.execute("INSERT INTO received VALUES (?, ?, ?, ?, 0)", (here, *key))
        return here, 0

    def work(database: sqlite3.Connection) -> int:
        applied = 0
        for change in listed:
            revision, table, fields = change.to_json()
            slot, known_revision = local(database, table, fields["id"])
            if revision <= known_revision:
                continue
            database.execute("UPDATE received SET revision = ? WHERE id = ?", (revision, slot))
            fields["id"] = local(database, "events", fields["id"])[0] if table == "corrections" else slot
            for name, target in _REFERENCES.items():
                if fields.get(name) is not None:
                    fields[name] = local(database, target, fields[name])[0]
            if "source" in fields:
                fields["source"] = f"{station}/{fields['source']}"
            put(database, FED[table](**fields))
            applied += 1
        return applied

    return store.write(work)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
