"""Opening the SQLite file, bringing its schema up to date, and naming its failures."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..core.errors import PestwatchError
from ..core.files import atomic_path

DATABASE_NAME = "pestwatch.db"
MIGRATIONS = [Path(__file__).with_name("schema-1.sql")]
"""Script n takes a store from version n - 1 to version n. A released script is never edited."""

_BUSY_SECONDS = 60.0


class DamagedStoreError(PestwatchError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged ({cause}); `pestwatch run` keeps a copy of it and saves what can be read"
        )
        self.cause = str(cause)


class DiskFullError(PestwatchError):
    pass


@contextmanager
def named_failures(path: Path) -> Iterator[None]:
    # By their text, since Python 3.10 does not give SQLite's codes.
    try:
        yield
    except sqlite3.OperationalError as error:
        if "disk" in str(error):  # a full disk also shows as an I/O error
            raise DiskFullError(f"{path} cannot be written ({error}); free some space on its disk") from None
        raise PestwatchError(f"{path} cannot be used ({error}); check its folder's permissions") from None
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise DamagedStoreError(path, error) from None


def connect(path: Path) -> sqlite3.Connection:
    """Never creates the file. Transactions are the caller's to begin."""
    address = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def create(path: Path, identity: str) -> None:
    """The file appears whole, so an empty one is always a damaged one."""
    with atomic_path(path) as partial, closing(sqlite3.connect(partial, isolation_level=None)) as database:
        database.execute("PRAGMA page_size = 2048")  # a quiet day's writes are mostly whole pages
        _apply_migrations(database, 0)
        database.execute("INSERT INTO notes VALUES ('identity', json_quote(?))", (identity,))
        database.execute("PRAGMA journal_mode = WAL")


def migrate(database: sqlite3.Connection, path: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version == 0:
        raise DamagedStoreError(path, "it holds no counts")
    if version > len(MIGRATIONS):
        raise PestwatchError(f"{path} is of version {version}, from a newer pestwatch; upgrade this one")
    _apply_migrations(database, version)


def _apply_migrations(database: sqlite3.Connection, version: int) -> None:
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        steps = script.read_text("utf-8")
        database.executescript(f"BEGIN IMMEDIATE; {steps}; PRAGMA user_version = {number}; COMMIT")
