"""When a file's picture was taken, and how far that can be trusted."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, get_args

from .frame import TimeOrigin
from .stamps import DateOrder, read_stamps

_EARLIEST = datetime(2000, 2, 1)  # a clock that was never set starts in 1904, 1970, 1980 or January 2000
_NIGHT = timedelta(hours=14)
_ZONE_SLACK = timedelta(hours=26)

_Readings = dict[DateOrder, datetime]


class Taken(NamedTuple):
    time: float
    origin: TimeOrigin
    doubtful: bool = False


class DateOrders:
    """Whether a listing's names put the day or the month first. Worked out only when one is in doubt."""

    def __init__(self, listing: Iterable[Path]) -> None:
        self._listing = listing
        self._settled: dict[tuple[str, str], DateOrder | None] = {}

    def choose(self, path: Path, readings: _Readings) -> tuple[datetime, bool]:
        """The likeliest reading of a name, and whether it is only a guess."""
        if len(set(readings.values())) == 1:
            return next(iter(readings.values())), False
        for kin in _kinships(path):
            if kin not in self._settled:
                self._settled[kin] = _evident_order(self._families.get(kin, ()))
            if (order := self._settled[kin]) and order in readings:
                return readings[order], False
        return readings[min(readings, key=lambda order: self._spans.get(order, timedelta.max))], True

    @cached_property
    def _families(self) -> dict[tuple[str, str], list[tuple[Path, _Readings]]]:
        families = defaultdict(list)
        for path in self._listing:
            if (readings := _readings(path.stem)).keys() - {"ymd"}:
                for kin in _kinships(path):
                    families[kin].append((path, readings))
        return families

    @cached_property
    def _spans(self) -> dict[DateOrder, timedelta]:
        """Read the wrong way round, a few days spread over as many months."""
        moments = defaultdict(list)
        for family in self._families.values():
            for _, readings in family:
                for order, moment in readings.items():
                    moments[order].append(_as_written(moment))
        return {order: max(series) - min(series) for order, series in moments.items()}


def stated_time(
    path: Path, recorded: str, zone: tzinfo | None, orders: DateOrders | None = None
) -> Taken | None:
    """The time recorded inside the file, else in its name. With no offset it is in `zone`, or else local."""

    def seconds(moment: datetime) -> float:
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()

    inside = _readings(recorded).get("ymd")
    # A clock that has lost its power starts again in January of the year that its maker chose.
    if (not inside or inside.month == 1) and (readings := _readings(path.stem)):
        named, doubtful = (orders or DateOrders([path])).choose(path, readings)
        if not inside or named.year > inside.year:
            return Taken(seconds(named), "name", doubtful)
    return Taken(seconds(inside), "exif") if inside else None


def file_time(path: Path, recorded: str, zone: tzinfo | None, orders: DateOrders | None = None) -> Taken:
    """The stated time, or else the file's own, which copying changes."""
    return stated_time(path, recorded, zone, orders) or Taken(path.stat().st_mtime, "file", True)


def _readings(text: str) -> _Readings:
    return {order: moment for order, moment in read_stamps(text).items() if _as_written(moment) >= _EARLIEST}


def _as_written(moment: datetime) -> datetime:
    return moment.replace(tzinfo=None)


def _kinships(path: Path) -> list[tuple[str, str]]:
    """Closest first: names of its pattern in its folder, all in its folder, and its pattern in any folder."""
    folder, pattern = str(path.parent), re.sub(r"\d+", "0", path.stem)
    return [(folder, pattern), (folder, ""), ("", pattern)]


def _evident_order(family: Sequence[tuple[Path, _Readings]]) -> DateOrder | None:
    possible: list[DateOrder] = [
        order for order in get_args(DateOrder) if all(order in readings for _, readings in family)
    ]
    if len(possible) < 2:  # there is no 13th month; and where names disagree, they settle nothing
        return possible[0] if possible else None
    overnight = [order for order in possible if _runs_overnight(readings[order] for _, readings in family)]
    return _order_of_file_times(family) or (overnight[0] if len(overnight) == 1 else None)


def _order_of_file_times(family: Sequence[tuple[Path, _Readings]]) -> DateOrder | None:
    """Most must agree: the day on which a folder was copied may match a few of its names by chance."""
    votes: list[DateOrder] = []
    in_doubt = [(path, readings) for path, readings in family if len(set(readings.values())) > 1]
    for path, readings in in_doubt:
        with suppress(OSError, ValueError, OverflowError):
            written = datetime.fromtimestamp(path.stat().st_mtime)
            votes += [order for order, at in readings.items() if abs(_as_written(at) - written) < _ZONE_SLACK]
    return next((order for order in dict.fromkeys(votes) if 2 * votes.count(order) > len(in_doubt)), None)


def _runs_overnight(moments: Iterable[datetime]) -> bool:
    series = sorted(map(_as_written, moments))
    return any(one.date() != other.date() and other - one < _NIGHT for one, other in pairwise(series))
