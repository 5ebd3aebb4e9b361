"""Keeps each catch's and visit's learnt name equal to what the store's lesson teaches."""

import logging
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from ..core.backoff import Backoff
from ..core.errors import first_line
from ..core.faults import Faults
from ..naming.names import Names
from ..naming.species import ANY_INSECT, NOT_AN_INSECT
from ..naming.standing import SpeciesScore
from . import features as sql
from .embedding import features_of
from .lessons import Lesson
from .store import Store

_NOTE = "naming"
_POLL_SECONDS = 1.0
_AT_ONCE = 1000  # insects; a stop waits while they are embedded, and a counter while their names are written
_log = logging.getLogger(__name__)


class Learner:
    """Any number may serve one store, in any processes. Afterwards, `reports.refresh` redraws the alerts."""

    def __init__(self, store: Store, stopping: threading.Event | None = None) -> None:
        self._store, self._stopping = store, stopping or threading.Event()
        self._revision = -1
        """Up to which the store has been named."""

    def catch_up(self) -> None:
        """Nothing is embedded until there is a name to give."""
        store = self._store
        with store.reading() as database:
            revision = sql.last_revision(database)
        if revision == self._revision or store.read_only or store.is_collector():
            return
        reached, self._revision = self._revision, revision
        try:
            self._follow(Lesson.of(store), reached)
        except BaseException:
            self._revision = reached
            raise

    def _follow(self, lesson: Lesson, reached: int) -> None:
        store, noted = self._store, self._store.note(_NOTE, {})
        if not (lesson.words or lesson.names_file or noted):
            return
        is_same = noted.get("lesson") == lesson.digest and noted["revision"] <= self._revision
        with store.reading() as database:
            events = sql.insects_revised(database, max(noted["revision"], reached) if is_same else 0)
        if is_same and not events:
            return
        names = lesson.names(store)
        outcome: dict[str, object] = {"standings": names.standings if names else []}
        if not is_same:  # with no lesson, so that a pass which is cut short is made again
            store.set_note(_NOTE, outcome)
        for start in range(0, len(events), _AT_ONCE):
            if self._stopping.is_set():
                return
            if changes := _changes(store, events[start : start + _AT_ONCE], lesson, names):
                self._revision = store.write(partial(self._write, changes))
        store.set_note(_NOTE, outcome | {"lesson": lesson.digest, "revision": self._revision})

    def _write(self, changes: dict[str | None, list[int]], database: sqlite3.Connection) -> int:
        """Returns the revision reached: its own changes need no second look."""
        is_alone = sql.last_revision(database) == self._revision
        sql.write_learnt(database, changes)
        return sql.last_revision(database) if is_alone else self._revision


class NamingAtOnce:
    """Names insects in the transaction that counts them, so that no alert or report sees them unnamed."""

    def __init__(self, store: Store, database: sqlite3.Connection) -> None:
        self._store, self._database, self._revision = store, database, sql.last_revision(database)

    def name_revised(self, and_these: Sequence[int] = ()) -> None:
        """Those that have been written since this was made."""
        store, database = self._store, self._database
        if not (events := list({*sql.insects_revised(database, self._revision), *and_these})):
            return
        try:
            lesson = Lesson.of(store)
            if (names := lesson.names(store, database)) and names.in_use:
                sql.write_learnt(database, _changes(store, events, lesson, names, database))
        except sqlite3.Error:
            raise
        except Exception as error:  # counting goes on, and a Learner shows the fault
            _log.debug("naming failed", exc_info=error)


def _changes(
    store: Store,
    events: list[int],
    lesson: Lesson,
    names: Names | None,
    writing: sqlite3.Connection | None = None,
) -> dict[str | None, list[int]]:
    """The events that are to be renamed, by their new name."""
    with nullcontext(writing) if writing else store.reading() as database:
        before = sql.learnt_labels(database, events)
    in_use = names.in_use if names else []
    # One whose crop is gone keeps its name, for as long as that is taught.
    after = {event: name if name in in_use else None for event, name in before.items()}
    if names and in_use:
        known, features = features_of(store, events, writing=writing)
        after.update(zip(known, names(features), strict=True))
    for word in lesson.words:
        if word.verdict == "confirmed" and word.event in after:
            is_contradicted = word.label != ANY_INSECT or after[word.event] == NOT_AN_INSECT
            after[word.event] = None if is_contradicted else after[word.event]
    changes = defaultdict(list)
    for event, name in after.items():
        if name != before.get(event):
            changes[name].append(event)
    return changes


def standings(store: Store) -> list[SpeciesScore]:
    """As of the last teaching."""
    return [SpeciesScore._make(row) for row in store.note(_NOTE, {}).get("standings", [])]


@contextmanager
def learning(store: Store, faults: Faults, then: Callable[[Store], None]) -> Iterator[None]:
    """Inside, a thread follows the store's verdicts and new insects, and calls `then` after each look."""
    stopping = threading.Event()

    def follow() -> None:
        learner, backoff, pause = Learner(store, stopping), Backoff(_POLL_SECONDS), _POLL_SECONDS
        while not stopping.wait(pause):
            try:
                learner.catch_up()
                then(store)
            except Exception as error:  # counting goes on without names
                _log.debug("naming failed", exc_info=error)
                faults.set("naming", f"naming: {first_line(error)}")
                pause = backoff.next_pause()
            else:
                faults.clear("naming")
                backoff.reset()
                pause = _POLL_SECONDS

    thread = threading.Thread(target=follow, name="naming", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
