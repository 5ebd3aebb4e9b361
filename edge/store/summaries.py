"""Holds observations to their share of a store's cap, by summarising the oldest. No count changes."""

import logging
import sqlite3
from contextlib import suppress
from datetime import tzinfo
from functools import partial

from ..counting import trap
from .archive import StoredArchive, Summarised
from .catches import event_of
from .database import WriteFailedError
from .records import COUNTS, SUMMARY, Event, Look, StoredObservation
from .rows import by_id, put, select, set_note
from .store import Store
from .traps import TrapKeeper

_DATABASE_SHARE = 0.5  # of the cap; the rest is for crops and photos
_LEAST_SHARE = 0.05  # that observations keep, however large the counts grow
_SLACK = 0.1  # for free pages, and as much for the log
_IN_VAIN = "summarised in vain"  # the bytes that a trap then held, so that it is not tried at every photo
_CONCLUSIONS = (
    f"SELECT id, card, time, since, label FROM events WHERE source = ? AND {COUNTS} ORDER BY id",
    "SELECT id, time, hung FROM cards WHERE source = ? AND NOT withdrawn ORDER BY id",
    "SELECT id, time, card, problem FROM looks WHERE source = ? ORDER BY id",
)
_log = logging.getLogger(__name__)


class _CountsChangedError(Exception):
    pass


def summarise_if_full(store: Store, zone: tzinfo) -> None:
    """The store must be open for counting. Any thread may call it."""
    cap = store.pictures.cap_bytes
    with store.counting(), suppress(WriteFailedError):  # a full disk is a fault already
        while _used_bytes(store) > _DATABASE_SHARE * cap and (held := _largest(store)):
            source, photos, size = held
            if not _summarise(store, source, photos, zone):
                store.set_note(_IN_VAIN, size, source)
        slack = _SLACK * cap
        store.shrink_files(max(_used_bytes(store), _DATABASE_SHARE * cap) + slack, slack)


def _used_bytes(store: Store) -> int:
    pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(store.query(f"SELECT (page_count - freelist_count) * page_size FROM {pages}")[0][0])


def _largest(store: Store) -> tuple[str, int, int] | None:
    """The trap that is next, with its photos and their observations' bytes."""
    held = store.query(
        """SELECT source, count(DISTINCT photo), sum(length(observation)) AS size
        FROM observations JOIN receipts ON id = photo WHERE detector != ? GROUP BY source
        HAVING size > 1.5 * (SELECT total(value) FROM notes WHERE key = ? AND notes.source = receipts.source)
        ORDER BY size DESC""",
        (SUMMARY, _IN_VAIN),
    )
    return held[0] if sum(size for *_, size in held) > _LEAST_SHARE * store.pictures.cap_bytes else None


def _summarise(store: Store, source: str, photos: int, zone: tzinfo) -> bool:
    """Its older half; or if a replay of the rest would then move a count, more."""
    for kept in sorted({photos // 2, min(photos // 2, 1), 0}, reverse=True):
        with suppress(_CountsChangedError):
            store.write(partial(_all_but, kept, store, source, zone))
            _log.info("%s: %d old photos are summarised, to keep within max_store_mb", source, photos - kept)
            return True
    return False


def _all_but(kept: int, store: Store, source: str, zone: tzinfo, database: sqlite3.Connection) -> None:
    keeper = TrapKeeper(store, source, zone)
    keeper.update(database)
    before = [database.execute(sql, (source,)).fetchall() for sql in _CONCLUSIONS]
    archive = StoredArchive(database, source)
    counter = trap.TrapCounter(archive, archive.statements(), zone=zone)
    counter.add()
    summaries, photos, until = counter.summarise(kept, partial(event_of, database))
    for table in ("observations", "catch_keys"):
        database.executemany(f"DELETE FROM {table} WHERE photo = ?", zip(photos))
    times = []
    for summary in summaries:
        _keep(database, summary)
        if (look := by_id(database, Look, summary.id)) and look.time != summary.time:
            times.append((look.id, look.time))
    set_note(database, SUMMARY, Summarised(max(until, archive.summarised.until), times), source)
    set_note(database, _IN_VAIN, None, source)
    keeper.start_afresh(database)
    if before != [database.execute(sql, (source,)).fetchall() for sql in _CONCLUSIONS]:
        raise _CountsChangedError


def _keep(database: sqlite3.Connection, summary: trap.Observation) -> None:
    """A withdrawn catch keeps its event, and so its verdict, but gets its dates only if it comes back."""
    assert summary.inherited is not None
    events, standing = summary.inherited["inherited"], f"id = ? AND (NOT withdrawn OR {COUNTS})"
    for row, event in enumerate(events.tolist()):
        if event > 0:
            database.execute("INSERT INTO catch_keys VALUES (?, ?, ?)", (summary.id, row, event))
            events[row] = event if select(database, Event, standing, event) else -1
    put(database, StoredObservation(summary.id, SUMMARY, summary.to_bytes()))
