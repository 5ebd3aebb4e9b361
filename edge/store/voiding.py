"""When damage has cost the store its list of counted files, those files are counted afresh."""

import sqlite3

from .records import Card, Effort, Event, Look
from .rows import amend, select, set_note
from .store import Store


def void_salvaged(store: Store, source: str, start: float) -> None:
    """If that is due, voids what was salvaged of the source from `start`, its earliest file, on."""

    def void(database: sqlite3.Connection) -> None:
        later = "source = ? AND time >= ?", source, start
        for event in select(database, Event, *later):
            amend(database, Event, event.id, withdrawn=True, same_as=event.id)
        for card in select(database, Card, *later):
            amend(database, Card, card.id, withdrawn=True)
        for look in select(database, Look, *later):
            amend(database, Look, look.id, card=None, problem="counted again", counts=None)
        for effort in select(database, Effort, *later):
            amend(database, Effort, effort.id, seconds=0)
        database.execute(f"DELETE FROM receipts WHERE {later[0]}", later[1:])
        database.execute("DELETE FROM catch_keys WHERE photo NOT IN (SELECT id FROM receipts)")
        set_note(database, "loss", None, source)

    if store.note("loss", None, source):
        store.write(void)
