"""Routes: what is done at a trap. A photo, a card change, a treatment, and putting any of them right."""

from datetime import datetime, tzinfo
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints
from starlette.exceptions import HTTPException

from ..core.errors import PestwatchError
from ..reports.periods import DAY, local_time
from ..reports.refresh import refresh
from ..reports.tally import site_zone
from ..store import album, statements
from ..store.records import Statement, StatementKind
from ..store.review import last_steps
from .guard import UPLOAD_PATH
from .routing import AnySource, Id, Name, Nothing, One, Routes, Upload, only_at_a_station
from .site import Site

route = Routes()

_LISTED = 30
_REVIEW = (*statements.JUDGEMENTS, "insect added", "box corrected")
_WORDS: dict[StatementKind, str] = {
    "confirmed": "Confirmed {insects}",
    "rejected": "Rejected {insects}",
    "named": "Named {insects} {text}",
    "cleared": "Took back the verdict on {insects}",
    "insect added": "Added an insect",
    "box corrected": "Corrected a box",
    "card changed": "Changed the card",
    "same card": "Joined two cards",
    "photo time": "Corrected a photo's time",
    "spray": "Spray{detail}",
    "release": "Release{detail}",
    "lure": "Lure change{detail}",
    "note": "{text}",
}


class _Photo(Upload):
    source: Name
    fresh_card: bool = False
    waited_seconds: float = Field(default=0, ge=0, le=366 * DAY)
    """Since it was taken, for a photo that holds no time."""


class _Treatment(AnySource):
    kind: Literal["spray", "release", "lure", "note"]
    text: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)] = ""
    time: datetime | None = None


class _Retiming(One):
    time: datetime


class _Step(Nothing):
    step: Id


def declare(site: Site, statement: Statement) -> dict[str, Any]:
    step = statements.state(site.store, statement)
    refresh(site.store)
    return {"step": step}


def described(statement: Statement, zone: tzinfo, count: int = 1) -> dict[str, Any]:
    """`count` is the number of statements in its step."""
    text, is_treatment = statement.text, statement.kind in statements.TREATMENTS
    insects = "1 insect" if count == 1 else f"{count} insects"
    return {
        "step": statement.step,
        "kind": statement.kind,
        "source": statement.source or None,
        "time": local_time((is_treatment and statement.at) or statement.time, zone),
        "description": _WORDS[statement.kind].format(insects=insects, text=text, detail=text and f": {text}"),
        "is_review": statement.kind in _REVIEW,
    }


@route("POST", UPLOAD_PATH)
def count_photo(site: Site, asked: _Photo) -> Any:
    only_at_a_station(site)
    if not site.count_photo:
        raise PestwatchError("this dashboard cannot count photos; open the store with `pestwatch dashboard`")
    received = site.clock() - asked.waited_seconds
    counted = site.count_photo(asked.source, asked.content, asked.fresh_card, received)
    return counted._asdict() | {"time": local_time(counted.time, site_zone(site.store))}


@route("GET", "/api/photos")
def photos(site: Site, asked: AnySource) -> Any:
    zone = site_zone(site.store)
    return [
        {
            "id": look.id,
            "name": look.file,
            "time": local_time(look.time, zone),
            "doubtful": bool(look.doubtful),
            "problem": look.problem,
            "kept": is_kept,
            "begins_card": begins_card,
            "follows_card": before is not None,
        }
        for look, is_kept, begins_card, before in album.trap_photos(
            site.store, asked.one(site).source, _LISTED
        )
    ]


@route("POST", "/api/photos/{id}/time")
def correct_time(site: Site, asked: _Retiming) -> Any:
    return declare(site, Statement(kind="photo time", photo=asked.id, at=_seconds(site, asked.time)))


@route("POST", "/api/photos/{id}/same-card")
def join_cards(site: Site, asked: One) -> Any:
    look = album.look_by_id(site.store, asked.id)
    if not (before := look and album.last_of_card_before(site.store, look)):
        raise HTTPException(404, "give the first photo of a card that follows another")
    return declare(site, Statement(kind="same card", photo=asked.id, other_photo=before))


@route("POST", "/api/card")
def change_card(site: Site, asked: AnySource) -> Any:
    only_at_a_station(site)
    change = statements.card_change(site.store, asked.source)
    time = local_time(change.at or 0, site_zone(site.store))
    return {"source": change.source, "time": time, **declare(site, change)}


@route("GET", "/api/treatments")
def treatments(site: Site, asked: AnySource) -> Any:
    zone, found = (
        site_zone(site.store),
        statements.standing(site.store, statements.TREATMENTS, asked.known(site)),
    )
    return [described(each, zone) for each in sorted(found, key=lambda each: -(each.at or 0))]


@route("POST", "/api/treatments")
def note_treatment(site: Site, asked: _Treatment) -> Any:
    if asked.kind == "note" and not asked.text:
        raise PestwatchError("Say what was done.")
    at = _seconds(site, asked.time) if asked.time else site.clock()
    return declare(site, Statement(kind=asked.kind, source=asked.known(site) or "", at=at, text=asked.text))


@route("GET", "/api/steps")
def steps(site: Site, asked: AnySource) -> Any:
    zone = site_zone(site.store)
    return [
        described(first, zone, count) for first, count in last_steps(site.store, asked.known(site), _LISTED)
    ]


@route("POST", "/api/undo")
def undo(site: Site, asked: _Step) -> Any:
    statements.undo(site.store, asked.step)
    refresh(site.store)
    return {}


def _seconds(site: Site, time: datetime) -> float:
    """A time with no offset is on the site's clock."""
    return time.replace(tzinfo=time.tzinfo or site_zone(site.store)).timestamp()
