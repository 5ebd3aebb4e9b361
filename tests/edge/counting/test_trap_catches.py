"""The trap counter on drawn cards, with a detector that errs as each test needs."""

import itertools

import cv2
import numpy as np
import pytest
from traps import Trap, at, camera, insects, photo

from pestwatch.edge.counting.trap import CardChange


def dim(share):
    return lambda image: (image * share).astype(np.uint8)


def fog(image):
    return cv2.convertScaleAbs(cv2.blur(image, (15, 15)), alpha=0.4, beta=120)


def leaf(image):
    image[:, :520] = (40, 130, 60)
    return image


def test_insects_of_the_first_photo_are_undated_and_later_ones_dated():
    trap = Trap(photo(hour, insects(count)) for hour, count in enumerate([3, 3, 5, 5, 6]))
    assert trap.hours == [-1, -1, -1, 2, 2, 4]


def test_a_clean_card_dates_its_first_insects():
    trap = Trap([photo(0, []), photo(1, []), photo(2, insects(10))])
    assert (trap.hours, len(trap.cards)) == ([2] * 10, 1)


def test_missed_detections_change_nothing():
    stuck = insects(20)
    trap = Trap(
        photo(hour, stuck, np.delete(stuck, np.s_[hour % 4 :: 4], 0) if hour else None) for hour in range(9)
    )
    assert trap.hours == [-1] * 20 and len(trap.keys_ever) == 20


def test_an_insect_that_is_found_late_is_dated_by_its_pixels():
    stuck = insects(8)
    shown = [6, 6, 7, 7, 8, 8, 8, 8]
    trap = Trap(
        photo(hour, stuck[:count], stuck[: count if hour == 7 else 5]) for hour, count in enumerate(shown)
    )
    assert trap.hours == [-1] * 6 + [2, 4]


def test_a_big_insect_on_an_old_speck_is_new():
    stuck = insects(5)
    trap = Trap([photo(0, [*stuck, (40, 40, 1.5)], stuck), photo(1, [*stuck, (40, 40, 8)])])
    assert trap.hours == [-1] * 5 + [1]


def test_the_class_is_a_vote():
    trap = Trap(photo(hour, insects(4), label=label) for hour, label in enumerate([1, 0, 0, 1, 0, 0, 1]))
    assert [catch.label for catch in trap.catches.values()] == ["fly"] * 4


def test_votes_follow_their_names_into_another_model():
    trap = Trap([photo(hour, insects(4), label=1) for hour in range(3)])
    trap.add(photo(3, insects(5), classes=("wasp",), model="another"))
    assert sorted(catch.label for catch in trap.catches.values()) == ["moth"] * 4 + ["wasp"]


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (fog, "fogged"),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 12), "fogged"),
        (lambda image: np.full_like(image, 190), "fogged"),
    ],
)
def test_a_spoiled_photo_is_a_gap(edit, problem):
    trap = Trap([photo(0, insects(10)), photo(1, insects(11), [], edit=edit), photo(2, insects(12))])
    assert (trap.problems, trap.hours, len(trap.cards)) == (["", problem, ""], [-1] * 10 + [2, 2], 1)


def test_changing_light_and_a_shadow_change_nothing():
    def shadow(image):
        image[:, 300:] //= 2
        return image

    trap = Trap(
        photo(hour, insects(12), edit=edit) for hour, edit in enumerate([None, dim(0.4), shadow, None])
    )
    assert trap.hours == [-1] * 12 and not any(trap.problems)


@pytest.mark.parametrize("count", [1, 2, 3, 6, 120])
def test_a_knock_is_followed(count):
    trap = Trap([photo(0, insects(count)), photo(1, insects(count + 1), view=camera(41, -23))])
    assert (trap.hours, len(trap.cards)) == ([-1] * count + [1], 1)


@pytest.mark.parametrize(
    "view",
    [camera(10, 5, 4), camera(degrees=180), camera(degrees=90, zoom=0.7), camera(-20, 9, 20, 0.8, 1e-4)],
)
def test_a_card_photographed_by_hand_is_known(view):
    trap = Trap([photo(0, insects(15)), photo(24, insects(40), view=view), photo(48, insects(41))])
    assert trap.hours == [-1] * 15 + [24] * 25 + [48]


