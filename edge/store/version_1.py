"""The steps from version 1 that SQL alone cannot take."""

import sqlite3
from dataclasses import replace
from itertools import chain

from .records import Batch, Card, File, Place, Receipt, Source, StoredObservation
from .rows import put, select, write_batch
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
    by_name: dict[tuple[str, str], Source] = {
        (each.mode, each.source.removesuffix(f" ({each.mode})")): each
        for each in select(database, Source, "1 ORDER BY id")
    }
    places = set()
    for file in select(database, File, "owner GLOB '*:' AND instr(owner, ':') = length(owner)"):
        mode, path = file.owner[:-1], file.path
        place = next((part for part in chain([path], path.parents) if (mode, part.name) in by_name), None)
        of_mode = (each for each in by_name.values() if each.mode == mode)
        if source := by_name[mode, place.name] if place else next(of_mode, None):
            moved = "UPDATE OR REPLACE files SET owner = ? WHERE (owner, digest, stamp) = (?, ?, ?)"
            database.execute(moved, (owner_of(source), *file[:3]))
            if place:
                places.add(Place(ascii(str(place)), source.mode, source.source, False))
    write_batch(database, Batch(list(places)))
