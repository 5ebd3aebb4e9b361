"""The times at which a trap's photos were really taken, where their clock was plainly wrong.

Photos that no long gap parts form an era. No card hangs through two eras, so where one seems to, the less
credible era is moved to where the order of arrival and the growth of the card put it.
"""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum

import numpy as np

from ...core.arrays import Floats, Indices
from ..tables import Table

HOUR, DAY = 3600.0, 86400.0
CLOCK_SLACK = 2 * DAY
"""By which time zones may put a photo after its own arrival. Raising it believes more wrong dates."""

_ERA_GAP = 120 * DAY  # raising it believes more wrong dates; lowering it moves a card that was left that long
_FIRST_CAMERAS = 949_363_200.0  # February 2000; cameras with no clock start before it
_FACTORY_GAP = 300 * DAY  # from other photos, for an era that begins at New Year to be a clock's default
_STRAYS = 2  # an era of no more photos never moves a larger one; raising it lets a long wrong one win
_STRAY_GAP = 14 * DAY  # raising it believes more wrong dates; lowering it doubts a photo after a storm
_HOLES = 2  # the longest gaps among sound photos that are tried; each costs a comparison
_LOT_SECONDS = HOUR  # photos that arrive within it came together, in no telling order


class Growth(Enum):
    """What a second photo shows of a first one's card."""

    ANOTHER_CARD, LESS, AS_MUCH_OR_MORE = range(3)


Compare = Callable[[int, int], Growth]


def settle_times(photos: Table, stated: Mapping[int, float], compare: Compare) -> Floats:
    """`photos` has id, claimed, doubtful and received, in the order of arrival."""
    times, is_stated = _without_leaps(photos), np.isin(photos["id"], list(stated))
    times[is_stated] = [stated[number] for number in photos["id"][is_stated].tolist()]
    clocked = np.flatnonzero(~photos["doubtful"] | is_stated)
    clocked = clocked[np.argsort(times[clocked], kind="stable")]
    eras = np.split(clocked, np.flatnonzero(np.diff(times[clocked]) > _ERA_GAP) + 1)
    strays = [stray for era in eras for stray in _out_of_order(era, times, photos["id"], compare)]
    strays = [stray for stray in strays if not is_stated[stray].any()]
    if len(eras) + len(strays) < 2:
        return times
    eras = [era[~np.isin(era, np.concatenate([clocked[:0], *strays]))] for era in eras]
    received = photos["received"]

    def is_prompt(era: Indices) -> bool:
        return bool(abs(received[era[0]] - times[era[0]]) < CLOCK_SLACK)

    def is_possible(era: Indices) -> bool:
        start = times[era[0]]
        if not _FIRST_CAMERAS < start < received[era[0]] + CLOCK_SLACK:
            return False
        if is_prompt(era) or not _is_new_year(start):
            return True
        others = times[np.setdiff1d(clocked, era)]
        return bool(((others > start - _FACTORY_GAP) & (others < times[era[-1]] + _FACTORY_GAP)).any())

    credit = [(is_stated[era].any(), is_possible(era), len(era) > _STRAYS, times[era[0]]) for era in eras]
    best, *others = sorted(range(len(eras)), key=credit.__getitem__, reverse=True)
    mover = _Mover(photos, times, eras[best], compare)
    for number in others:
        era, (has_statement, possible, *_) = eras[number], credit[number]
        is_live = is_prompt(era) and is_prompt(eras[best]) and credit[best][2] == credit[number][2]
        if has_statement or (possible and (is_live or not mover.shares_card(era[0]))):
            mover.accept(era)
            continue
        era = np.sort(era)
        steps, sound_before = np.diff(times[era]), np.searchsorted(np.sort(mover.sound), era)
        for stretch in np.split(era, np.flatnonzero((steps < 0) | (np.diff(sound_before) > 0)) + 1):
            mover.move(stretch)
    for stray in strays:
        mover.move(stray)
    return times


def _out_of_order(era: Indices, times: Floats, ids: Indices, compare: Compare) -> Iterator[Indices]:
    """A photo or two, weeks before or after the rest of their era, between which the card would shrink."""
    gaps = np.flatnonzero(np.diff(times[era]) > _STRAY_GAP) + 1
    pieces = np.split(era, gaps)
    for stray, rest, gap in [(0, 1, 0), (-1, -2, -1)] if len(gaps) else []:
        is_stray = len(pieces[stray]) <= _STRAYS < len(pieces[rest])
        if is_stray and compare(*ids[era[gaps[gap] - 1 : gaps[gap] + 1]].tolist()) == Growth.LESS:
            yield pieces[stray]


