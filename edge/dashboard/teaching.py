"""Routes: look-alikes, which can be named in one tap, and how well each name has been learnt."""

from typing import Any

from starlette.exceptions import HTTPException

from ..naming.species import NOT_AN_INSECT
from ..reports.tally import site_zone
from ..store import learning, lookalikes
from ..store.review import insects_among
from .catches import listed
from .routing import AnySource, Id, Nothing, Routes
from .site import Site

route = Routes()

_GROUPS = 8
_MOST_ALIKE = 24  # as many as can be checked at a glance before they are named together


class _Among(AnySource):
    card: Id | None = None
    like: Id | None = None


@route("GET", "/api/lookalikes")
def groups(site: Site, asked: _Among) -> Any:
    """Of the unreviewed: groups, the least certain first; or one catch, and those most like it."""
    store, source, zone = site.store, asked.known(site), site_zone(site.store)
    if asked.like is None:
        found = [
            (group.events, group.name) for group in lookalikes.groups(store, source, asked.card, _GROUPS)
        ]
    elif example := insects_among(store, [asked.like]).get(asked.like):
        name = (
            NOT_AN_INSECT
            if example.verdict == "rejected"
            else example.event.user_label or example.event.learnt_label
        )
        found = [([asked.like, *lookalikes.more_like(store, asked.like, source, _MOST_ALIKE - 1)], name)]
    else:
        raise HTTPException(404, f"there is no catch or visit {asked.like}")
    insects = insects_among(store, (event for events, _ in found for event in events))
    return [
        {
            "likely_class": None if name == NOT_AN_INSECT else name,
            "likely_no_insects": name == NOT_AN_INSECT,
            "catches": [listed(site, insects[event], zone) for event in events if event in insects],
        }
        for events, name in found
    ]


@route("GET", "/api/names")
def names(site: Site, _: Nothing) -> Any:
    return [standing._asdict() for standing in learning.standings(site.store)]
