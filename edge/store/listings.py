"""Reading a span of time insect by insect, or photo by photo."""

import json
from collections import defaultdict
from collections.abc import Iterator

from .records import COUNTS, LABEL, Event, Look
from .store import Store

_CHOSEN = "time >= ?2 AND time < ?3 AND (?1 IS NULL OR source = ?1)"


def counted_insects(
    store: Store, source: str | None, start: float, end: float
) -> Iterator[tuple[Event, float | None]]:
    """The catches and visits that count, in order of time, each with when its card was first seen."""
    sql = f"""
        SELECT *, (SELECT time FROM cards WHERE id = card) FROM events INDEXED BY events_by_time
        WHERE visit IS NULL AND {_CHOSEN} AND {COUNTS} ORDER BY time, id"""
    with store.reading() as database:
        for *fields, card_time in database.execute(sql, (source, start, end)):
            yield Event._make(fields), card_time


def looks_with_counts(
    store: Store, source: str | None, start: float, end: float
) -> Iterator[tuple[Look, list[tuple[str, float]]]]:
    """In order of time, each with its numbers by class: those present, or the catches that it first shows."""
    catches = f"""
        SELECT card, time, {LABEL}, count(*) FROM events INDEXED BY events_by_time
        WHERE visit IS NULL AND card AND {_CHOSEN} AND {COUNTS} GROUP BY time, card, 3"""
    looks = f"SELECT * FROM looks WHERE {_CHOSEN} ORDER BY time, id"
    with store.reading() as database:
        caught = defaultdict(list)
        for card, time, label, number in database.execute(catches, (source, start, end)):
            caught[card, time].append((label, number))
        for look in map(Look._make, database.execute(looks, (source, start, end))):
            if look.counts is not None:
                yield look, [(label, number) for zone, label, number in json.loads(look.counts) if not zone]
            else:  # of two photos of a card with one time, the first has the catches
                yield look, [] if look.problem else caught.pop((look.card, look.time), [])
