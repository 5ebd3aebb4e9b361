"""One trap's observations and statements, as the counter reads them."""

import math
import weakref
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from .archive import Archive
from .observation import Observation
from .photo import Photo
from .statements import CardChange, MarkedInsect, PhotoTime, SameCard, Statement

_EPOCH, _CALENDAR_SECONDS = datetime(1970, 1, 1, tzinfo=timezone.utc), 2.0**34
_RULES = 5  # rises when the same evidence would give another state, so that saved ones are worked out again
_PHOTOS_AT_HAND = 16  # each takes up to 600 kB


class Evidence:
    def __init__(self, archive: Archive, thresholds: Mapping[str, float] | None, zone: tzinfo) -> None:
        self.archive, self._thresholds, self._zone = archive, dict(thresholds or {}), zone
        self.arriving: dict[int, Observation] = {}
        """Those that the archive may not hold yet."""
        this = weakref.proxy(self)  # so that its photos go when it does, with no wait for the collector
        self.past = lru_cache(_PHOTOS_AT_HAND)(lambda id: Photo(this.observation(id), 0.0))
        """For its contrast alone."""
        self.state(())

    def state(self, statements: Iterable[Statement]) -> None:
        self.statements = list(statements)
        self.changes = sorted({each.time for each in self.statements if isinstance(each, CardChange)})
        self.times = {each.observation: each.time for each in self.statements if isinstance(each, PhotoTime)}
        self.marked: dict[int, list[MarkedInsect]] = {}
        self.same: dict[int, list[int]] = {}
        for each in self.statements:
            if isinstance(each, MarkedInsect):
                marks = self.marked.setdefault(each.observation, [])
                # A box that the user drew may be corrected in its turn.
                redrawn = [
                    at
                    for at, mark in enumerate(marks)
                    if each.replaces and math.dist(mark.box, each.replaces) < 1
                ]
                if redrawn:
                    marks[redrawn[-1]] = replace(marks[redrawn[-1]], box=each.box)
                else:
                    marks.append(each)
            elif isinstance(each, SameCard):
                self.same.setdefault(each.first, []).append(each.second)
                self.same.setdefault(each.second, []).append(each.first)

    def observation(self, id: int) -> Observation:
        return self.arriving.get(id) or self.archive.observation(id)

    def photo(self, id: int, time: float, unsure: bool) -> Photo:
        past = self.past(id)
        marked = () if past.observation.past else self.marked.get(id, ())  # a summary has them already
        photo = Photo(past.observation, time, unsure, self._thresholds, marked)
        photo.contrast = past.contrast
        return photo

    def checksum(self, id: int, time: float, time_before: float) -> int:
        """Of all that bears on a photo, besides the photos before it."""
        changes = self.changes[bisect_right(self.changes, time_before) : bisect_right(self.changes, time)]
        said = id in self.times, self.marked.get(id), self.same.get(id), changes
        return checksum(_RULES, sorted(self._thresholds.items()), str(self._zone), id, time, said)

    def week(self, moment: float) -> float:
        """When the week began, on Monday."""
        seconds = min(max(moment, -_CALENDAR_SECONDS), _CALENDAR_SECONDS)
        day = (_EPOCH + timedelta(seconds=seconds)).astimezone(self._zone).date()
        return datetime.combine(day - timedelta(day.weekday()), time(), self._zone).timestamp()


def checksum(*values: object) -> int:
    return zlib.crc32(repr(values).encode(errors="backslashreplace"))
