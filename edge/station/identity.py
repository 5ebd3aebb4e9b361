"""Which of a store's sources a camera is: by its name, its place, its files or its card."""

import json
import logging
from collections import Counter
from contextlib import closing, suppress
from datetime import tzinfo
from pathlib import Path

from ..capture.address import name_in_version_1, source_name
from ..capture.sources import FileSource
from ..core.errors import PestwatchError
from ..counting.trap import Observed, observe
from ..detect.detector import Detector
from ..detect.scaling import SteadyScale
from ..store.records import Place, Source
from ..store.review import sources
from ..store.sources import is_unused, places, register, twins_of
from ..store.store import Store
from ..store.traps import TrapKeeper
from .fingerprints import file_digest
from .plan import Plan

_SAMPLES = 3  # files by which a folder is known
_log = logging.getLogger(__name__)


class Identifier:
    """For the cameras of one station, no two of which are the same source."""

    def __init__(self, store: Store, detector: Detector, zone: tzinfo, plans: list[Plan]) -> None:
        self._store, self._detector, self._zone, self._plans = store, detector, zone, plans
        self._places = set(map(_place_text, plans))
        self._taken = {plan.camera.name for plan in plans if plan.camera.name}

    def source_of(self, plan: Plan) -> Source:
        """It is added to the store, or renamed there, if need be."""
        assert plan.mode
        known, given = sources(self._store), plan.camera.name
        if given in known and known[given].mode != plan.mode:
            raise PestwatchError(
                f"{given} has been counted as {known[given].mode} in {self._store.folder}; "
                f"to count {plan.mode}, give the camera another name"
            )
        earlier = given if given in known else self._earlier(plan, known)
        name = given or earlier or self._unused_name(plan, known)
        if earlier and earlier != name:
            _log.info("%s is now called %s, with its history.", earlier, name)
        number = known[earlier].id if earlier else self._store.new_id()
        source = Source(number, name, plan.mode, json.dumps(self._detector.classes))
        named = bool(given) or any(place.named for place in places(self._store) if place.source == name)
        place = Place(_place_text(plan), plan.mode, name, named)
        register(self._store, source, place, earlier if earlier != name else None)
        self._taken.add(name)
        return source

    def _earlier(self, plan: Plan, known: dict[str, Source]) -> str | None:
        free = {name for name, source in known.items() if source.mode == plan.mode} - self._taken
        recorded = [place for place in places(self._store) if place.mode == plan.mode]
        named = {place.source for place in recorded if place.named}
        here = next(
            (each.source for each in recorded if each.place == _place_text(plan) and each.source in free),
            None,
        )
        if here is None:  # version 1 kept no places, and damage may lose them
            name, placeless = plan.place_names[0], free - {each.source for each in recorded}
            former = source_name(name_in_version_1(plan.camera.source))
            here = next((each for each in (name, f"{name} ({plan.mode})", former) if each in placeless), None)
        # Another camera's folder is spoken for. One folder may serve several named traps in turn.
        free -= {each.source for each in recorded if each.place in self._places} - {here}
        if plan.camera.name and here in named:
            return here if self._by_files(plan, {here}, least_share=1) else None
        if here and not is_unused(self._store, here):
            return here
        by_files = self._by_files(plan, free, 1 if plan.camera.name else 0.5)
        if plan.camera.name:
            return by_files or here
        return by_files or self._by_card(plan, free - {here}) or here

    def _by_files(self, plan: Plan, candidates: set[str], least_share: float) -> str | None:
        """The source that has counted the folder's files: it was moved, copied or renamed."""
        listing, owners = plan.listing() if candidates else [], Counter[str]()
        samples = {
            listing[(len(listing) - 1) * step // (_SAMPLES - 1)] for step in range(_SAMPLES) if listing
        }
        for path in samples:
            with suppress(OSError):
                twins = (
                    twins_of(self._store, file_digest(path), plan.mode or "trap") if path.is_file() else []
                )
                owners.update({twin.owner.partition(":")[2] for twin in twins} & candidates)
        return next(
            (name for name, count in owners.most_common(1) if count >= least_share * len(samples)), None
        )

    def _by_card(self, plan: Plan, candidates: set[str]) -> str | None:
        """The trap whose card the folder's first photo shows, as with a folder a week."""
        if plan.mode != "trap" or not candidates or not (first := plan.listing()[:_SAMPLES]):
            return None
        with closing(observe(self._detector, FileSource("", first, self._zone), SteadyScale())) as results:
            usable = (each.observation for each in results if isinstance(each, Observed) and each.observation)
            observation = next(usable, None)
        for name in sorted(candidates) if observation else ():
            if observation and TrapKeeper(self._store, name, self._zone).recognises(observation):
                _log.warning(
                    "%s shows the card of %s, so it is counted as that trap; --name renames the trap.",
                    plan.place,
                    name,
                )
                return name
        return None

    def _unused_name(self, plan: Plan, known: dict[str, Source]) -> str:
        here = {place.source for place in places(self._store) if place.place == _place_text(plan)}
        others = {
            name
            for other in self._plans
            if other.place != plan.place
            for name in other.place_names
            if not other.camera.name
        }
        names = [f"{name} ({plan.mode})" if name in here else name for name in plan.place_names]
        for name in (*names, f"{names[-1]} ({plan.mode})"):
            if name not in known and name not in self._taken and name not in others:
                return name
        raise PestwatchError(f"{plan.place} is given twice; drop one, or give each a name")


def _place_text(plan: Plan) -> str:
    return ascii(str(plan.place)) if isinstance(plan.place, Path) else plan.place
