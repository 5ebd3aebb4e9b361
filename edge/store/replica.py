"""A collector's copies of its stations' records.

`received` gives each record of each history its id here. Two histories of one store hold the same record
where its first revision has the same mark in both; only one of them then counts it.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .records import REPLICATED
from .replication import Revision
from .rows import put
from .statements import judge
from .store import Store

_REFERENCES = {
    "card": "cards",
    "visit": "events",
    "same_as": "events",
    "event": "events",
    "step": "statements",
}
_LEFT_AT_THE_STATION = ("photo", "other_photo")
_COUNTED_NOWHERE = ("sources", "cards")  # so every history may have its own copy

OWN, TAKEN_OVER, INHERITED = range(3)
"""`received.shared`: the record is new; it is from a history that this one replaced; a twin counts it."""


@dataclass(frozen=True)
class Replica:
    """Where one history's records go."""

    key: str
    name: str
    """Its sources are called `name/source`."""
    replaces: Sequence[str] = ()
    """The keys of the histories that the station gave up when it was restored."""
    twins: Sequence[str] = ()
    """Those of other stations that began as copies of the same store."""


def apply_revisions(
    store: Store, replica: Replica, revisions: Iterable[Revision], version_1: bool = False
) -> None:
    """They must come in order and with none missing, but may come again."""
    listed = list(revisions)

    def work(database: sqlite3.Connection) -> None:
        copier = _Copier(store, database, replica)
        for revision in listed:
            copier.apply(revision, version_1)

    store.write(work)


def give_back(store: Store, taker: str, owner: str) -> None:
    """Undoes a history's taking over of another's records."""

    def work(database: sqlite3.Connection) -> None:
        # The owner is about to send all again, but the taker may never: it keeps what its own records need.
        kept = 'UPDATE received SET shared = ? WHERE origin = ? AND shared = ? AND "table" IN (?, ?)'
        database.execute(kept, (INHERITED, taker, TAKEN_OVER, *_COUNTED_NOWHERE))
        sql = "UPDATE OR IGNORE received SET origin = ?, shared = ? WHERE origin = ? AND shared = ?"
        database.execute(sql, (owner, OWN, taker, TAKEN_OVER))
        # Its verdicts must no longer reach them. It sends them again.
        said = """SELECT id FROM received WHERE origin = ? AND "table" = 'statements'"""
        database.execute(f"UPDATE statements SET event = NULL WHERE id IN ({said})", (taker,))

    store.write(work)


def rename_station(store: Store, key: str, old: str, new: str) -> None:
    def work(database: sqlite3.Connection) -> None:
        for table in REPLICATED:
            database.execute(
                f"""UPDATE {table} SET source = ?3 || substr(source, length(?2) + 1)
                    WHERE id IN (SELECT id FROM received WHERE origin = ?1 AND "table" = '{table}')
                    AND substr(source, 1, length(?2)) = ?2""",
                (key, f"{old}/", f"{new}/"),
            )

    store.write(work)


def drop_unattributed(store: Store) -> None:
    """After damage, all is asked for again. A record whose history was lost would then be there twice."""

    def work(database: sqlite3.Connection) -> None:
        for table in REPLICATED.keys() - {"statements"}:  # some of those exist only here
            database.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM received)")

    store.write(work)


def notes_under(store: Store, prefix: str) -> dict[str, Any]:
    """By the rest of their keys."""
    rows = store.query("SELECT key, value FROM notes WHERE key GLOB ?", (f"{prefix}*",))
    return {key.removeprefix(prefix): json.loads(value) for key, value in rows}