class _Mover:
    """Fits stretches of photos, each from one wrong clock, in among the sound ones."""

    def __init__(self, photos: Table, times: Floats, sound: Indices, compare: Compare) -> None:
        self._ids, self._received, self._times = photos["id"], photos["received"], times
        self.sound, self._compare = sound, compare

    def accept(self, rows: Indices) -> None:
        both = np.append(self.sound, rows)
        self.sound = both[np.argsort(self._times[both], kind="stable")]

    def shares_card(self, row: int) -> bool:
        return any(self._growth(anchor, row) != Growth.ANOTHER_CARD for anchor in self._anchors(row))

    def move(self, stretch: Indices) -> None:
        times, anchors = self._times, list(self._anchors(stretch[0]))
        anchor = next((anchor for anchor in anchors if self._fits_after(anchor, stretch)), None)
        elapsed, first = times[stretch] - times[stretch[0]], self.sound[0]
        if anchor is None and self._growth(stretch[-1], first) == Growth.AS_MUCH_OR_MORE:
            times[stretch] = times[first] - self._step(1, elapsed) - elapsed[-1] + elapsed
        else:
            place = int(np.flatnonzero(self.sound == (anchors[0] if anchor is None else anchor))[0])
            start, step = times[self.sound[place]], self._step(place, elapsed)
            room = times[self.sound[place + 1]] - start if place + 1 < len(self.sound) else np.inf
            moved = start + (step + elapsed) * min(room / (elapsed[-1] + 2 * step), 1)
            # No photo was taken after it arrived.
            times[stretch] = np.where(
                self._received[stretch] > start, np.minimum(moved, self._received[stretch]), moved
            )
        self.accept(stretch)

    def _fits_after(self, anchor: int, stretch: Indices) -> bool:
        following = self.sound[1:][self.sound[:-1] == anchor]
        grows_into = self._growth(anchor, stretch[0]) == Growth.AS_MUCH_OR_MORE
        return grows_into and all(self._growth(stretch[-1], row) != Growth.LESS for row in following)

    def _anchors(self, row: int) -> Iterator[int]:
        """The sound photos that this one may follow: in arrival, at the end, or before a hole."""
        if len(before := self.sound[self.sound < row]):
            yield int(before.max())
        lot = self.sound[
            (self.sound < row) | (self._received[self.sound] <= self._received[row] + _LOT_SECONDS)
        ]
        if not len(lot):
            lot = self.sound[:1]
        lot = lot[lot < row] if len(before) else lot
        holes = np.argsort(-np.diff(self._times[lot]), kind="stable")[:_HOLES]
        yield from lot[[-1, *holes]].tolist()

    def _growth(self, first: int, second: int) -> Growth:
        return self._compare(int(self._ids[first]), int(self._ids[second]))

    def _step(self, place: int, elapsed: Floats) -> float:
        """The usual wait between photos about this place."""
        waits = np.diff(self._times[self.sound[max(place - 5, 0) : place + 1]])
        usual = np.median(waits) if len(waits) else elapsed[min(1, len(elapsed) - 1)]
        return float(usual) or HOUR


def _without_leaps(photos: Table) -> Floats:
    """A system clock that is set back by about as much as it once leapt ahead was wrong in between."""
    times, received = photos["claimed"].copy(), np.nan_to_num(photos["received"], posinf=0)
    steps = np.diff(received)
    for back in np.flatnonzero(steps < -HOUR).tolist():
        leaps = np.flatnonzero((steps[:back] > -0.9 * steps[back]) & (received[:back] <= received[back + 1]))
        if len(leaps):
            before, after = received[leaps[-1]], received[back + 1]
            rows = np.arange(leaps[-1] + 1, back + 1)
            shifted = np.linspace(before, after, len(rows) + 2)[1:-1]
            by_this_clock = abs(times[rows] - received[rows]) < HOUR
            times[rows[by_this_clock]] = shifted[by_this_clock]
    return times


def _is_new_year(time: float) -> bool:
    moment = np.datetime64(round(time + DAY / 2), "s")
    return bool(moment - moment.astype("datetime64[Y]") < np.timedelta64(2, "D"))
