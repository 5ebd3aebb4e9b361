import numpy as np
import pytest
from catches import DAY, HOUR, JUNE, Trap, empty_store

from pestwatch.edge.reports.overview import overdue_traps, overview
from pestwatch.edge.reports.tally import tally
from pestwatch.edge.store.records import Batch, Card, Effort, Event, Look, Source, Statement
from pestwatch.edge.store.statements import state, undo


def standing(store, day):
    (found,) = overview(store, JUNE + day * DAY).standings
    return found


def test_the_worst_comes_first(tmp_path):
    with empty_store(tmp_path, {"class": "FLY", "per_day": 5, "window": "7d"}) as store:
        weeks = {
            "a": (7, 7),
            "b": (70, 30),
            "c": (7, 42),
            "d": (7, 70),
            "full": (0, 0),
            "late": (),
            "new": None,
        }
        for name, counts in weeks.items():
            trap = Trap(store, name, ("fly", "moth"))
            for week, new in enumerate(() if counts is None else (3, *counts)):
                trap.photo(7 * week, {"fly": new, "moth": 14}, fresh=True)
            if name == "full":
                store.commit(Batch(amendments=[(Card, trap.card, {"saturated": True})]))
        found = overview(store, JUNE + 17 * DAY, weeks=4)
        assert overdue_traps(store, JUNE + 17 * DAY) == ["late"]
        by_week = tally(store, "week", start=found.starts[0], end=found.ends[-1], source="d").series[0]
    assert [(each.source, each.state, each.trend) for each in found.standings] == [
        ("d", "over", "rising"),
        ("c", "over", "rising"),
        ("late", "overdue", None),
        ("full", "full", "steady"),
        ("b", "near", "falling"),
        ("new", "unrated", None),
        ("a", "fine", "steady"),
    ]
    worst = found.standings[0]
    assert (worst.rates, worst.previous_rates) == ({"fly": 10, "moth": 2}, {"fly": 1, "moth": 2})
    assert (worst.share, worst.daily_limit("Fly"), worst.daily_limit("moth"), worst.daily_limit()) == (
        2,
        5,
        None,
        None,
    )
    assert (worst.card.total, worst.card.card.hung, worst.last_seen) == (84, JUNE + 7 * DAY, JUNE + 14 * DAY)
    np.testing.assert_equal(worst.weekly("fly").per_day, by_week.per_day)
    np.testing.assert_equal(worst.weekly().per_day, [np.nan, np.nan, 3, 12])
    np.testing.assert_equal(worst.weekly("aphid").count, [np.nan, 0, 0, 0])


@pytest.mark.parametrize(
    ("days", "in_time", "late"),
    [
        ([0, 1, 2, 3, 4], 3.2, 4),  # weekdays
        ([7 * week + minute / 1440 for week in range(4) for minute in range(6)], 10, 14),  # rounds
        ([hour / 24 for hour in range(48)], 0.7, 1.5),  # a camera
        ([0], 10, 21),
    ],
)
def test_a_trap_is_overdue_by_its_own_habit(store, days, in_time, late):
    trap = Trap(store)
    for day in days:
        trap.photo(day)
    assert [standing(store, days[-1] + wait).overdue for wait in (in_time, late)] == [False, True]


def test_photos_from_the_future_or_of_no_date_are_counted_apart(store):
    trap = Trap(store)
    for day in (0, 1, 2):
        trap.photo(day, 4)
    trap.photo(2.2, 9, doubtful=True)
    trap.photo(1800, 1)
    found = standing(store, 2.5)
    assert (found.last_seen, found.rates, found.doubtful_looks) == (JUNE + 2 * DAY, {"fly": 4}, 2)


def test_a_full_card_is_no_longer_so_once_its_change_is_declared(store):
    trap = Trap(store)
    trap.photo(0)
    store.commit(Batch(amendments=[(Card, trap.card, {"saturated": True})]))
    step = state(store, Statement(kind="card changed", source="trap", at=JUNE + HOUR))
    assert standing(store, 1).state == "unrated"
    undo(store, step)
    assert standing(store, 1).state == "full"


def test_cameras_stand_beside_traps(tmp_path):
    with empty_store(tmp_path, {"count": 3, "window": "2d"}) as store:
        new = store.new_id
        known = [Source(new(), "hive", "visits", '["bee"]'), Source(new(), "leaf", "present", '["mite"]')]
        visits = [
            Event(new(), "hive", "visit", JUNE + hour * HOUR, "bee", 1, 0, 0, 9, 9, "m") for hour in (1, 2)
        ]
        looks = [Look(new(), "leaf", JUNE + n, counts=f'[["","mite",{n}]]') for n in (2, 6)]
        store.commit(Batch([*known, *visits, *looks, Effort(new(), "hive", JUNE, 12 * HOUR)]))
        now, later = (overview(store, JUNE + days * DAY).standings for days in (1, 30))
    assert [(each.source, each.state, each.rates) for each in now] == [
        ("leaf", "over", {"mite": 4}),
        ("hive", "fine", {"bee": 4}),
    ]
    assert [(each.state, each.stale, each.overdue) for each in later] == [("unrated", True, False)] * 2


@pytest.mark.parametrize(("first", "last"), [(-9, 40), (3, 17), (8, 9)])
def test_weeks_that_are_summed_from_a_tallys_days_are_those_of_the_store(tmp_path, first, last):
    with empty_store(tmp_path) as store:
        trap, random = Trap(store, "a", ("fly", "moth")), np.random.default_rng(last)
        for day in range(24):
            trap.photo(day, {"fly": int(random.integers(4)), "moth": int(random.integers(1, 3))})
        days = tally(store, start=JUNE + first * DAY, end=JUNE + last * DAY)
        summed, read = (overview(store, JUNE + 24 * DAY, 5, sums=sums) for sums in (days.sums, None))
    np.testing.assert_equal(*([vars(each) for each in found.standings[0].weeks] for found in (summed, read)))
    assert np.nansum(read.standings[0].weekly().count) > 24
