"""The photos that can be reviewed, and the boxes on each as the user's word leaves them."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..core.boxes import iou
from ..naming.species import NOT_AN_INSECT
from .records import Look, Photo, Receipt, Statement
from .review import Insect, insects_among
from .statements import any_stale
from .store import Store

_MARKS = "kind IN ('insect added', 'box corrected') AND NOT undone"
_MOST_TRIED = 200  # of a source's photos, whose files may be gone
_SAME_BOX_IOU = 0.5


class Box(NamedTuple):
    xyxy: list[float]
    label: str
    insect: Insect | None
    """None if a user added it and it is no catch: on a video's frame it never is, on a trap's not at once."""
    step: int | None = None
    """That of adding it."""

    @property
    def is_insect(self) -> bool:
        return self.label != NOT_AN_INSECT and not (self.insect and self.insect.verdict == "rejected")


class TrapPhoto(NamedTuple):
    look: Look
    is_kept: bool
    begins_card: bool
    last_of_card_before: int | None
    """If it begins a card, and another went before."""


def photo_by_id(store: Store, number: int) -> Photo | None:
    return _first_kept(store, store.records(Photo, "id = ?", number))


def latest_photo(store: Store, source: str | None, card: int | None, now: float) -> Photo | None:
    """One that is dated after `now` comes last."""
    condition = """(?1 IS NULL OR source = ?1) AND (?2 IS NULL OR id IN (
        SELECT id FROM looks WHERE card = ?2 AND source = coalesce(?1, source)))"""
    order = "ORDER BY time > ?3, time DESC, id DESC LIMIT ?4"
    ids = store.query(f"SELECT id FROM photos WHERE {condition} {order}", (source, card, now, _MOST_TRIED))
    return next(filter(None, (photo_by_id(store, number) for (number,) in ids)), None)


def photo_of(store: Store, insect: Insect) -> Photo | None:
    """The one on which it was found, or else the next that shows it."""
    event = insect.event
    showing = "source = ? AND instr(boxes, ?) ORDER BY id IS NOT ?, id LIMIT ?"
    return _first_kept(
        store, store.records(Photo, showing, event.source, f"[{event.id},", event.photo, _MOST_TRIED)
    )


def kept_photos(store: Store) -> Iterator[Photo]:
    """Newest first."""
    ids = store.query("SELECT id FROM photos ORDER BY time DESC, id DESC")
    return filter(None, (photo_by_id(store, number) for (number,) in ids))


def marked_photos(store: Store) -> set[int]:
    """Those on which a user has added an insect or corrected a box."""
    return {number for (number,) in store.query(f"SELECT DISTINCT photo FROM statements WHERE {_MARKS}")}


def boxes_on(store: Store, photo: Photo) -> list[Box]:
    """Rejected ones included."""
    places = {event: box for event, *box in json.loads(photo.boxes)}
    marks = store.records(
        Statement, f"source = ? AND {_MARKS} AND photo = ? ORDER BY id", photo.source, photo.id
    )
    places |= {mark.event: json.loads(mark.box or "") for mark in marks if mark.event in places}
    insects = insects_among(store, places)
    boxes = [
        Box(box, insects[event].label, insects[event]) for event, box in places.items() if event in insects
    ]
    # A replay makes catches of what is added to a trap's photo.
    if marks and (any_stale(store) or not store.records(Receipt, "id = ?", photo.id)):
        counted = np.reshape([box.xyxy for box in boxes], (-1, 4))
        for mark in (mark for mark in marks if mark.kind == "insect added"):
            xyxy = json.loads(mark.box or "")
            if not (iou(np.array([xyxy], float), counted) > _SAME_BOX_IOU).any():
                boxes.append(Box(xyxy, mark.text, None, mark.step))
    return boxes


def trap_photos(store: Store, source: str, limit: int) -> list[TrapPhoto]:
    """The last to come, refused ones included, and the first of each of the last cards."""
    condition = """id IN (
        SELECT id FROM (SELECT id FROM receipts WHERE source = ?1 ORDER BY id DESC LIMIT ?2) UNION
        SELECT id FROM (SELECT id FROM cards WHERE source = ?1 AND NOT withdrawn ORDER BY time DESC LIMIT ?2)
        UNION SELECT id FROM (SELECT id FROM looks WHERE source = ?1 ORDER BY time DESC LIMIT ?2)
    ) AND id IN (SELECT id FROM receipts) ORDER BY time DESC, id DESC"""
    return [
        TrapPhoto(
            look, bool(photo_by_id(store, look.id)), look.id == look.card, last_of_card_before(store, look)
        )
        for look in store.records(Look, condition, source, limit)
    ]


def last_of_card_before(store: Store, look: Look) -> int | None:
    if look.id != look.card:
        return None
    before = """source = ? AND (time, id) < (?, ?) AND card != ? AND problem = ''
        AND id IN (SELECT id FROM receipts) ORDER BY time DESC, id DESC LIMIT 1"""
    return next(
        (each.id for each in store.records(Look, before, look.source, look.time, look.id, look.card)), None
    )


def look_by_id(store: Store, number: int) -> Look | None:
    return next(iter(store.records(Look, "id = ?", number)), None)


def _first_kept(store: Store, photos: Iterable[Photo]) -> Photo | None:
    def is_kept(photo: Photo) -> bool:
        return store.pictures.path("photos", photo.id).is_file() or any(
            os.path.isfile(receipt.path) for receipt in store.records(Receipt, "id = ?", photo.id)
        )

    return next(filter(is_kept, photos), None)
