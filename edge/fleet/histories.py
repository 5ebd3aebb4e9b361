"""Which station a message is from.

A station is a topic and a store. A store has one history until it is restored from a backup or cloned; the
collector then follows each. A new history under an old topic is taken for a restored station, and takes over
its name and records. If the old one speaks again, the new one was a clone, and the two are parted.
"""

from __future__ import annotations

import logging
import uuid
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..store.replica import Replica, give_back, notes_under, rename_station
from ..store.replication import Position
from ..store.store import Store
from .messages import FromStation, Revisions, Sent, topic_level

_NOTE = "station "
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class History:
    key: str
    origin: str
    topic: str
    """Its level of the topics. Nothing that is published under another can change it."""
    name: str
    session: str = ""
    complete_upto: int = 0
    """No revision up to this one is missing."""
    mark: int = 0
    took_over: bool = False
    replaced: bool = False
    health: dict[str, Any] | None = None
    heard: float = 0.0
    retired: bool = False
    """It is no longer expected to report."""

    @property
    def position(self) -> Position:
        return Position(self.complete_upto, self.mark)

    def at(self, position: Position) -> History:
        return replace(self, complete_upto=position.revision, mark=position.mark)


class Histories:
    """One thread changes them; any may call `current`."""

    def __init__(self, store: Store) -> None:
        self._store, self._all = store, dict[str, History]()
        for key, note in notes_under(store, _NOTE).items():
            # Version 1 knew a station by its store alone.
            topic = topic_level((note["health"] or {}).get("station", note["name"]))
            self._all[key] = History(**{"key": key, "origin": key, "topic": topic} | note)

    def current(self) -> list[History]:
        """One for each station, in order of name."""
        return sorted(
            (each for each in self._all.copy().values() if not each.replaced), key=lambda each: each.name
        )

    def keep(self, history: History) -> History:
        self._store.set_note(f"{_NOTE}{history.key}", asdict(history))
        self._all[history.key] = history
        return history

    def start_over(self) -> None:
        for history in list(self._all.values()):
            self.keep(history.at(Position()))

    def candidates(self, message: FromStation) -> list[History]:
        """Those that the message may belong to, the last heard first."""
        key = message.origin, topic_level(message.station)
        found = [each for each in self._all.values() if (each.origin, each.topic) == key]
        return sorted(found, key=lambda each: (each.replaced, -each.heard))

    def of(self, message: FromStation, retained: bool) -> History | None:
        """None if that is not yet clear."""
        if not (candidates := self.candidates(message)):
            return self._begin(message)
        latest = candidates[0]
        if not message.session:
            # Version 1 has no marks, so only its going backwards shows that it was restored.
            restored = type(message) is Sent and (message.upto < latest.complete_upto or latest.mark)
            return self._take_over(latest, message) if restored and not retained else latest
        known = [each for each in candidates if each.session == message.session]
        if not known and isinstance(message, Sent):
            known = [each for each in candidates if each.position == message.start]
        if known and known[0].replaced:
            return None if retained else self._part(replace(known[0], session=message.session))
        if known:
            return (
                known[0]
                if known[0].session == message.session
                else self.keep(replace(known[0], session=message.session))
            )
        if isinstance(message, Revisions) and not message.after and latest.position in message.diverged_from:
            return self._take_over(latest, message)
        return (
            latest
            if not isinstance(message, Sent) and not any(not each.replaced for each in candidates[1:])
            else None
        )

    def replica(self, history: History) -> Replica:
        others = [
            each for each in self._all.values() if each.origin == history.origin and each.key != history.key
        ]
        replaces = [each.key for each in others if each.replaced and each.name == history.name]
        return Replica(
            history.key, history.name, replaces, [each.key for each in others if each.key not in replaces]
        )

    def _begin(self, message: FromStation) -> History:
        name = message.station
        # Two boards that were both left with their maker's host name must not add up.
        if any(name == each.name for each in self._all.values()):
            name = self._free_name(name, message.origin)
        _log.info("Collecting from %s.", name)
        return self.keep(
            History(uuid.uuid4().hex, message.origin, topic_level(message.station), name, message.session)
        )

    def _take_over(self, old: History, message: FromStation) -> History:
        _log.info("%s has gone back to an earlier state, as from a backup; collecting it afresh.", old.name)
        self.keep(replace(old, replaced=True))
        new = replace(old, key=uuid.uuid4().hex, session=message.session, took_over=True, replaced=False)
        return self.keep(new.at(Position()))

    def _part(self, revived: History) -> History:
        """Both are then filled again, which restores what each had lost to the other."""
        for holder in (each for each in self.current() if each.name == revived.name):
            moved = holder if holder.took_over else revived
            name = self._free_name(moved.name, moved.key)
            _log.warning("Two stations are copies of one, and called %s. One is now %s.", moved.name, name)
            if holder.took_over:
                give_back(self._store, holder.key, revived.key)
            rename_station(self._store, moved.key, moved.name, name)
            if holder.took_over:
                self.keep(replace(holder, name=name, took_over=False).at(Position()))
            else:
                revived = replace(revived, name=name)
        return self.keep(replace(revived, replaced=False, took_over=False).at(Position()))

    def _free_name(self, name: str, digits: str) -> str:
        taken = {each.name for each in self._all.values()}
        while (name := f"{name}-{digits[:6]}") in taken:
            pass
        return name
