"""Traps whose photos and catches are written straight into a store."""

import json
from contextlib import contextmanager

from pestwatch.edge.reports.alerts import update_alerts
from pestwatch.edge.reports.thresholds import Threshold
from pestwatch.edge.store.records import Batch, Card, Event, Look, Source
from pestwatch.edge.store.store import Store

JUNE = 1780272000
"""Monday 1 June 2026, at midnight in UTC."""
HOUR, DAY, WEEK = 3600, 86400, 7 * 86400


@contextmanager
def empty_store(folder, *thresholds):
    with Store(folder, counting=True) as store:
        store._writer.execute("PRAGMA synchronous = OFF")  # a season of commits
        store.set_note("timezone", "UTC")
        store.set_note("thresholds", [Threshold(**each).model_dump(mode="json") for each in thresholds])
        yield store


class Trap:
    def __init__(self, store, name="trap", classes=("fly",)):
        self.store, self.name, self.classes = store, name, classes
        self.card = self.last = None
        store.commit(Batch([Source(store.new_id(), name, "trap", json.dumps(classes))]))

    def photo(self, day, new=0, fresh=False, **look):
        """So many days into June. `new` is a number, or one for each class. Returns the catches' ids.

        A `fresh` card was hung at the photo before.
        """
        time, new_id, records, events = JUNE + day * DAY, self.store.new_id, [], []
        if (fresh or not self.card) and not look.get("problem"):
            records.append(card := Card(new_id(), self.name, time, hung=self.last))
            self.card = card.id
        records.append(Look(new_id(), self.name, time, None if look.get("problem") else self.card, **look))
        more = {"since": self.last, "undated": self.last is None, "doubtful": look.get("doubtful", False)}
        for label, count in (new if isinstance(new, dict) else {self.classes[0]: new}).items():
            fields = self.name, "catch", time, label, 0.9, 10, 10, 18, 16, "model", self.card
            events += [Event(new_id(), *fields, **more) for _ in range(count)]
        self.last = self.last if look.get("problem") else time
        self.store.commit(Batch(records + events))
        self.store.write(lambda database: update_alerts(database, self.name, new_id, at=time))
        return [event.id for event in events]
