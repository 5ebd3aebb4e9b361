"""When cards were hung and photos taken, whatever their clocks say."""

from dataclasses import replace
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from stations import scatter
from traps import DAY, WEEK, Trap, at, camera, hour_of, insects, photo

from pestwatch.edge.counting.trap import CardChange, PhotoTime

YEAR = 365 * DAY


def intervals(trap):
    """How many catches there are of each interval, in hours."""
    hours = [(round((c.since - at(0)) / 3600, 2), round((c.time - at(0)) / 3600, 2)) for c in dated(trap)]
    return {interval: hours.count(interval) for interval in hours}


def dated(trap):
    return [catch for catch in trap.catches.values() if not catch.undated]


@cache
def growing():
    """Ten insects, and two more on each photo, every six hours."""
    return tuple(photo(6 * number, insects(10 + 2 * number)) for number in range(12))


GROWN = [-1] * 10 + sorted(2 * list(range(6, 72, 6)))


def claiming(observation, hour, **more):
    return replace(observation, time=at(hour), **more)


def add(trap, photos, as_a_folder):
    """A folder's photos arrive together, in the order that they claim."""
    for lot in [sorted(photos, key=lambda one: one.time)] if as_a_folder else [[one] for one in photos]:
        trap.add(*lot)
    assert trap.conclusions == trap.replayed()
    return trap


def test_a_catch_came_between_the_last_photo_without_it_and_the_first_with_it():
    trap = Trap([photo(0, insects(6)), photo(24, insects(8)), photo(96, insects(14))])
    assert intervals(trap) == {(0, 24): 2, (24, 96): 6}


@pytest.mark.parametrize("series", ["IMG_", "week {}"])
def test_a_fresh_card_was_hung_when_the_last_was_last_seen(series):
    counts = [30, 21, 44]
    trap = Trap(photo(n * WEEK, insects(count, n), series=series.format(n)) for n, count in enumerate(counts))
    assert [card.hung for card in trap.conclusions.cards] == [None, at(0), at(WEEK)]
    assert intervals(trap) == {(0, WEEK): 21, (WEEK, 2 * WEEK): 44} and len(trap.catches) == 95


def test_each_card_of_a_round_replaces_one_of_the_round_before():
    trap = Trap(
        photo(week * WEEK + n / 2, insects(20 + n, 3 * week + n)) for week in range(3) for n in range(3)
    )
    assert [card.hung for card in trap.conclusions.cards] == [
        *[None] * 3,
        *(at(week * WEEK + n / 2) for week in range(2) for n in range(3)),
    ]


def test_crowded_cards_whose_insects_lie_in_rows_are_told_apart():
    def in_rows(count, seed):
        return np.column_stack([np.multiply(scatter(count, seed), 2.5), [10] * count])

    counts = [30, 35, 14, 42, 60]
    trap = Trap(photo(week * WEEK, in_rows(count, week)) for week, count in enumerate(counts))
    assert list(intervals(trap).values()) == counts[1:]


def test_a_new_trap_replaces_no_card_of_another_that_is_watched():
    north = [photo(hour, insects(9), series="north") for hour in (0, 24)]
    assert not dated(Trap([*north, photo(48, insects(20, 1), series="south")]))


def test_a_full_card_minutes_after_the_last_is_no_outbreak():
    hours = [0, WEEK, WEEK + 0.1]
    assert intervals(Trap(photo(hour, insects(30, n)) for n, hour in enumerate(hours))) == {(0, WEEK): 30}
    watched = [photo(hour, insects(30, n)) for n, hour in [(0, 0), (1, 0.1), (1, 48), (2, 48.1)]]
    assert not dated(Trap(watched))
    assert not dated(Trap([photo(0, []), photo(0.1, insects(40))]))


def test_a_card_is_not_dated_from_last_autumn():
    trap = Trap([photo(-200 * DAY, insects(9)), photo(0, insects(12, 1))])
    assert (trap.hours, trap.overruled) == ([-1] * 21, {})


def test_the_user_may_say_beforehand_when_a_card_was_hung():
    trap = Trap(statements=[CardChange(at(0)), CardChange(at(WEEK + 48))])
    trap.add(photo(WEEK, insects(20)))
    trap.add(photo(2 * WEEK, insects(30, 1)))
    assert intervals(trap) == {(0, WEEK): 20, (WEEK + 48, 2 * WEEK): 30}


def test_the_old_card_may_be_photographed_just_after_the_change():
    changes = [CardChange(at(week * WEEK - 0.1)) for week in (1, 2)]
    trap = Trap((photo(week * WEEK, insects(20, week)) for week in range(3)), changes)
    assert intervals(trap) == {(0, WEEK): 20, (WEEK, 2 * WEEK): 20}


