"""How a source stands against its thresholds."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..store.alerts import stored_thresholds
from ..store.figures import SourceFigures
from ..store.records import Source
from .rates import Arrivals, arrivals

if TYPE_CHECKING:
    from .thresholds import Threshold

NEAR = 0.8
"""Of a threshold. An episode ends below it, so that a number that hovers is one episode."""


class Reading(NamedTuple):
    threshold: Threshold
    value: float | None
    """None if nothing was observed."""

    @property
    def share(self) -> float:
        """Of the limit."""
        return (self.value or 0) / self.threshold.limit

    @property
    def over(self) -> bool:
        return self.share >= 1


def readings(
    figures: SourceFigures,
    thresholds: Sequence[Threshold],
    time: float,
    other_windows: Sequence[tuple[float, float]] = (),
) -> tuple[list[Reading], list[Arrivals | None]]:
    """Each threshold's at that time; and, since it costs no more, the arrivals in `other_windows`."""
    lengths = list({each.window for each in thresholds if each.window != "card"})
    windows = [*((length, 0.0) for length in lengths), *other_windows]
    found = arrivals(figures, time, windows) if windows else []

    def value(threshold: Threshold) -> float | None:
        if threshold.window != "card":
            return threshold.value_in(found[lengths.index(threshold.window)])
        if (card := figures.card_at(time)) is None:
            return None
        return sum(total for label, total, _ in figures.catches_on(card, time) if threshold.names(label))

    return [Reading(each, value(each)) for each in thresholds], found[len(lengths) :]


def applicable(thresholds: Iterable[Threshold], source: Source) -> list[Threshold]:
    """A rule that is given twice comes once."""
    return list({each.rule.casefold(): each for each in thresholds if each.applies_to(source)}.values())


def thresholds_in(database: sqlite3.Connection) -> tuple[list[Threshold], list[Threshold]]:
    """Those of the settings that the station last ran with, and those set on the page."""
    from_settings, from_page = stored_thresholds(database)
    if not from_settings and not from_page:
        return [], []
    from .thresholds import Threshold  # pydantic takes a tenth of a second to load

    return [Threshold(**fields) for fields in from_settings], [Threshold(**fields) for fields in from_page]
