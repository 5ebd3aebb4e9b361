"""When damage has cost the store its list of counted files, those files are counted afresh."""

import sqlite3

from .records import Card, Effort, Event, Look
from .store import Store, amend, select


def prepare_recount(store: Store, source: str, start: float) -> None:
    """If a recount is due, voids what was salvaged of the source from `start`, its earliest file, on."""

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
        database.execute("DELETE FROM notes WHERE key = ?", (key,))

    if store.note(key := f"recount {source}"):
        store.write(void)
