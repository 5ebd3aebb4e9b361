"""Rates come from the intervals in which the catches arrived."""

import numpy as np
import pytest
from catches import DAY, HOUR, JUNE, Trap, empty_store

from pestwatch.edge.reports.formats import csv_text, shown_series, table
from pestwatch.edge.reports.rates import spread_per_day
from pestwatch.edge.reports.tally import tally, today
from pestwatch.edge.store.records import Batch, Effort, Event, Look, Source


def figures(store, *names, by="day"):
    return [(int(row["start"][8:10]), *(row[name] for name in names)) for row in tally(store, by).rows()]


def test_a_fresh_card_each_week_has_trap_days_and_a_rate(store):
    trap = Trap(store)
    for week, new in enumerate((132, 105, 203, 0)):
        trap.photo(7 * week + 0.4, new, fresh=True)
    assert figures(store, "count", "undated", "trap_days", "per_day", "observed_hours", by="week") == [
        (1, 132, 132, 0, None, 0),
        (8, 105, 0, 7, 15, 168),
        (15, 203, 0, 7, 29, 168),
        (22, 0, 0, 7, 0, 168),
    ]


def test_a_day_between_two_photos_is_a_gap_with_a_rate_over_the_interval(store):
    trap = Trap(store)
    trap.photo(20 / 24)
    trap.photo(2 + 7 / 24, 35)
    assert figures(store, "count", "observed_hours", "per_day") == [(1, 0, 4, None), (3, 35, 7, 24)]
    (spread,) = spread_per_day(store, tally(store, start=JUNE, end=JUNE + 4 * DAY))
    assert spread.tolist() == pytest.approx([24, 24, 24, np.nan], nan_ok=True)


def test_a_few_seconds_give_no_daily_rate(store):
    trap = Trap(store)
    for second in range(8):
        trap.photo(0.5 + second / DAY, 2)
    video = [Source(store.new_id(), "video", "visits", '["bee"]'), Effort(store.new_id(), "video", JUNE, 20)]
    store.commit(
        Batch([*video, Event(store.new_id(), "video", "visit", JUNE + 3, "bee", 1, 0, 0, 9, 9, "m")])
    )
    assert figures(store, "count", "per_day") == [(1, 16, None), (1, 1, None)]
    assert np.isnan(spread_per_day(store, tally(store))).all()


def test_doubtful_times_give_no_rate_and_spoil_no_other_day(store):
    trap = Trap(store)
    for day in range(4):
        trap.photo(day + 0.5, 3, doubtful=day == 3)
    assert figures(store, "count", "doubtful", "per_day") == [
        (1, 3, 0, None),
        (2, 3, 0, 3),
        (3, 3, 0, 3),
        (4, 3, 3, None),
    ]


def test_missing_truncated_and_zero_are_three_results(store):
    trap = Trap(store)
    for day, new in ((0, 0), (1, 0), (3, 300)):
        trap.photo(day + 0.5, new, truncated=day == 3)
    trap.photo(2.5, problem="too dark")
    result = tally(store)
    assert figures(store, "count", "truncated") == [(1, 0, False), (2, 0, False), (4, 300, True)]
    assert [row[1] for row in table(result, shown_series(result)["trap"])] == [
        "fly",
        "0",
        "0",
        "gap",
        "300+",
        "300+",
    ]
    assert [line.split(",")[-1] for line in csv_text(result).split()] == [
        "truncated",
        "False",
        "False",
        "True",
    ]


def test_truncated_video_and_samples_are_flagged(store):
    new = store.new_id
    known = [Source(new(), "hive", "visits", '["bee"]'), Source(new(), "leaf", "present", '["mite"]')]
    efforts = [Effort(new(), "hive", JUNE + day * DAY, DAY, truncated=day == 0) for day in (0, 1)]
    looks = [
        Look(new(), "leaf", JUNE + day * DAY, counts='[["","mite",9]]', truncated=day == 1) for day in (0, 1)
    ]
    store.commit(Batch([*known, *efforts, *looks]))
    assert [(row["source"], row["start"][9]) for row in tally(store).rows() if row["truncated"]] == [
        ("hive", "1"),
        ("leaf", "2"),
    ]


def test_names_that_differ_only_in_case_are_one_class(store):
    trap = Trap(store, classes=("Fungus gnat",))
    trap.photo(0)
    trap.photo(1, {"Fungus gnat": 2, "fungus GNAT": 3})
    assert [(row["class"], row["count"]) for row in today(store, JUNE + DAY).rows()] == [("Fungus gnat", 5)]


@pytest.mark.parametrize("seed", range(6))
def test_any_season_adds_up(tmp_path, seed):
    """Against sums made photo by photo, with uneven waits, dark photos, fresh cards and overlapping video."""
    random, expected, found = np.random.default_rng(seed), np.zeros(200), 0
    with empty_store(tmp_path) as store:
        trap, before = Trap(store), 0.0
        trap.photo(before, 5)
        for day in np.cumsum(
            random.choice([0.01, 0.2, 1, 1, 3, 8], 25) * random.uniform(0.9, 1.1, 25)
        ).tolist():
            if random.random() < 0.15:
                trap.photo(day, problem="too dark")
                continue
            trap.photo(day, new := int(random.integers(9)), fresh=random.random() < 0.3)
            overlap = np.minimum(np.arange(1, 201), day) - np.maximum(np.arange(200), before)
            expected, found, before = expected + new * overlap.clip(0) / (day - before), found + new, day
        videos = [Effort(store.new_id(), "cam", JUNE + random.uniform(0, DAY), DAY) for _ in range(4)]
        store.commit(Batch([Source(store.new_id(), "cam", "visits", '["bee"]'), *videos]))

        days = tally(store, start=JUNE, end=JUNE + int(before) * DAY, source="trap")
        assert spread_per_day(store, days)[0] == pytest.approx(expected[: int(before)], abs=1e-4)
        for by, hours in (("hour", 1), ("day", 24), ("week", 168)):
            rows = tally(store, by).rows()
            assert max(row["observed_hours"] for row in rows) <= hours
            of_trap = [row for row in rows if row["source"] == "trap"]
            assert sum(row["trap_days"] for row in of_trap) == pytest.approx(before, abs=1e-4)
            assert sum(row["count"] - row["undated"] for row in of_trap) == found
            photos = store.records(Look, "problem = ''")
            assert len(of_trap) == len({(look.time - JUNE) // (hours * HOUR) for look in photos})
