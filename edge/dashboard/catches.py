"""Routes of the review: catches and visits, the photos that they lie on, and what users say of them."""

import json
import math
from collections import Counter
from contextlib import suppress
from datetime import tzinfo
from typing import Annotated, Any

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from ..core.errors import PestwatchError
from ..reports.periods import DAY, local_time
from ..reports.refresh import refresh
from ..reports.tally import site_zone
from ..store import album, review
from ..store.photos import photo_jpeg
from ..store.records import Photo, Statement, Verdict
from .dataset import write_dataset
from .fieldwork import declare
from .routing import AnySource, Id, Name, Nothing, One, Routes, large_download
from .site import Site

route = Routes()

_MOST_AT_ONCE = 500
_Edge = Annotated[float, Field(ge=0)]


class _OnCard(AnySource):
    card: Id | None = None


class _Gallery(_OnCard):
    label: str | None = Field(default=None, alias="class")
    unreviewed: bool = False
    order: review.Order = "newest"
    after: Id | None = None
    limit: int = Field(default=60, ge=1, le=_MOST_AT_ONCE)


class _Verdict(Nothing):
    verdict: Verdict
    label: Name | None = Field(default=None, alias="class")


class _OfOne(_Verdict, One):
    pass


class _OfSeveral(_Verdict):
    ids: list[Id] = Field(min_length=1, max_length=_MOST_AT_ONCE)


class _Box(One):
    xyxy: tuple[_Edge, _Edge, _Edge, _Edge]


class _NewInsect(_Box):
    label: Name | None = Field(default=None, alias="class")


class _NewBox(_Box):
    catch: Id


def listed(site: Site, insect: review.Insect, zone: tzinfo) -> dict[str, Any]:
    event = insect.event
    return {
        "id": event.id,
        "source": event.source,
        "time": local_time(event.time, zone),
        "class": insect.label,
        "model_class": event.label,
        "named_by": insect.named_by,
        "score": round(event.score, 3),
        "verdict": insect.verdict,
        "undated": bool(event.undated),
        "dwell_seconds": event.dwell_seconds,
        "card": event.card,
        "crop": bool(review.crop_path(site.store, event.id)),
    }


@route("GET", "/api/catches")
def catches(site: Site, asked: _Gallery) -> Any:
    zone = site_zone(site.store)
    found = review.gallery(site.store, asked.known(site), **asked.model_dump(exclude={"source"}))
    return [listed(site, each, zone) for each in found]


@route("GET", "/api/review")
def progress(site: Site, asked: _OnCard) -> Any:
    zone, source = site_zone(site.store), asked.known(site)
    reviewed, total = review.progress(site.store, source, asked.card)
    cards = [
        {"id": card.id, "since": local_time(card.hung or card.time, zone), "total": on_card}
        for card, on_card, _ in (review.card_totals(site.store, source)[::-1] if source else ())
    ]
    return {"reviewed": reviewed, "total": total, "cards": cards}


@route("GET", "/api/catches/{id}/crop")
def crop(site: Site, asked: One) -> Response:
    with suppress(FileNotFoundError):
        return Response(site.store.pictures.path("crops", asked.id).read_bytes(), media_type="image/jpeg")
    raise HTTPException(404, "the store does not hold that crop")


@route("POST", "/api/catches")
def judge(site: Site, asked: _OfSeveral) -> Any:
    step = review.correct(site.store, asked.ids, asked.verdict, asked.label)
    refresh(site.store)
    return {"step": step}


@route("POST", "/api/catches/{id}")
def judge_one(site: Site, asked: _OfOne) -> Any:
    return judge(site, _OfSeveral.model_construct(ids=[asked.id], verdict=asked.verdict, label=asked.label))


@route("GET", "/api/catches/{id}/photo")
def photo_of_catch(site: Site, asked: One) -> Any:
    insect = review.insects_among(site.store, [asked.id]).get(asked.id)
    return _with_boxes(site, _kept(insect and album.photo_of(site.store, insect)))


@route("GET", "/api/photos/latest")
def latest_photo(site: Site, asked: _OnCard) -> Any:
    return _with_boxes(
        site, _kept(album.latest_photo(site.store, asked.known(site), asked.card, site.clock() + DAY))
    )


@route("GET", "/api/photos/{id}")
def photo(site: Site, asked: One) -> Any:
    return _with_boxes(site, _kept(album.photo_by_id(site.store, asked.id)))


@route("GET", "/api/photos/{id}/image")
def image(site: Site, asked: One) -> Response:
    if not (jpeg := photo_jpeg(site.store, _kept(album.photo_by_id(site.store, asked.id)))):
        raise HTTPException(404, "that photo's file has changed, and the store has no copy")
    return Response(jpeg, media_type="image/jpeg")


@route("POST", "/api/photos/{id}/insects")
def add_insect(site: Site, asked: _NewInsect) -> Any:
    photo = _kept(album.photo_by_id(site.store, asked.id))
    before = album.boxes_on(site.store, photo)
    name = asked.label or _usual_class(site, photo, before)
    answer = declare(
        site, Statement(kind="insect added", photo=photo.id, box=_inside(photo, asked), text=name)
    )
    after = album.boxes_on(site.store, _kept(album.photo_by_id(site.store, asked.id)))
    catch = next((box.insect for box in after if math.dist(box.xyxy, asked.xyxy) < 1), None)
    return answer | {"id": catch and catch.event.id}


@route("POST", "/api/photos/{id}/boxes")
def correct_box(site: Site, asked: _NewBox) -> Any:
    photo = _kept(album.photo_by_id(site.store, asked.id))
    return declare(
        site, Statement(kind="box corrected", photo=photo.id, event=asked.catch, box=_inside(photo, asked))
    )


@route("GET", "/api/dataset.zip")
def dataset(site: Site, _: Nothing) -> Response:
    return large_download(
        site, "reviewed.zip", "application/zip", lambda file: write_dataset(site.store, file)
    )


def _kept(photo: Photo | None) -> Photo:
    if not photo:
        raise HTTPException(404, "the store does not hold that photo")
    return photo


def _inside(photo: Photo, asked: _Box) -> str:
    left, top, right, bottom = asked.xyxy
    if not (left + 1 <= right <= photo.width and top + 1 <= bottom <= photo.height):
        raise PestwatchError(f"a box needs an area, inside the photo's {photo.width} x {photo.height} pixels")
    return json.dumps([round(edge, 1) for edge in asked.xyxy])


def _usual_class(site: Site, photo: Photo, boxes: list[album.Box]) -> str:
    """The model's own word for most of what is on the photo, so that no species is guessed at."""
    labels = [box.insect.event.label for box in boxes if box.insect]
    known = json.loads(review.sources(site.store)[photo.source].classes)
    return str(Counter(labels or known or ["insect"]).most_common(1)[0][0])


def _with_boxes(site: Site, photo: Photo) -> dict[str, Any]:
    zone, boxes = site_zone(site.store), album.boxes_on(site.store, photo)
    return {
        "id": photo.id,
        "source": photo.source,
        "time": local_time(photo.time, zone),
        "width": photo.width,
        "height": photo.height,
        "default_class": _usual_class(site, photo, boxes),
        "boxes": [
            {"xyxy": xyxy}
            | (listed(site, insect, zone) if insect else {"id": None, "class": label, "step": step})
            for xyxy, label, insect, step in boxes
        ],
    }