@pytest.mark.parametrize("as_a_folder", [False, True])
@pytest.mark.parametrize(
    "claim",
    [
        {"hour": hour_of(2036, 2, 7)},
        {"hour": hour_of(1970, 1, 1)},
        {"hour": -YEAR},
        {"hour": -30 * DAY},
        {"hour": 30 * DAY},
        {"hour": 20 * WEEK, "doubtful": True},
        {"hour": 3 * WEEK, "received": at(100)},
    ],
    ids=["2036", "1970", "last year", "last month", "next month", "a copy", "not yet"],
)
def test_one_absurd_time_is_overruled(claim, as_a_folder):
    photos = growing()
    trap = add(Trap(), [*photos[:4], claiming(photos[3], **claim), *photos[4:]], as_a_folder)
    (hour,) = trap.overruled.values()
    assert (trap.hours, 18 <= hour < 24) == (GROWN, True)
    assert [card.last_seen for card in trap.cards.values()] == [at(66)]


def test_a_copy_of_an_old_cards_photo_goes_to_that_card():
    photos = [*growing()[:3], photo(WEEK, insects(20, 1))]
    trap = Trap([*photos, claiming(photos[2], 20 * WEEK, doubtful=True)], [CardChange(at(13))])
    assert (len(trap.catches), trap.overruled, trap.placements[5].card) == (34, {5: 12}, 1)


@pytest.mark.parametrize("as_a_folder", [False, True])
@pytest.mark.parametrize("start", [hour_of(2020, 1, 1), hour_of(2019, 5, 17), hour_of(2036, 2, 7)])
@pytest.mark.parametrize("wrong", [range(6, 12), range(4, 8), range(4)], ids=["last", "middle", "first"])
def test_a_cameras_clock_is_wrong_for_a_while(wrong, start, as_a_folder):
    photos = [
        claiming(one, start + 6 * (n - wrong[0])) if n in wrong else one for n, one in enumerate(growing())
    ]
    trap = add(Trap(), photos, as_a_folder)
    assert (trap.hours, sorted(trap.overruled.values())) == (GROWN, [6 * n for n in wrong])


def test_a_clock_resets_twice_and_the_card_is_changed_with_the_battery():
    new_year = hour_of(2020, 1, 1)
    reset = [photo(new_year + 6 * (n % 2), insects(2 * n + 4, 1)) for n in range(4)]
    trap = add(Trap(), [*growing()[:3], *reset], as_a_folder=False)
    assert trap.overruled == {4: 18, 5: 24, 6: 30, 7: 36}
    assert trap.hours == GROWN[:14] + [18] * 4 + [24, 24, 30, 30, 36, 36]


@pytest.mark.parametrize("leap", [YEAR, 10 * DAY])
def test_a_system_clock_leaps_ahead_and_is_set_right(leap):
    hours = [6 * n + leap * (4 <= n < 7) for n in range(12)]
    photos = [claiming(one, hour, received=at(hour)) for one, hour in zip(growing(), hours, strict=True)]
    trap = add(Trap(), photos, as_a_folder=False)
    assert (trap.hours, trap.overruled) == (GROWN, {5: 24, 6: 30, 7: 36})


def test_a_stated_time_stands_and_carries_the_rest_of_its_clocks_photos():
    new_year = hour_of(2020, 1, 1)
    trap = Trap([*growing()[:4], *(claiming(one, new_year + 6 * n) for n, one in enumerate(growing()[4:6]))])
    trap.restate(PhotoTime(5, at(40)))
    assert (trap.hours, trap.overruled) == ([*GROWN[:16], 40, 40, 46, 46], {6: 46})


def last_week(trap, end=WEEK):
    return sorted(catch for catch in trap.catches.values() if catch.time < at(end))


@pytest.mark.parametrize("seed", range(3))
def test_a_finished_week_never_changes_by_itself(seed):
    random, stuck, trap = np.random.default_rng(seed), insects(50, seed), Trap()
    for number, hour in enumerate(range(WEEK - 60, WEEK + 100, 12)):
        there = stuck[: 20 + 2 * number]
        found = there[random.random(len(there)) < np.linspace(0.4, 1, 50)[: len(there)] + 0.3]
        scores, labels = random.uniform(0.3, 1, len(found)), random.integers(0, 2, len(found))
        trap.add(photo(hour, there, found, camera(*random.uniform(-9, 9, 2)), score=scores, label=labels))
        if hour < WEEK:
            figure = last_week(trap)
        assert last_week(trap) == figure
    assert len(figure) > 15 and len(trap.catches) > 35


def test_weeks_end_in_the_traps_time_zone():
    stuck = insects(7)
    photos = [photo(WEEK - 9 + 2 * n, stuck if n == 1 else stuck[:6]) for n in range(3)]
    assert len(Trap(photos).catches) == 6  # it only walked by
    assert len(Trap(photos, zone=ZoneInfo("Asia/Dhaka")).catches) == 7  # but there, the week was over


def test_an_insect_that_is_found_after_its_week_joins_the_total_undated():
    stuck = insects(8)
    trap = Trap([photo(0, stuck[:6]), photo(24, stuck, stuck[:6])])
    for hour in range(WEEK, WEEK + 4):
        trap.add(photo(hour, stuck))
    assert (trap.hours, len(last_week(trap))) == ([-1] * 8, 6)
