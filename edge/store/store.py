"""The store's transactions. Any thread or process may read and correct it; one process counts into it."""

from __future__ import annotations

import itertools
import os
import shutil
import sqlite3
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import PestwatchError
from .database import (
    DATABASE_NAME,
    WriteFailedError,
    connect,
    create,
    is_current,
    lacking_bytes,
    migrate,
    named_failures,
)
from .pictures import Pictures
from .records import REPLICATED, Batch, Record
from .rows import note, select, set_note, write_batch
from .salvage import set_aside_if_damaged

DEFAULT_FOLDER = Path("pestwatch-store")

_RESERVE_BYTES = 2 * 10**6
_IDLE_READERS = 3  # a new connection reads the whole schema, which takes longer than most queries
_LOCK_SECONDS = 2.0  # a dashboard holds the lock for a moment after each statement
_T = TypeVar("_T")
_R = TypeVar("_R", bound=Record)


class StoreInUseError(PestwatchError):
    pass


class Store:
    """A folder of counts. One that cannot be written opens for reading.

    Args:
        folder: It must hold a store already, unless `counting`.
        counting: Create it if need be, repair it if it is damaged, and keep any second counter out.
    """

    def __init__(self, folder: str | os.PathLike[str] = DEFAULT_FOLDER, counting: bool = False) -> None:
        self.folder = Path(folder)
        self.path = self.folder / DATABASE_NAME
        self.pictures = Pictures(self.folder)
        self.damage: str | None = None
        """What was found wrong on opening, and what was done about it."""
        self.read_only = False
        self._reserve = self.folder / "reserve"
        self._writing = threading.RLock()
        self._ids: Iterator[int] | None = None
        self._readers: list[sqlite3.Connection] = []
        self._idle_readers = 0
        with ExitStack() as opened, named_failures(self.path):
            if counting:
                self.folder.mkdir(parents=True, exist_ok=True)
                opened.enter_context(closing(_exclusive_lock(self.folder)))
                self._reserve.unlink(missing_ok=True)  # opening needs a little room too
                self.damage = set_aside_if_damaged(self.path)
                if not self.path.exists():
                    create(self.path, uuid.uuid4().hex)
            elif not self.path.exists():
                raise PestwatchError(f"{self.folder} holds no counts; give the --store of `pestwatch run`")
            else:
                self._prepare_to_read(opened)
            self._writer = opened.enter_context(closing(self._connect()))
            self._writer.execute("PRAGMA synchronous = FULL")  # a commit outlasts a power cut
            self._writer.execute(f"PRAGMA journal_size_limit = {2 * _RESERVE_BYTES}")
            self.identity: str = self.note("identity")
            if counting:
                self._ids = itertools.count(self._highest_id() + 1)
                self.pictures.hide_from_listings()
                self.keep_room()
            self._opened, self._idle_readers = opened.pop_all(), _IDLE_READERS

    def close(self) -> None:
        with self._writing:
            self._idle_readers, readers, self._readers = 0, self._readers, []
            for database in readers:
                database.close()
            self._opened.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view, which holds up no writer."""
        with named_failures(self.path), ExitStack() as opened:
            try:
                database = self._readers.pop()
            except IndexError:
                database = self._connect()
            opened.callback(database.close)
            database.execute("BEGIN")
            yield database
            database.rollback()
            if len(self._readers) < self._idle_readers:
                self._readers.append(database)
                opened.pop_all()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.reading() as database:
            return database.execute(sql, parameters).fetchall()

    def records(self, kind: type[_R], condition: str = "1", *parameters: Any) -> list[_R]:
        with self.reading() as database:
            return select(database, kind, condition, *parameters)

    def write(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        """Runs `work` in a transaction. On a full disk, pictures are given up and it is run again."""
        if self.read_only:
            raise PestwatchError(f"{self.folder} can only be read; copy it, or check its permissions")
        with self._writing:
            while True:
                try:
                    return self._transact(work)
                except WriteFailedError:
                    if not self._free_some_room():
                        raise

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Inside, this process may give out ids. Raises StoreInUseError while another one counts."""
        with self._writing:
            if self._ids:
                yield
                return
            with named_failures(self.path), closing(_exclusive_lock(self.folder, 0)):
                self._ids = itertools.count(self._highest_id() + 1)
                try:
                    yield
                finally:
                    self._ids = None

    def commit(self, batch: Batch) -> None:
        self.keep_pictures(batch)
        self.write(lambda database: write_batch(database, batch))

    def keep_pictures(self, batch: Batch) -> None:
        """Call it before the batch is written, so that a kill leaves no count without its crop."""
        for kind, files in (("crops", batch.crops), ("photos", batch.photos)):
            self.pictures.add(kind, files)
            files.clear()

    def new_id(self) -> int:
        """An id that no record has. Ids rise, so they keep the order of counting whatever the clock does."""
        assert self._ids, "only a store opened for counting gives ids"
        return next(self._ids)

    def memory(self, owner: str) -> dict[str, bytes]:
        return dict(self.query("SELECT key, value FROM memory WHERE owner = ?", (owner,)))

    def note(self, key: str, default: Any = None, source: str = "") -> Any:
        with self.reading() as database:
            return note(database, key, default, source)

    def is_collector(self) -> bool:
        return bool(self.note("collector"))

    def set_note(self, key: str, value: Any, source: str = "") -> None:
        """Keeps a small value that JSON can hold, of one source or of the store. None deletes it."""
        if self.note(key, None, source) != value:
            self.write(lambda database: set_note(database, key, value, source))

    def keep_room(self) -> None:
        """Holds the store to its cap, and sets aside a file that can be given up when the disk fills."""
        self.pictures.make_room()
        if not self.pictures.squeezed and not self._reserve.exists():
            with suppress(OSError):
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # zeros might take no room

    def shrink_files(self, database_bytes: float, log_bytes: float) -> None:
        """If they are larger, as under a small or lowered cap. Otherwise free pages wait to be used again."""
        with self._writing, named_failures(self.path):
            if self.path.stat().st_size > database_bytes:
                self._writer.execute("VACUUM")
                log_bytes = 0  # it now holds a copy of everything
            if self.path.with_name(f"{DATABASE_NAME}-wal").stat().st_size > log_bytes:
                self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _connect(self) -> sqlite3.Connection:
        return connect(self.path, "ro" if self.read_only else "rw")

    def _prepare_to_read(self, opened: ExitStack) -> None:
        """Migrates the store; or a copy, where it cannot be written or an older release is counting."""
        log = self.path.with_name(f"{DATABASE_NAME}-wal")
        self.read_only = not all(os.access(path, os.W_OK) for path in (self.folder, self.path))
        if not self.read_only or log.exists():  # else SQLite would have to make its log
            with closing(self._connect()) as database, suppress(StoreInUseError):
                if is_current(database, self.path):
                    return
                if not self.read_only:
                    with closing(_exclusive_lock(self.folder, 0)):
                        return migrate(database, self.path)
        private = Path(opened.enter_context(tempfile.TemporaryDirectory()))
        for file in filter(Path.exists, (self.path, log)):
            shutil.copyfile(file, private / file.name)
        self.path, self.read_only = private / DATABASE_NAME, True
        with closing(connect(self.path)) as database:
            migrate(database, self.path)

    def _transact(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        with named_failures(self.path):
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                result = work(self._writer)
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")
            return result

    def _free_some_room(self) -> bool:
        """A quota or a failing card gives the same error as a full disk, and must cost no picture."""
        self.pictures.squeezed = lacking_bytes(self.folder) > 0
        freed = self.pictures.squeezed and self.pictures.prune(_RESERVE_BYTES) > 0
        if not freed and self._reserve.exists():
            self._reserve.unlink()
            freed = True
        with suppress(sqlite3.OperationalError):  # after a checkpoint the log is reused, and need not grow
            _, logged, moved = self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            emptied = (
                0 < logged == moved
                and not self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            )
            freed = freed or emptied
        return freed

    def _highest_id(self) -> int:
        highest = " UNION ".join(
            f"SELECT max(id) AS id FROM {table}" for table in (*REPLICATED, "receipts", "photos", "received")
        )
        return int(self.query(f"SELECT coalesce(max(id), 0) FROM ({highest})")[0][0])


def _exclusive_lock(folder: Path, patience_seconds: float = _LOCK_SECONDS) -> sqlite3.Connection:
    """SQLite's lock, which works on every system and ends with the process."""
    lock = sqlite3.connect(folder / "lock", patience_seconds, isolation_level=None, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if "locked" not in str(error):
            raise
        raise StoreInUseError(
            f"another pestwatch is already counting into {folder}; stop it, or give another --store"
        ) from None
    return lock
