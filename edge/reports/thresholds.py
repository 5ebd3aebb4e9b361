"""Action thresholds: those of the settings, and those set on the page."""

from __future__ import annotations

import hashlib
from typing import Any, Literal

from pydantic import Field, model_validator

from ..core.durations import Duration, spoken
from ..core.validation import Section
from ..store.alerts import change_page_thresholds
from ..store.records import Source
from ..store.store import Store
from .periods import DAY
from .rates import Arrivals
from .readings import thresholds_in

_LEAST_EFFORT = 0.25  # of the window; else one insect in the first minutes is a huge rate


class Threshold(Section):
    label: str | None = Field(default=None, alias="class")
    """A class, or a name that a user gave or taught, in any case. By default, all insects together."""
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
        if not 0.001 <= self.limit <= 1e9:
            raise ValueError("give a limit between 0.001 and 1000000000")
        if self.window != "card" and self.window < 1:
            raise ValueError("give a window of a second or more")
        return self

    @property
    def limit(self) -> float:
        return self.count or self.per_day or 0

    @property
    def per_day_limit(self) -> float | None:
        """The steady rate that reaches it."""
        return None if self.window == "card" else self.per_day or self.limit * DAY / self.window

    @property
    def rule(self) -> str:
        return self.describe(self.limit)

    @property
    def key(self) -> str:
        """The same for thresholds that differ only in their limit."""
        subject = (
            (self.camera or "").casefold(),
            (self.label or "").casefold(),
            self.window == "card" or float(self.window),
        )
        return hashlib.sha256(ascii(subject).encode()).hexdigest()[:16]

    def describe(self, value: float) -> str:
        """Such as "14 whitefly in 1 day"."""
        insects = f"{round(value, 1) or value:g} {self.label or 'insects'}"
        if self.window == "card":
            return f"{insects} on the card"
        return f"{insects} {'a day over' if self.per_day else 'in'} {spoken(self.window)}"

    def names(self, label: str) -> bool:
        return not self.label or self.label.casefold() == label.casefold()

    def applies_to(self, source: Source) -> bool:
        if self.camera is not None and self.camera.casefold() != source.source.casefold():
            return False
        if self.window == "card":
            return source.mode == "trap"
        return not (self.per_day and source.mode == "present")

    def value_in(self, window: Arrivals | None) -> float | None:
        """What is held against the limit, given the arrivals in its window."""
        if window is None or self.window == "card":
            return None
        new = sum(amount for label, amount in window.by_label.items() if self.names(label))
        return round(new * DAY / max(window.seconds, _LEAST_EFFORT * self.window) if self.per_day else new, 4)


def thresholds_of(store: Store) -> list[Threshold]:
    """All that are in force."""
    with store.reading() as database:
        return [threshold for kept in thresholds_in(database) for threshold in kept]


def page_thresholds(store: Store) -> list[Threshold]:
    with store.reading() as database:
        return thresholds_in(database)[1]


def add_threshold(store: Store, threshold: Threshold) -> None:
    """It replaces any that was set on the page with the same key."""
    added = threshold.model_dump(mode="json")
    change_page_thresholds(store, lambda kept: [*_without(threshold.key, kept), added])


def remove_threshold(store: Store, key: str) -> None:
    change_page_thresholds(store, lambda kept: _without(key, kept))


def _without(key: str, thresholds: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [fields for fields in thresholds if Threshold(**fields).key != key]
