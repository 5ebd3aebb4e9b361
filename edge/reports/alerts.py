"""Action thresholds, and the one alert that each episode above one raises."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from pydantic import Field, model_validator

from ..core.durations import Duration, spoken
from ..core.validation import Section
from ..store.records import Alert, Card, Source
from ..store.review import COUNTS, LABEL, REVIEWED_EVENTS
from ..store.store import Store, amend, put, select
from .periods import DAY
from .tally import series_of

_ENDS_BELOW = 0.8  # of the threshold, so that a number that hovers around it is one episode
_LEAST_EFFORT = 0.25  # of the window; else one insect in the first minutes is a huge rate


class Threshold(Section):
    label: str | None = Field(default=None, alias="class")
    """By default, all classes together."""
    camera: str | None = None
    """By default, each camera on its own."""
    count: float | None = Field(default=None, gt=0)
    per_day: float | None = Field(default=None, gt=0)
    window: Literal["card"] | Duration = DAY

    @model_validator(mode="after")
    def _has_one_limit(self) -> Threshold:
        if (self.count is None) == (self.per_day is None):
            raise ValueError("give either count or per_day")
        if self.window == "card" and self.per_day:
            raise ValueError("a card's threshold is a count; for per_day give a window such as 7d")
        return self

    @property
    def limit(self) -> float:
        return self.count or self.per_day or 0

    def describe(self, value: float) -> str:
        """Such as "14 whitefly in 1 day"."""
        insects = f"{round(value, 1):g} {self.label or 'insects'}"
        if self.window == "card":
            return f"{insects} on the card"
        return f"{insects} {'a day over' if self.per_day else 'in'} {spoken(self.window)}"

    def applies_to(self, source: Source) -> bool:
        if self.camera not in (None, source.source):
            return False
        return (
            source.mode == "trap"
            if self.window == "card"
            else not (self.per_day and source.mode == "present")
        )

    def measure(self, database: sqlite3.Connection, source: Source, time: float) -> float | None:
        """What is held against the limit at that time; None if nothing was observed."""
        if self.window == "card":
            latest = (
                "SELECT card FROM looks WHERE source = ?1 AND time <= ?2 AND card ORDER BY time DESC LIMIT 1"
            )
            on_card = f"card = ({latest}) AND {COUNTS} AND (?3 IS NULL OR {LABEL} = ?3)"
            sql = f"SELECT count(*) FROM {REVIEWED_EVENTS} WHERE {on_card}"
            return float(database.execute(sql, (source.source, time, self.label)).fetchone()[0])
        end = np.array([time + 0.001])
        series = series_of(database, source, "insects", end - self.window, end)
        if not series or np.isnan(series[0].count[0]):
            return None
        new = float(sum(one.count[0] - one.undated[0] for one in series if self.label in (None, one.label)))
        days = max(float(series[0].trap_days[0]), _LEAST_EFFORT * self.window / DAY)
        return new / days if self.per_day else new


def thresholds_of(store: Store) -> list[Threshold]:
    """Those that the station last ran with."""
    return [Threshold(**fields) for fields in store.note("thresholds", [])]


def update_alerts(
    database: sqlite3.Connection,
    thresholds: Sequence[Threshold],
    source: Source,
    time: float,
    new_id: Callable[[], int],
) -> list[Alert]:
    """Begins and ends episodes. Returns the alerts that it raised."""
    raised = []
    for threshold in thresholds:
        if not threshold.applies_to(source):
            continue
        rule = threshold.describe(threshold.limit)
        same = "source = ? AND kind = 'threshold' AND rule = ? ORDER BY id DESC LIMIT 1"
        last = next(iter(select(database, Alert, same, source.source, rule)), None)
        if last and time < (last.ended or last.time):  # a photo that came late
            continue
        if (value := threshold.measure(database, source, time)) is None:
            continue
        if last and last.ended is None:
            if value < _ENDS_BELOW * threshold.limit:
                amend(database, Alert, last.id, ended=time)
        elif value >= threshold.limit:
            message = f"{source.source}: {threshold.describe(value)}; the threshold is {threshold.limit:g}"
            raised.append(Alert(new_id(), source.source, time, "threshold", rule, message))
    for card in select(database, Card, "source = ? AND saturated AND NOT withdrawn", source.source):
        rule = f"card {card.id}"
        if not select(database, Alert, "kind = 'saturated' AND rule = ?", rule):
            message = f"{source.source}: insects cover {card.coverage:.0%} of the card; change it soon"
            raised.append(Alert(new_id(), source.source, time, "saturated", rule, message))
    for alert in raised:
        put(database, alert)
    return raised
