"""What became of a photo that was handed in."""

from typing import NamedTuple

from .records import COUNTS, Look
from .store import Store


class CountedPhoto(NamedTuple):
    photo: int
    time: float
    new: int
    undated: int
    """The catches that it is the first to show: those that have a date, and those that have none."""
    on_card: int
    truncated: bool = False
    already_counted: bool = False
    problem: str = ""
    """Why it showed no card."""


def counted_photo(store: Store, source: str, digest: str) -> CountedPhoto | None:
    by_digest = "source = ? AND id IN (SELECT id FROM receipts WHERE digest = ? AND digest != '')"
    for look in store.records(Look, by_digest, source, digest):
        sums = "total(photo = ?1 AND NOT undated), total(photo = ?1 AND undated), count(*)"
        (numbers,) = store.query(
            f"SELECT {sums} FROM events WHERE card = ?2 AND {COUNTS}", (look.id, look.card)
        )
        new, undated, on_card = map(int, numbers)
        return CountedPhoto(
            look.id, look.time, new, undated, on_card, bool(look.truncated), problem=look.problem
        )
    return None
