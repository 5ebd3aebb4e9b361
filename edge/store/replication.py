"""A station's records as a stream of revisions, for a collector to copy.

Each revision has a random mark, as a commit has a hash. A store that is restored from a backup, or cloned,
gives out the same numbers again, but never the same marks: that is how its histories are told apart.
"""

from typing import Any, NamedTuple

from .records import REPLICATED
from .rows import select
from .store import Store


class Position(NamedTuple):
    """A point in one history of a store."""

    revision: int = 0
    mark: int = 0
    """0 in a revision that version 1 made."""


class Revision(NamedTuple):
    number: int
    table: str
    fields: dict[str, Any]
    """The record as it is now, which may be later than this revision."""
    mark: int = 0


class Stretch(NamedTuple):
    """Successive revisions. A record that changed several times among them comes once, at the first."""

    after: Position
    upto: Position
    revisions: list[Revision]


def position_at(store: Store, revision: int) -> Position:
    """Of that revision, or the last before it."""
    rows = store.query(
        "SELECT revision, mark FROM revisions WHERE revision <= ? ORDER BY 1 DESC LIMIT 1", (revision,)
    )
    return Position(*rows[0]) if rows else Position()


def stretch_after(store: Store, after: Position, limit: int) -> Stretch | None:
    """None if nothing has changed."""
    with store.reading() as database:
        rows = database.execute(
            'SELECT revision, mark, "table", record FROM revisions WHERE revision > ? ORDER BY 1 LIMIT ?',
            (after.revision, limit),
        ).fetchall()
        first = {(table, record): (number, mark) for number, mark, table, record in reversed(rows)}
        revisions = [
            Revision(number, table, found._asdict(), mark)
            for (table, record), (number, mark) in first.items()
            if table in REPLICATED
            for found in select(database, REPLICATED[table], "id = ?", record)
        ]
    return Stretch(after, Position(*rows[-1][:2]), sorted(revisions)) if rows else None
