"""The steps from version 1 that SQL alone cannot take."""

import sqlite3
from dataclasses import replace

from .records import Card, File, Place, Receipt, Source, StoredObservation
from .rows import put, select
from .sources import owner_of
from .store import Store

INHERITED = "version 1"
"""The origin of the receipt that stands for an open card, and the detector of its observation."""


def finish_migration(store: Store) -> None:
    """Sources with no name shared one memory and one list of files. Each now gets its own."""

    def work(database: sqlite3.Connection) -> None:
        _inherit_cards(database)
        _share_out_files(database)
        database.execute("DELETE FROM notes WHERE key = 'from version 1'")

    if store.note("from version 1"):
        store.write(work)


def _inherit_cards(database: sqlite3.Connection) -> None:
    from ..counting.trap import inherit  # it loads OpenCV, which a report does without

    remembered = """SELECT card.value, marks.value FROM memory AS card JOIN memory AS marks USING (owner)
        WHERE owner GLOB 'trap:*' AND card.key GLOB 'card*' AND marks.key = 'marks' || substr(card.key, 5)"""
    for blobs in database.execute(remembered).fetchall():
        number, observation = inherit(*blobs)
        for card in select(database, Card, "id = ?", number):
            put(database, Receipt(number, card.source, observation.time, INHERITED, False, observation.time))
            put(database, StoredObservation(number, INHERITED, replace(observation, id=number).to_bytes()))
    database.execute("DELETE FROM memory WHERE owner GLOB 'trap:*'")


def _share_out_files(database: sqlite3.Connection) -> None:
    """A source was named after its file or after a folder above it."""
    known = select(database, Source, "1 ORDER BY id")
    for file in select(database, File, "owner GLOB '*:' AND instr(owner, ':') = length(owner)"):
        mode = file.owner[:-1]
        by_name = {each.source.removesuffix(f" ({mode})"): each for each in known if each.mode == mode}
        place = next((part for part in (file.path, *file.path.parents) if part.name in by_name), None)
        if source := by_name[place.name] if place else next(iter(by_name.values()), None):
            database.execute("DELETE FROM files WHERE (owner, digest, stamp) = (?, ?, ?)", file[:3])
            put(database, file._replace(owner=owner_of(source)))
            if place:
                put(database, Place(ascii(str(place)), source.mode, source.source, False))