def test_insects_knocked_out_of_view_are_kept_and_known_again():
    trap = Trap(
        photo(hour, insects(40), view=camera(dx)) for hour, dx in enumerate([0, 260, 260, 260, 260, 0])
    )
    assert trap.hours == [-1] * 40 and len(trap.keys_ever) == 40


def test_what_a_knock_uncovers_is_of_unknown_date():
    stuck = [*insects(8), (-30, 300, 6)]
    assert Trap([photo(0, stuck), photo(1, stuck, view=camera(60))]).hours == [-1] * 9


def test_another_resolution_is_the_same_card():
    assert Trap([photo(0, insects(9)), photo(1, insects(10), size=(1600, 1200))]).hours == [-1] * 9 + [1]


def test_a_printed_grid_hides_neither_a_knock_nor_a_change_of_card():
    def grid(dx):
        def draw(image):
            for offset in range(2):
                image[offset::50], image[:, dx + offset :: 50] = 40, 40
            return image

        return draw

    first = [photo(0, insects(14), edit=grid(0)), photo(1, insects(15), view=camera(17), edit=grid(17))]
    trap = Trap([*first, photo(2, insects(3, seed=1), edit=grid(17))])
    assert (trap.hours, len(trap.cards)) == ([-1] * 14 + [1, 2, 2, 2], 2)


@pytest.mark.parametrize("step", [3, 11, 25])
def test_an_insect_that_creeps_is_one(step):
    trap = Trap(photo(hour, [*insects(6), (60 + step * hour, 40, 6)]) for hour in range(8))
    assert trap.hours == [-1] * 7 and len(trap.keys_ever) == 7


def test_insects_that_all_creep_are_still_the_same():
    steps = np.random.default_rng(0).uniform(-4, 4, (6, 12, 3)) * (1, 1, 0)
    trap = Trap(photo(hour, insects(12) + moved) for hour, moved in enumerate(steps.cumsum(axis=0)))
    assert trap.hours == [-1] * 12


def test_a_walker_is_withdrawn_but_an_insect_that_falls_off_stays_caught():
    stuck, walker, faller = [*insects(6)], (40, 40, 6), (760, 560, 6)
    photos = [stuck, [*stuck, walker, faller], [*stuck, faller], *[stuck] * 6]
    assert Trap(itertools.starmap(photo, enumerate(photos))).hours == [-1] * 6 + [1]


def test_false_boxes_do_not_pile_up_over_a_long_season():
    random, stuck, trap = np.random.default_rng(0), insects(70), Trap()
    for hour in range(80):
        one_off = (*random.uniform(50, 550, 2), 5)
        false = [
            *stuck[20:][random.random(50) < 0.04],
            one_off,
        ]  # specks that are sometimes taken for insects
        trap.add(photo(hour, stuck, [*stuck[:20], *false], score=[0.8] * 20 + [0.35] * len(false)))
    for hour in (80, 81):
        trap.add(photo(hour, stuck, stuck[:20]))
    assert trap.hours == [-1] * 20


def test_a_settled_insect_stays_when_the_model_stops_seeing_it():
    stuck = insects(6)
    assert len(Trap(photo(hour, stuck, stuck[: 6 if hour < 8 else 4]) for hour in range(20)).catches) == 6


@pytest.mark.parametrize(("fresh", "hour"), [(0, 1), (1, 1), (30, -1)])
def test_a_change_of_card_is_recognised(fresh, hour):
    trap = Trap([photo(0, insects(30)), photo(1, insects(fresh, 1)), photo(2, insects(fresh + 2, 1))])
    assert (trap.hours, len(trap.cards)) == ([-1] * 30 + [hour] * fresh + [2, 2], 2)


def test_dirt_on_the_lens_does_not_hide_a_change_of_card():
    dirt = insects(25, seed=9) * (1, 1, 0.5)
    cards = [insects(20), insects(2, seed=1)]
    trap = Trap(photo(hour, [*dirt, *stuck], stuck) for hour, stuck in enumerate(cards))
    assert (trap.hours, len(trap.cards)) == ([-1] * 20 + [1, 1], 2)


