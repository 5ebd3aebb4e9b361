"""What a store teaches: its users' verdicts, and the names file that it was given."""

import hashlib
from sqlite3 import Connection
from typing import NamedTuple

from ..naming.examples import LONGEST_NAME, Examples, fair_share
from ..naming.names import Names
from ..naming.names_file import from_bytes, to_bytes
from ..naming.species import ANY_INSECT, NOT_AN_INSECT
from . import features as sql
from .embedding import features_of
from .store import Store

_last_taught: dict[str, Names] = {}


class Lesson(NamedTuple):
    words: list[sql.Word]
    names_file: bytes | None

    @classmethod
    def of(cls, store: Store) -> "Lesson":
        with store.reading() as database:
            return cls(sql.words(database), sql.names_file(database))

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(self.words).encode() + (self.names_file or b"")).hexdigest()

    def examples(self, store: Store, writing: Connection | None = None) -> Examples:
        return Examples.join([self._judged(store, writing), *self._given(store)]).within_limits()

    def names(self, store: Store, writing: Connection | None = None) -> Names | None:
        """None if there is nothing to learn from."""
        key = store.identity + self.digest
        if not (names := _last_taught.get(key)) and len(examples := self.examples(store, writing)):
            given = {name.casefold() for part in self._given(store) for name in part.names}
            names = Names(examples, {name for name in examples.names if name.casefold() in given})
            _last_taught.clear()
            _last_taught[key] = names
        return names

    def _given(self, store: Store) -> list[Examples]:
        return [from_bytes(self.names_file, f"the names file in {store.folder}")] if self.names_file else []

    def _judged(self, store: Store, writing: Connection | None) -> Examples:
        has_species = self.names_file or any(
            _name(word) not in (ANY_INSECT, NOT_AN_INSECT) for word in self.words
        )
        # To confirm an "insect" does not say that it is none of the species.
        words = [
            word for word in self.words if word.user_label or not has_species or _name(word) != ANY_INSECT
        ]
        by_event = {words[row].event: words[row] for row in fair_share([_name(word) for word in words])}
        events, features = features_of(store, list(by_event), writing=writing)
        kept = [by_event[event] for event in events]
        return Examples.of(features, [_name(word) for word in kept], [word.photo for word in kept])


def give_names(store: Store, examples: Examples | None) -> None:
    """From then on they teach together with the verdicts. None takes them away."""
    content = to_bytes(examples) if examples else None
    with store.reading() as database:
        is_new = content != sql.names_file(database)
    if is_new:
        store.write(lambda database: sql.set_names_file(database, [content] if content else []))


def _name(word: sql.Word) -> str:
    return NOT_AN_INSECT if word.verdict == "rejected" else (word.user_label or word.label)[:LONGEST_NAME]
