"""One trap's observations and statements, in the form that its counter takes."""

import json
import math
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..counting import trap
from .records import SUMMARY, Event, Receipt, Statement
from .rows import note, select, set_note


class Summarised(NamedTuple):
    until: float = -math.inf
    """The time of the last photo that is in a summary."""
    times: Sequence[tuple[int, float]] = ()
    """Of the summaries whose clocks were overruled, since the photos that showed it are gone."""


class Recount(NamedTuple):
    """What the last recount chose. Later photos are counted as they were observed."""

    detector: str = ""
    thresholds: Mapping[str, float] = {}
    last_photo: int = 0
    for_any_detector: bool = False
    """The thresholds also hold for photos that only another detector has seen."""


class StoredArchive:
    """A `trap.Archive` within one transaction."""

    def __init__(self, database: sqlite3.Connection, source: str) -> None:
        self.database, self.source, self.owner = database, source, f"trap:{source}"
        self._recount = Recount(*note(database, "recount", (), source))
        self.summarised = Summarised(*note(database, SUMMARY, (), source))

    def ids(self) -> list[int]:
        observed = (
            "SELECT id FROM receipts WHERE source = ? AND id IN (SELECT photo FROM observations) ORDER BY id"
        )
        return [number for (number,) in self.database.execute(observed, (self.source,))]

    def observation(self, id: int, /) -> trap.Observation:
        # A recount that was cut short has left later rows, which must not count yet.
        chosen = "SELECT * FROM observations WHERE photo = ? ORDER BY detector = ? DESC, rowid LIMIT 1"
        _, detector, packed = self.database.execute(chosen, (id, self._recount.detector)).fetchone()
        observation = trap.Observation.from_bytes(packed)
        if id > self._recount.last_photo or not (
            self._recount.for_any_detector or detector == self._recount.detector
        ):
            return observation
        own = zip(observation.classes, observation.thresholds, strict=True)
        return replace(observation, thresholds=tuple(self._recount.thresholds.get(*pair) for pair in own))

    def cached(self, key: str, /) -> bytes | None:
        kept = "SELECT value FROM memory WHERE owner = ? AND key = ?"
        row = self.database.execute(kept, (self.owner, key)).fetchone()
        return row[0] if row else None

    def choose(self, recount: Recount) -> None:
        """All that was worked out from the former choice is dropped."""
        set_note(self.database, "recount", recount, self.source)
        self._recount = recount
        self.database.execute("DELETE FROM memory WHERE owner = ?", (self.owner,))
        own = "photo IN (SELECT id FROM receipts WHERE source = ?)"
        self.database.execute(f"DELETE FROM catch_keys WHERE {own}", (self.source,))

    def corrected_times(self) -> dict[int, float]:
        """By photo. A user's word outranks the repair of a clock."""
        repaired = select(self.database, Receipt, "source = ? AND clock_error != 0", self.source)
        times = {receipt.id: receipt.time + receipt.clock_error for receipt in repaired}
        return dict(self.summarised.times) | times | self.stated_times()

    def stated_times(self) -> dict[int, float]:
        return {each.photo: each.at for each in self._said("photo time") if each.photo and each.at}

    def statements(self) -> list[trap.Statement]:
        found: list[trap.Statement] = [trap.CardChange(each.at or 0) for each in self._said("card changed")]
        found += [trap.SameCard(each.photo or 0, each.other_photo or 0) for each in self._said("same card")]
        found += [trap.PhotoTime(*pair) for pair in self.corrected_times().items()]
        found += [self._marked(each) for each in self._said("insect added", "box corrected")]
        return found

    def _said(self, *kinds: str) -> list[Statement]:
        condition = "source = ? AND kind IN (SELECT value FROM json_each(?)) AND NOT undone ORDER BY id"
        return select(self.database, Statement, condition, self.source, json.dumps(kinds))

    def _marked(self, statement: Statement) -> trap.MarkedInsect:
        box, former = (text and tuple(json.loads(text)) for text in (statement.box, statement.former_box))
        events = select(self.database, Event, "id = ?", statement.event)
        label = events[0].label if events else statement.text
        return trap.MarkedInsect(statement.photo or 0, box, label, former)  # type: ignore[arg-type]