class _Copier:
    def __init__(self, store: Store, database: sqlite3.Connection, replica: Replica) -> None:
        self._store, self._database, self._replica = store, database, replica

    def apply(self, revision: Revision, version_1: bool) -> None:
        table, fields = revision.table, dict(revision.fields)
        fields["id"], shared = self._place(revision)
        if shared == INHERITED and table not in _COUNTED_NOWHERE:
            return
        if shared == INHERITED and table == "cards":
            fields["hung"] = None  # the twin has that time, and its catches
        for name in fields.keys() & _REFERENCES.keys():
            if fields[name] is not None:
                fields[name] = self._id_here(_REFERENCES[name], fields[name])
        fields |= dict.fromkeys(fields.keys() & _LEFT_AT_THE_STATION)
        fields["source"] = f"{self._replica.name}/{fields['source']}"
        if version_1 and table == "events" and fields["kind"] == "catch" and not fields["undated"]:
            before = (
                "SELECT max(time) FROM looks WHERE card = ? AND time < ? AND problem = '' AND NOT doubtful"
            )
            fields["since"] = self._row(before, fields["card"], fields["time"])[0] or fields["time"]
        put(self._database, REPLICATED[table](**fields))
        # Version 1 keeps a verdict apart from its event, and one may have been given here.
        event = fields.get("visit") or fields["id"] if table == "events" else fields.get("event")
        if event and self._row("SELECT 1 FROM statements WHERE event = ?", event):
            judge(self._database, event)

    def _place(self, revision: Revision) -> tuple[int, int]:
        """The record's id here, and whose it is. That is settled by its first revision."""
        table, record = revision.table, revision.fields["id"]
        known = self._received(self._replica.key, table, record)
        if known and known[1] is not None:
            return known[0], known[2]
        shared = OWN
        for other in (*self._replica.replaces, *self._replica.twins):
            theirs = self._received(other, table, record)
            if theirs and self._is_same(revision, *theirs[:2]):
                shared = INHERITED if other in self._replica.twins or theirs[2] == INHERITED else TAKEN_OVER
                if shared == TAKEN_OVER:
                    known = self._take_over(table, theirs, known)
                    break
        here = known[0] if known else self._new_id(table)
        self._note(here, table, record, revision.mark, shared)
        return here, shared

    def _take_over(
        self, table: str, theirs: tuple[int, ...], referred_to: tuple[int, ...] | None
    ) -> tuple[int, ...]:
        """The record keeps its id, unless records of this history already refer to it by another."""
        if referred_to is None:
            return theirs
        self._database.execute(f"DELETE FROM {table} WHERE id = ?", theirs[:1])
        self._database.execute("DELETE FROM received WHERE id = ?", theirs[:1])
        for name, target in _REFERENCES.items():
            for holder, kind in REPLICATED.items():
                if target == table and name in kind._fields:
                    sql = f"UPDATE {holder} SET {name} = ? WHERE {name} = ?"
                    self._database.execute(sql, (referred_to[0], theirs[0]))
        return referred_to

    def _is_same(self, revision: Revision, here: int, mark: int | None) -> bool:
        if mark != revision.mark:
            return False
        if mark or "time" not in revision.fields:
            return True
        # Version 1 made no marks.
        sql = f"SELECT 1 FROM {revision.table} WHERE id = ? AND time = ?"
        return bool(self._row(sql, here, revision.fields["time"]))

    def _id_here(self, table: str, record: int) -> int:
        """Of a record that another refers to, and that may be yet to come."""
        if known := self._received(self._replica.key, table, record):
            return int(known[0])
        self._note(here := self._new_id(table), table, record, None, OWN)
        return here

    def _new_id(self, table: str) -> int:
        """A statement that is made here numbers itself."""
        here = self._store.new_id()
        while table == "statements" and self._row("SELECT 1 FROM statements WHERE id = ?", here):
            here = self._store.new_id()
        return here

    def _received(self, key: str, table: str, record: int) -> Any:
        sql = 'SELECT id, mark, shared FROM received WHERE origin = ? AND "table" = ? AND record = ?'
        return self._row(sql, key, table, record)

    def _note(self, here: int, table: str, record: int, mark: int | None, shared: int) -> None:
        sql = "INSERT OR REPLACE INTO received VALUES (?, ?, ?, ?, ?, ?)"
        self._database.execute(sql, (here, self._replica.key, table, record, mark, shared))

    def _row(self, sql: str, *parameters: object) -> Any:
        return self._database.execute(sql, parameters).fetchone()