def test_a_leaf_before_the_lens_costs_nothing():
    stuck = insects(30)
    hidden = [photo(hour, stuck, stuck[stuck[:, 0] > 525], edit=leaf) for hour in range(1, 7)]
    trap = Trap([photo(0, stuck), *hidden, photo(7, insects(31))])
    assert (trap.hours, len(trap.cards)) == ([-1] * 30 + [7], 1)


def test_a_blank_view_between_two_photos_of_a_card_was_no_card():
    trap = Trap([photo(0, insects(10)), photo(1, []), photo(2, insects(11))])
    assert (trap.hours, len(trap.cards)) == ([-1] * 10 + [2], 1)


def test_a_declared_change_is_never_matched_across():
    trap = Trap([photo(0, insects(5)), photo(2, insects(5)), photo(0.5, insects(5))], [CardChange(at(1))])
    assert (trap.hours, len(trap.cards)) == ([-1] * 5 + [2] * 5, 2)


def test_declaring_a_change_that_was_recognised_counts_nothing_twice():
    trap = Trap(
        [photo(0, insects(9)), photo(1, []), photo(2, insects(4, 1)), photo(4, insects(4, 1))],
        [CardChange(at(3))],
    )
    assert (trap.hours, len(trap.cards)) == ([-1] * 9 + [2] * 4, 2)


def test_a_change_that_is_declared_soon_after_a_recognised_one_parts_cards_that_look_alike():
    photos = [photo(0, insects(9)), photo(1, []), photo(4, []), photo(5, insects(2, 1))]
    trap = Trap(photos, [CardChange(at(3))])
    assert [card.hung for card in trap.conclusions.cards] == [None, at(0), at(3)]


def test_a_catch_that_the_model_misses_is_still_boxed_and_one_that_fell_off_is_not():
    stuck = insects(9)
    trap = Trap(photo(hour, stuck) for hour in range(3))
    (update,) = trap.add(photo(3, stuck[1:], stuck[2:], camera(20, -10), size=(1600, 1200))).cards
    assert len(trap.catches) == 9 and sorted(update.in_view) == [(1, row) for row in range(1, 9)]
    assert np.reshape(update.in_view[1, 1], (2, 2)).mean(axis=0) == pytest.approx(
        2 * stuck[1, :2] + (40, -20), abs=1
    )


def test_photos_of_several_traps_may_take_turns():
    trap = Trap(photo(day * 24 + seed, insects(5 + 3 * day, seed)) for day in range(3) for seed in range(5))
    assert (len(trap.catches), trap.hours.count(-1), len(trap.cards)) == (55, 25, 5)


def pose(tilt, turn, zoom):
    """Of a phone, in degrees, about the middle of the card."""
    centred, rotation = camera(-400, -300), cv2.Rodrigues(np.radians([tilt, 0.0, 0]))[0]
    rotation[:, 2] = 0, 0, 640
    lens = cv2.Rodrigues(np.radians([0.0, 0, turn]))[0] @ np.diag([zoom, zoom, 1 / 640])
    return np.linalg.inv(centred) @ lens @ rotation @ centred


@pytest.mark.parametrize("view", [(30, 0, 0.8), (-30, 115, 0.5), (30, 250, 2)])
def test_a_card_is_known_under_tilt_turn_and_zoom(view):
    trap = Trap([photo(0, insects(70)), photo(24, insects(80), view=pose(*view)), photo(48, insects(80))])
    assert (len(trap.cards), len(trap.catches), trap.hours.count(-1)) == (1, 80, 70)


def test_a_slanting_photo_on_which_the_model_finds_fewer_withdraws_none():
    stuck = insects(40)
    slanting = [photo(n, stuck, stuck[7:], pose(25, 180 * n, 0.9), score=0.4) for n in (1, 3)]
    assert Trap([photo(0, stuck, score=0.4), *slanting]).hours == [-1] * 40


def test_a_card_that_bows_is_counted_once():
    def bowed(pixels, stuck):
        waves = np.sin(np.pi * stuck[:, 1::-1] / (600, 800)) * (1, 0.6)
        return stuck + np.pad(pixels * waves, ((0, 0), (0, 1)))

    trap = Trap(photo(n, bowed(pixels, insects(60 + n))) for n, pixels in enumerate([0, 20, -20, 12, -6]))
    assert (trap.hours, len(trap.keys_ever)) == ([-1] * 60 + [1, 2, 3, 4], 64)


