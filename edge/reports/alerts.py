"""The one alert that each episode above a threshold raises, and each card that fills.

An alert whose ground is taken away, by a verdict or a replay, is withdrawn. If the ground comes back, so
does the same alert: it is never raised, and so never sent, a second time.
"""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ..store.alerts import is_collector, own_alerts, saturated_cards
from ..store.figures import SourceFigures, sources_in
from ..store.records import Alert
from ..store.rows import put
from .periods import DAY
from .readings import NEAR, Reading, applicable, readings, thresholds_in

if TYPE_CHECKING:
    from .thresholds import Threshold

_NEW = 0  # in place of an id


def update_alerts(
    database: sqlite3.Connection,
    source: str,
    new_id: Callable[[], int],
    changed_from: float | None = None,
    at: float | None = None,
) -> list[Alert]:
    """Brings a source's alerts up to date, in the caller's transaction. Returns those that it raised.

    Args:
        changed_from: After a statement, a replay or a recount, the earliest time that it touched.
        at: The time of the observation just made. By default, the source's latest.
    """
    raised = []
    for known in sources_in(database, source):
        from_settings, from_page = (applicable(each, known) for each in thresholds_in(database))
        if is_collector(database):  # a station raises the alerts of its own thresholds
            theirs = {each.rule.casefold() for each in from_settings}
            thresholds = [each for each in from_page if each.rule.casefold() not in theirs]
        else:
            thresholds = applicable(from_settings + from_page, known)
        figures, earlier = SourceFigures(database, known), own_alerts(database, source, "threshold")
        # A photo that came late changes what is known now; it begins no episode in the past.
        if at is None or changed_from is not None or any(at < (each.ended or each.time) for each in earlier):
            at = figures.last_seen(max(time.time(), at or 0) + DAY)
        changed = (
            [] if at is None else list(_threshold_changes(figures, thresholds, earlier, at, changed_from))
        )
        for alert in (*changed, *_saturation_changes(database, source, at or time.time())):
            if alert.id == _NEW:
                raised.append(alert := alert._replace(id=new_id()))
            put(database, alert)
    return raised


def _threshold_changes(
    figures: SourceFigures,
    thresholds: list[Threshold],
    earlier: list[Alert],
    at: float,
    changed_from: float | None,
) -> Iterator[Alert]:
    """The alerts that are new or have changed. One may come twice; the second holds."""
    rules = {threshold.rule.casefold() for threshold in thresholds}
    for alert in earlier:
        if alert.ended is None and alert.rule.casefold() not in rules:
            yield alert._replace(ended=max(at, alert.time))
    for reading in readings(figures, thresholds, at)[0]:
        threshold, last = reading.threshold, None
        for last in (alert for alert in earlier if alert.rule.casefold() == threshold.rule.casefold()):
            if changed_from is not None and last.time >= changed_from:
                groundless = not _has_ground(figures, threshold, last.time)
                if groundless != last.withdrawn:
                    yield (last := last._replace(withdrawn=groundless))
        if reading.value is not None:
            yield from _next_step(figures, reading, last, at, changed_from is not None)


def _next_step(
    figures: SourceFigures, reading: Reading, last: Alert | None, at: float, is_revision: bool
) -> Iterator[Alert]:
    """Begins, resumes or ends an episode. `is_revision` says that the past may have changed."""
    source, threshold = figures.source.source, reading.threshold
    message = f"{source}: {threshold.describe(reading.value or 0)}; the threshold is {threshold.limit:g}"
    if last and last.ended is None and not last.withdrawn:
        if reading.share < NEAR:
            yield last._replace(ended=max(at, last.time))
    elif last and (at <= last.time or (is_revision and _may_go_on(figures, threshold, last))):
        if reading.over:
            moved = last._replace(time=at, message=message) if last.withdrawn else last
            yield moved._replace(ended=None, withdrawn=False)
    else:
        if last and last.ended is None:
            yield last._replace(ended=at)
        if reading.over:
            yield Alert(_NEW, source, at, "threshold", threshold.rule, message)


def _may_go_on(figures: SourceFigures, threshold: Threshold, alert: Alert) -> bool:
    """Whether an episode's end has lost its ground, or its photo has been given another time."""
    if alert.ended is None:
        return figures.last_seen(alert.time) != alert.time
    return _has_ground(figures, threshold, alert.ended)


def _has_ground(figures: SourceFigures, threshold: Threshold, at: float) -> bool:
    (reading,), _ = readings(figures, [threshold], at)
    return reading.share >= NEAR


def _saturation_changes(database: sqlite3.Connection, source: str, at: float) -> Iterator[Alert]:
    full = {f"card {card.id}": card for card in saturated_cards(database, source)}
    for alert in own_alerts(database, source, "saturated"):
        if (groundless := full.pop(alert.rule, None) is None) != alert.withdrawn:
            yield alert._replace(withdrawn=groundless)
    for rule, card in full.items():
        message = f"{source}: insects cover {card.coverage:.0%} of the card; change it soon"
        yield Alert(_NEW, source, at, "saturated", rule, message)
