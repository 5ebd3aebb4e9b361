"""Putting a recount's results in the place of the old ones. Each swap is one transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ..core.boxes import centres, sides
from ..counting.assignment import best_pairs
from .archive import Recount, StoredArchive
from .records import COUNTS, SUMMARY, Batch, Effort, Event, Look, Receipt, Source, StoredObservation
from .rows import amend, put, put_if_changed, select, write_batch
from .sources import files_of
from .statements import ask_for_replay, mark_stale
from .store import Store
from .version_1 import INHERITED

_Timed = TypeVar("_Timed", Event, Look, Effort)
_SAME_VISIT_SECONDS = 1.0  # by which two models may differ on when a visit began or ended


def total_of(store: Store, source: str) -> int:
    counted = f"SELECT count(*) FROM events WHERE source = ? AND visit IS NULL AND {COUNTS}"
    return int(store.query(counted, (source,))[0][0])


def unseen_by(store: Store, source: str, detector: str) -> list[Receipt]:
    """The usable photos that this detector has yet to look at."""
    condition = """source = ? AND origin != ? AND id IN (SELECT photo FROM observations)
        AND id NOT IN (SELECT photo FROM observations WHERE detector IN (?, ?)) ORDER BY id"""
    return store.records(Receipt, condition, source, INHERITED, detector, SUMMARY)


def photos_of_version_1(store: Store, source: Source) -> dict[int, list[Receipt | None]]:
    """By card, a receipt for each of its photos; None where its file is gone."""
    by_time = {}
    for file in files_of(store, source):
        if file.path.is_file():
            by_time[round(int(file.stamp.split()[1]) / 1e9 if file.time is None else file.time, 3)] = file
    cards = defaultdict(list)
    unobserved = "source = ? AND card IS NOT NULL AND id NOT IN (SELECT id FROM receipts) ORDER BY id"
    for look in store.records(Look, unobserved, source.source):
        found = by_time.get(round(look.time, 3))
        receipt = Receipt(look.id, look.source, look.time, "file", bool(look.doubtful), float("inf"))
        cards[look.card or 0].append(found and receipt._replace(digest=found.digest, path=bytes(found.path)))
    return cards


def choose_evidence(
    store: Store,
    source: Source,
    recount: Recount,
    old_cards: dict[int, list[tuple[Receipt, StoredObservation]]],
) -> None:
    """`old_cards` are those of version 1 whose photos have all been observed again."""
    first_photo = "SELECT id FROM looks WHERE card = ?1 AND time >= events.time ORDER BY time"

    def work(database: sqlite3.Connection) -> None:
        put(database, source)
        for card, photos in old_cards.items():
            put(database, Receipt(card, source.source, 0, INHERITED, False, 0))
            database.execute("DELETE FROM observations WHERE photo = ?", (card,))
            write_batch(database, Batch([record for photo in photos for record in photo]))
            database.execute(
                f"UPDATE events SET photo = ({first_photo}) WHERE card = ?1 AND photo IS NULL", (card,)
            )
        ((last,),) = database.execute("SELECT coalesce(max(id), 0) FROM receipts")
        StoredArchive(database, source.source).choose(recount._replace(last_photo=last))
        ask_for_replay(database, source.source, 0)

    store.write(work)


def watched_side_by_side(store: Store, source: str) -> bool:
    """Whether some of its videos claim the same time, so that a visit's time does not tell its video."""
    efforts = store.records(Effort, "source = ? AND seconds ORDER BY time", source)
    return any(first.time + first.seconds > second.time + 0.001 for first, second in pairwise(efforts))


def replace_video_counts(store: Store, source: Source, scratch: Store) -> None:
    """With those of `scratch`, in the times that it watched. A visit that is found again keeps its id."""

    efforts, samples = scratch.records(Effort), scratch.records(Look)
    found = scratch.records(Event, "1 ORDER BY id")

    def work(database: sqlite3.Connection) -> None:
        def in_those_times(kind: type[_Timed]) -> list[_Timed]:
            within = "source = ? AND time BETWEEN ? AND ?"
            spans = ((each.time - 0.001, each.time + each.seconds + 0.001) for each in efforts)
            return list(
                {
                    record: 0
                    for span in spans
                    for record in select(database, kind, within, source.source, *span)
                }
            )

        before = [event for event in in_those_times(Event) if not event.same_as]
        kept = _same_visits(
            [each for each in before if not each.visit], [each for each in found if not each.visit]
        )
        found_again = {event.id for event in kept.values()}
        for event in before:
            if event.visit:  # an entry or a crossing follows the zones and lines of today
                amend(database, Event, event.id, withdrawn=True, same_as=event.id)
            elif event.id not in found_again:
                put_if_changed(database, event._replace(withdrawn=True), event)
        numbers, batch = {}, Batch([source])
        for event in found:
            old = kept.get(event.id) or event._replace(id=store.new_id())
            number = numbers[event.id] = old.id
            moved = event._replace(id=number, source=source.source, visit=numbers.get(event.visit or 0))
            batch.records.append(moved._replace(verdict=old.verdict, user_label=old.user_label))
            if (crop := scratch.pictures.path("crops", event.id)).exists():
                batch.crops[number] = crop.read_bytes()
        for look in in_those_times(Look):
            amend(database, Look, look.id, counts=None, problem="counted again")
        batch.records += [look._replace(id=store.new_id(), source=source.source) for look in samples]
        for effort in in_those_times(Effort):
            amend(database, Effort, effort.id, truncated=any(each.truncated for each in efforts))
        store.keep_pictures(batch)
        write_batch(database, batch)
        mark_stale(database, source.source, 0)

    store.write(work)


def _same_visits(before: Sequence[Event], after: Sequence[Event]) -> dict[int, Event]:
    """For the id of each new visit, the old one that overlaps it in time and began nearest to it."""
    if not before or not after:
        return {}
    old, new = (
        np.array([(each.time, each.time + (each.dwell_seconds or 0), *each.box) for each in events])
        for events in (before, after)
    )
    near = [
        np.flatnonzero((old[:, 0] <= end + _SAME_VISIT_SECONDS) & (old[:, 1] >= start - _SAME_VISIT_SECONDS))
        for start, end in new[:, :2]
    ]
    rows, columns = np.concatenate(near), np.arange(len(new)).repeat([len(each) for each in near])
    first, second = old[rows], new[columns]
    lengths_apart = np.linalg.norm(centres(first[:, 2:]) - centres(second[:, 2:]), axis=1) / sides(
        first[:, 2:]
    ).max(axis=1)
    shared = np.minimum(first[:, 1], second[:, 1]) - np.maximum(first[:, 0], second[:, 0])
    gain = (shared > 0) * shared / (np.ptp(np.hstack([first[:, :2], second[:, :2]]), axis=1) + 0.001)
    gain += (lengths_apart < 2) / (1 + lengths_apart)
    chosen = best_pairs(rows, columns, gain)
    return {after[column].id: before[row] for row, column in zip(rows[chosen], columns[chosen], strict=True)}