def test_fog_that_builds_slowly_neither_adds_nor_takes():
    def misted(share):
        return lambda image: cv2.convertScaleAbs(
            cv2.GaussianBlur(image, (0, 0), 0.3 + 4 * share), None, 1 - 0.8 * share, 164 * share
        )

    stuck, random = insects(40), np.random.default_rng(0)
    trap = Trap([photo(0, stuck, stuck[:30])])
    for hour in range(1, 11):  # the model loses insects, and takes specks and bare places for them
        found = [
            *stuck[: 32 - 3 * hour],
            *stuck[30:][: 2 * hour - 2],
            *np.add(insects(hour - 1, hour), (20, 20, 0)),
        ]
        trap.add(photo(hour, stuck, found, edit=misted(hour / 10), score=random.uniform(0.3, 0.6)))
        assert set(trap.hours) == {-1}
    trap.add(*(photo(hour, insects(41), [*stuck[:30], insects(41)[-1]]) for hour in (11, 12)))
    assert (trap.hours, len(trap.cards), trap.problems[-3]) == ([-1] * 30 + [11], 1, "fogged")


def test_moving_shadows_never_count_and_an_insect_among_them_does():
    def shade(image):
        for x, y, radius in np.round([*leaves, *tips]).astype(int).tolist():
            image[y - radius : y + radius, x - radius : x + radius] //= 2
        return image

    trap = Trap([photo(0, insects(20))])
    for hour in range(1, 7):
        leaves, tips = np.split(insects(26, seed=5) * (1, 1, 2.5) + (9 * hour, 0, 0), [20])
        trap.add(photo(hour, insects(21), [*insects(21), *tips], edit=shade))
    assert (trap.hours, len(trap.keys_ever)) == ([-1] * 20 + [1], 21)


@pytest.mark.parametrize(
    "worse",
    [{"size": (400, 300)}, {"edit": lambda image: cv2.merge([image[..., 1]] * 3)}],
    ids=["small", "grey"],
)
def test_a_worse_photo_is_no_evidence_against_a_better_one(worse):
    stuck = insects(21)
    later = [photo(hour, stuck, stuck[4:], score=0.4, **worse) for hour in [*range(1, 5), *range(80, 84)]]
    assert Trap([photo(0, stuck[:20], score=0.4), *later]).hours == [-1] * 20 + [1]


def random_season(random):
    """Two cards, with knocks, light and misses. Returns the photos, and when each insect came."""
    photos, hours = [], []
    for start in (0, 6):
        stuck = insects(random.integers(15, 60), seed=random.integers(1000))
        came = np.sort(np.append([0] * 5, random.integers(0, 6, len(stuck) - 5)))
        hours += [start + hour if hour else -1 for hour in came]
        for hour in range(6):
            view = camera(*random.uniform(-25, 25, 2), random.uniform(-3, 3))
            found = (came <= hour) & ((random.random(len(stuck)) > 0.15) | (hour == 5))
            light = dim(random.uniform(0.5, 1))
            photos.append(photo(start + hour, stuck[came <= hour], stuck[found], view, light))
    return photos, sorted(hours)


@pytest.mark.parametrize("seed", range(6))
def test_random_seasons_are_exact_in_any_order_and_through_restarts(seed):
    random = np.random.default_rng(seed)
    photos, hours = random_season(random)
    steady = Trap(photos)
    assert (steady.hours, len(steady.cards)) == (hours, 2)
    assert Trap(photos, restarts=True).catches == steady.catches
    shuffled = Trap(photos[index] for index in random.permutation(len(photos)))
    assert (len(shuffled.hours), len(shuffled.cards)) == (len(hours), 2)
    assert np.mean(np.abs(np.subtract(shuffled.hours, hours))) < 0.5
    assert Trap(photos[::-1]).hours == hours


@pytest.mark.parametrize("seed", range(4))
def test_totals_hold_when_the_files_times_are_meaningless(seed):
    counts = np.random.default_rng(seed).permutation([0, 2, 5, 9, 14, 22, 30])
    trap = Trap(photo(hour, insects(count, seed), doubtful=True) for hour, count in enumerate(counts))
    assert len(trap.catches) == 30
