"""Which folder or address is which source, and which of its files have been counted."""

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from .records import Event, File, Mode, Photo, Place, Receipt, Source
from .renaming import rename_source
from .rows import by_id, put, put_if_changed
from .store import Store


def owner_of(source: Source) -> str:
    """Of its memory and its files."""
    return f"{source.mode}:{source.source}"


def places(store: Store) -> list[Place]:
    return store.records(Place)


def register(store: Store, source: Source, place: Place, former_name: str | None) -> None:
    def work(database: sqlite3.Connection) -> None:
        if former_name:
            rename_source(database, former_name, source.source)
        put_if_changed(database, source, by_id(database, Source, source.id))
        put(database, place)

    store.write(work)


def is_unused(store: Store, source: str) -> bool:
    observed = (
        "SELECT 1 FROM looks WHERE source = ?1 UNION ALL SELECT 1 FROM efforts WHERE source = ?1 LIMIT 1"
    )
    return not store.query(observed, (source,))


def files_of(store: Store, source: Source, at: Path | None = None) -> list[File]:
    """All, or those that lay at one path."""
    condition = "owner = ?1 AND (?2 IS NULL OR substr(stamp, -length(?2)) = ?2)"
    return store.records(File, condition, owner_of(source), at and f" {str(at)!a}")


def twins_of(store: Store, digest: str, mode: Mode) -> list[File]:
    """The files with that content, of all sources that are counted in that way."""
    return [file for file in store.records(File, "digest = ?", digest) if file.owner.startswith(f"{mode}:")]


def note_copies(store: Store, copies: Iterable[File]) -> None:
    """They need not be read again. Where a photo's first file has gone, its copy stands in."""

    def work(database: sqlite3.Connection) -> None:
        for file in listed:
            put(database, file)
            twins = "SELECT id, path FROM receipts WHERE digest = ? AND digest != ''"
            for number, path in database.execute(twins, (file.digest,)).fetchall():
                if not os.path.exists(path):
                    database.execute("UPDATE receipts SET path = ? WHERE id = ?", (bytes(file.path), number))

    if listed := list(copies):
        store.write(work)


def last_photo_time(store: Store, source: str) -> float:
    latest = store.records(Photo, "source = ? ORDER BY id DESC LIMIT 1", source)
    return latest[0].time if latest else float("-inf")


def first_model(store: Store, source: str) -> str | None:
    return next((event.model for event in store.records(Event, "source = ? LIMIT 1", source)), None)


def last_arrival(store: Store, trap: str) -> float | None:
    """When its latest photo came, whenever that was taken."""
    return next(
        (each.received for each in store.records(Receipt, "source = ? ORDER BY id DESC LIMIT 1", trap)), None
    )
