"""Opening the SQLite file, bringing its schema up to date, and naming its failures."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..core.errors import PestwatchError
from ..core.files import atomic_path
from .renaming import hide_secrets

DATABASE_NAME = "pestwatch.db"
MIGRATIONS = [Path(__file__).with_name(f"schema-{number}.sql") for number in (1, 2)]
"""Script n takes a store from version n - 1 to version n. A released script is never edited."""

_BUSY_SECONDS = 60.0
_FREE_BYTES = 50 * 10**6


class DamagedStoreError(PestwatchError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged ({cause}); `pestwatch run` keeps a copy of it and saves what can be read"
        )
        self.cause = str(cause)


class WriteFailedError(PestwatchError):
    """As on a full disk. The same write may succeed later."""


def lacking_bytes(folder: Path) -> int:
    """How far the disk's free space is below what is left to the counts."""
    return _FREE_BYTES - shutil.disk_usage(folder).free


@contextmanager
def named_failures(path: Path) -> Iterator[None]:
    # By their text, since Python 3.10 does not give SQLite's codes.
    try:
        yield
    except sqlite3.OperationalError as error:
        if "disk" in str(error):  # a full disk also shows as an I/O error
            remedy = (
                "free some space on its disk"
                if lacking_bytes(path.parent) > 0
                else "check its disk and quota"
            )
            raise WriteFailedError(f"{path} cannot be written ({error}); {remedy}") from None
        raise PestwatchError(f"{path} cannot be used ({error}); check its folder's permissions") from None
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise DamagedStoreError(path, error) from None


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    """Never creates the file. Transactions are the caller's to begin."""
    address = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def create(path: Path, identity: str, version: int | None = None) -> None:
    """The file appears whole, so an empty one is always a damaged one."""
    with atomic_path(path) as partial, closing(sqlite3.connect(partial, isolation_level=None)) as database:
        database.execute("PRAGMA page_size = 2048")  # a quiet day's writes are mostly whole pages
        _apply_migrations(database, 0, version)
        database.execute("INSERT INTO notes (key, value) VALUES ('identity', json_quote(?))", (identity,))
        database.execute("PRAGMA journal_mode = WAL")


def version_of(database: sqlite3.Connection, path: Path) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version == 0:
        raise DamagedStoreError(path, "it holds no counts")
    if version > len(MIGRATIONS):
        raise PestwatchError(f"{path} is of version {version}, from a newer pestwatch; upgrade this one")
    return version


def is_current(database: sqlite3.Connection, path: Path) -> bool:
    return version_of(database, path) == len(MIGRATIONS)


def migrate(database: sqlite3.Connection, path: Path) -> None:
    _apply_migrations(database, version_of(database, path))


def _apply_migrations(database: sqlite3.Connection, version: int, last: int | None = None) -> None:
    for number, script in enumerate(MIGRATIONS[version:last], version + 1):
        steps = script.read_text("utf-8")
        database.execute("PRAGMA secure_delete = ON")
        database.executescript(f"BEGIN IMMEDIATE; {steps}; PRAGMA user_version = {number}")
        if number == 2:
            hide_secrets(database)
        database.execute("COMMIT")
