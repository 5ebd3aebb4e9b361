"""Reading a span of time insect by insect, or photo by photo."""

import json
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
    # Of two photos of a card with one time, the first has the catches.
    caught = f"""
        SELECT {LABEL}, count(*) FROM events INDEXED BY events_by_time
        WHERE visit IS NULL AND time = ?2 AND +card = ?1 AND {COUNTS} GROUP BY 1"""
    with store.reading() as database:
        credited = set()
        for row in database.execute(
            f"SELECT * FROM looks WHERE {_CHOSEN} ORDER BY time, id", (source, start, end)
        ):
            look, counts = Look._make(row), []
            if look.counts is not None:
                counts = [(label, number) for zone, label, number in json.loads(look.counts) if not zone]
            elif look.card and not look.problem and (look.card, look.time) not in credited:
                credited.add((look.card, look.time))
                counts = database.execute(caught, (look.card, look.time)).fetchall()
            yield look, counts
