"""How long a source really looked, and how long it was catching, period by period."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Mask
from ..store.figures import SourceFigures
from .periods import DAY, HOUR, sum_within, time_within

_SPREAD_UP_TO = 36 * HOUR  # a longer wait between photos goes to the period of the photo that ends it
_USUAL_TIMES = 2.5  # a wait this many times the usual is an outage
_NEIGHBOURS = 4  # waits on either side that say what is usual
_LONGEST_WAIT = 31 * DAY


@dataclass(frozen=True)
class Exposure:
    """Arrays with a value for each period."""

    looked: Mask
    """False is a gap."""
    truncated: Mask
    doubtful: Mask
    """Some of the video is of unsure date."""
    seconds: Floats
    """Behind the period's count. A card goes on catching while its camera is blind."""


def exposure(figures: SourceFigures, starts: Floats, ends: Floats) -> Exposure:
    """The wait before a photo goes whole to that photo's period, as the catches that it finds do."""
    looked, truncated = figures.sight(starts, ends)
    seconds, doubtful = np.zeros(len(starts)), np.zeros(len(starts), bool)
    if len(efforts := figures.efforts(starts[0], ends[-1])):
        spans, unsure, capped = efforts[:, :2], efforts[:, 2] > 0, efforts[:, 3] > 0
        seconds = time_within(spans, starts, ends).round(2)
        looked |= seconds > 0
        doubtful = _touched(spans[unsure], starts, ends)
        truncated |= _touched(spans[capped], starts, ends)
    begin, end = starts.tolist(), ends.tolist()
    for span in figures.card_spans(starts[0]):
        first, last = bisect_right(end, span.first_look), bisect_right(begin, span.last_look)
        known = figures.dated_until(span, {*begin[first:last], *end[first:last]})
        for period in range(first, last):
            seconds[period] += known[end[period]] - known[begin[period]]
    return Exposure(looked, truncated, doubtful, seconds)


def observed_seconds(figures: SourceFigures, starts: Floats, ends: Floats) -> Floats:
    """How much of each period was watched, or lay between photos that came as often as usual."""
    time, card, usable = figures.looks(starts[0], ends[-1]).T
    seen = np.column_stack([time, card])[usable > 0]
    hung = figures.hanging_times()
    waits = _unbroken_waits(np.vstack([hung[np.isin(hung[:, 1], card)], seen]), time[usable == 0])
    length = waits[:, 1] - waits[:, 0]
    spans = np.vstack([waits[length <= _SPREAD_UP_TO], figures.efforts(starts[0], ends[-1])[:, :2]])
    seconds = time_within(_without_overlap(spans), starts, ends).round(2)
    seconds += sum_within(waits[:, 1], length * (length > _SPREAD_UP_TO), starts, ends)
    within: Floats = np.minimum(seconds, ends - starts)
    return within


def _touched(spans: Floats, starts: Floats, ends: Floats) -> Mask:
    begun = sum_within(spans[:, 0], np.ones(len(spans)), starts, ends)
    return begun + time_within(spans, starts, ends).round(2) > 0


def _unbroken_waits(looks: Floats, blind_times: Floats) -> Floats:
    """The spans between successive looks at each card, but for outages. A look is a time and a card."""
    time, card = looks[np.lexsort(looks.T)].T
    same = (card[1:] == card[:-1]) & (card[1:] > 0) & (time[1:] > time[:-1])
    waits: Floats = np.column_stack([time[:-1], time[1:]])[same]
    if not len(waits):
        return waits
    length = waits[:, 1] - waits[:, 0]
    # The longer of what is usual before and after, so that a change of interval is no outage.
    padded = np.pad(length, _NEIGHBOURS, constant_values=np.nan)
    around = np.sort(np.lib.stride_tricks.sliding_window_view(padded, _NEIGHBOURS), axis=1)
    known = np.count_nonzero(~np.isnan(around), axis=1)
    median = around[np.arange(len(around)), np.maximum(known - 1, 0) // 2]
    usual = np.fmax(median[: len(length)], median[_NEIGHBOURS + 1 :])
    unbroken = np.searchsorted(blind_times, waits[:, 0], "right") >= np.searchsorted(blind_times, waits[:, 1])
    kept: Floats = waits[unbroken & (length <= np.fmin(_USUAL_TIMES * usual, _LONGEST_WAIT))]
    return kept


def _without_overlap(spans: Floats) -> Floats:
    """Several cards or videos in one folder do not make a day longer."""
    spans = spans[np.argsort(spans[:, 0])]
    reached = np.maximum.accumulate(spans[:, 1])
    return np.column_stack([np.maximum(spans[:, 0], np.append(-np.inf, reached)[:-1]), reached])
