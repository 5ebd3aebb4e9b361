"""Conclusions follow from observations and statements alone, however those came."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
from traps import WEEK, Trap, at, camera, insects, photo

from pestwatch.edge import Detections, PestwatchError
from pestwatch.edge.app.simulation import simulated_trap
from pestwatch.edge.capture.frame import Picture
from pestwatch.edge.counting.tables import pack
from pestwatch.edge.counting.trap import (
    CardChange,
    MarkedInsect,
    Observation,
    PhotoTime,
    SameCard,
    count_trap,
    inherit,
    series_of,
)


def box_of(insect):
    x, y, radius = map(float, insect)
    return x - 1.2 * radius, y - 1.2 * radius, x + 1.2 * radius, y + 1.2 * radius


@cache
def two_traps(seed):
    """They take turns over the end of a week, with misses, knocks, a blank view and a change of card."""
    random, photos = np.random.default_rng(seed), []
    for number in range(14):
        trap, turn = number % 2, number // 2
        stuck = insects(8 + 3 * (turn % 4 if trap else turn), 10 * seed + trap * (1 + turn // 4))
        stuck = stuck[: 0 if number == 6 else None]
        found, view = stuck[random.random(len(stuck)) > 0.1], camera(*random.uniform(-20, 20, 3))
        hour, series = WEEK - 40 + 6 * number, "ab"[trap * (seed % 2)]
        photos.append(
            photo(hour, stuck, found, view, score=random.uniform(0.3, 1, len(found)), series=series)
        )
    return photos


def random_statement(random, count):
    first, second = random.integers(1, count + 1, 2).tolist()
    time = at(WEEK + random.uniform(-45, 45))
    marked = MarkedInsect(first, box_of((*random.uniform(50, 550, 2), 5)), "wasp")
    return [CardChange(time), SameCard(first, second), PhotoTime(first, time), marked][random.integers(4)]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 30))]
)
def test_any_arrival_kills_and_undone_statements_give_a_clean_replay(seed):
    random, photos, trap = np.random.default_rng(seed), two_traps(seed), Trap()
    arrival = random.permutation(len(photos)).tolist()
    for count, index in enumerate(arrival, 1):
        if random.random() < 0.15:  # killed before the commit
            trap.counter.add(replace(photos[index], id=count))
            trap.restart()
        trap.add(photos[index])
        if random.random() < 0.3:
            trap.restart()
        if random.random() < 0.4:
            trap.restate(
                *(s for s in trap.statements if random.random() < 0.7), random_statement(random, count)
            )
        if count % 5 == 0:
            assert trap.conclusions == trap.replayed()
    assert trap.conclusions == trap.replayed()
    trap.restate()
    in_order = count_trap(replace(one, id=arrival.index(index) + 1) for index, one in enumerate(photos))
    assert list(trap.conclusions) == [sorted(kind) for kind in in_order]
    assert len(trap.cards) == 3 and 50 <= len(trap.catches) <= 57


def test_a_quiet_photo_changes_little_and_a_restart_reads_few():
    trap, still = Trap(), photo(0, insects(60))
    written = [trap.add(replace(still, time=at(number / 6))) for number in range(70)]
    assert all(len(each.placements) == 1 and not each.cards[0].catches for each in written[1:])
    assert sum(len(value) for each in written for value in each.cache.values()) < 70 * 4000
    assert len(written[-1].cards[0].in_view) == 60
    read, load = set(), trap.archive.observation
    trap.archive.observation = lambda id: read.add(id) or load(id)
    trap.restart()
    trap.add(photo(12, insects(61)))
    assert trap.hours == [-1] * 60 + [12] and len(read) < 12


def test_a_late_photo_replays_only_its_own_card():
    trap = Trap(photo(24 * card + hour, insects(9 + hour, card)) for card in range(3) for hour in (0, 2, 4))
    changes = trap.add(photo(1, insects(10)))
    assert [update.card.key for update in changes.cards] == [1]
    assert {placement.card for placement in changes.placements} == {1}
    assert trap.conclusions == trap.replayed()


def test_a_lost_cache_is_worked_out_again():
    trap = Trap(two_traps(0))
    before = trap.conclusions
    for is_lost in (lambda key: key.startswith("card"), lambda key: True):
        trap.archive.cache = {key: value for key, value in trap.archive.cache.items() if not is_lost(key)}
        trap.restart()
        trap.add()
        catch = before.catches[-1]
        assert trap.conclusions == before
        assert trap.counter.catches_at(catch.observation, [catch.box]) == [catch.key]


def test_other_thresholds_count_the_kept_boxes_again():
    trap = Trap(photo(hour, insects(9), score=np.linspace(0.12, 0.92, 9)) for hour in range(2))
    counts = [len(trap.catches)]
    for threshold in (0.1, 0.6):
        trap.settings = {"thresholds": {"fly": threshold}}
        trap.restart()
        trap.add()
        counts.append(len(trap.catches))
    assert counts == [7, 9, 4]


def test_a_catch_is_found_again_by_an_old_sighting():
    trap = Trap([photo(2, insects(9), view=camera(30, 9, 20)), photo(3, insects(9))])
    old = trap.conclusions.catches
    trap.add(photo(0, insects(7)))
    keys = trap.counter.catches_at(1, [*(catch.box for catch in old), (1, 1, 9, 9)])
    assert keys == [*((3, row) for row in range(7)), (1, 7), (1, 8), None]


def test_only_a_sure_match_is_recognised():
    trap = Trap([photo(0, insects(12)), photo(1, [])])
    known = [trap.counter.recognises(photo(9, stuck)) for stuck in (insects(15), insects(15, 1), [])]
    assert known == [True, False, False]


def test_cards_that_do_not_fit_may_be_declared_the_same_and_apart_again():
    trap = Trap([photo(0, insects(20)), photo(24, insects(23, 1)), photo(48, insects(24, 1))])
    apart = trap.conclusions
    trap.restate(SameCard(3, 1))
    assert (trap.hours, len(trap.cards)) == ([-1] * 20 + [24] * 3 + [48], 1)
    trap.restate()
    assert trap.conclusions == apart and len(trap.catches) == 44


def test_a_declared_change_can_be_undone():
    trap = Trap([photo(0, insects(9)), photo(2, insects(10))], [CardChange(at(1))])
    assert len(trap.catches) == 19
    trap.restate()
    assert trap.hours == [-1] * 9 + [2]


def test_a_marked_insect_counts_for_good_from_when_it_came():
    stuck = insects(7)
    trap = Trap(
        photo(hour, stuck[: 7 if hour else 6], stuck[:6]) for hour in (0, 5, WEEK, WEEK + 1, WEEK + 2)
    )
    trap.restate(MarkedInsect(3, box_of(stuck[6]), "wasp"))
    trap.add(photo(WEEK + 3, stuck))
    assert trap.hours == [-1] * 6 + [5] and trap.conclusions.catches[-1].label == "wasp"


def test_a_corrected_box_is_the_same_catch():
    stuck = insects(6)
    trap = Trap(photo(hour, stuck) for hour in range(3))
    better = tuple(np.round(box_of(stuck[0] * (1, 1, 1.8))).tolist())
    trap.restate(MarkedInsect(2, better, "fly", replaces=box_of(stuck[0])))
    assert len(trap.catches) == 6 and trap.catches[1, 0].box == better


def test_any_number_of_cards_may_share_a_folder():
    trap = Trap()
    for week in range(2):
        trap.add(*(photo(week * WEEK + card / 60, insects(15 + 3 * week, card)) for card in range(70)))
    assert (len(trap.cards), len(trap.catches), trap.hours.count(-1)) == (70, 70 * 18, 70 * 15)


@pytest.mark.parametrize("hour", [18, WEEK])
def test_a_card_of_version_1_goes_on_under_a_keener_model(hour):
    """Version 1 saw 16, 20 and 24 of these insects at hours 0, 6 and 12, and missed the small ones."""
    with ZipFile(Path(__file__).parents[2] / "stored/trap-memory-1.zip") as memory:
        card, start = inherit(memory.read("card1"), memory.read("marks1"))
    trap = Trap([start])
    old = trap.conclusions.catches
    assert card == 1 and [catch.inherited for catch in old] == list(range(2, 20))
    assert [catch.time / 3600 for catch in old if not catch.undated] == [6] * 4 + [12] * 4
    for later in range(4):
        seen = photo(0, insects(26), view=camera(25, -12, 2), model="keener")
        trap.add(replace(seen, time=(hour + later) * 3600.0, received=seen.time))
    new = [catch for catch in trap.catches.values() if catch not in old]
    assert (len(trap.cards), len(trap.catches), len(new)) == (1, 26, 8)
    assert [(catch.since, catch.time) for catch in new if not catch.undated] == [(12 * 3600, hour * 3600)] * 2


def test_another_model_withdraws_nothing_and_dates_no_old_insect_anew():
    stuck = insects(30)
    trap = Trap(photo(hour, stuck, stuck[:20], model="old") for hour in range(2))
    for hour in range(2, 6):
        trap.add(photo(hour, stuck, stuck[4:] * (1, 1, 1.5), model="new"))
    assert trap.hours == [-1] * 30


def test_an_observation_of_a_later_version_is_refused():
    with pytest.raises(PestwatchError, match="version 2; upgrade"):
        Observation.from_bytes(pack([2]))


def test_a_series_is_a_name_without_its_date_or_number():
    names = ["a_2026-06-01.jpg", "a_20260702_1200.png", "a_02-07-2026_03-10.jpg", "a_0105.jpg", "b_0105.jpg"]
    assert [series_of(Path(name)) == series_of(Path("a_.jpg")) for name in names] == [True] * 4 + [False]
    folders = ["north/2026-06-01", "north/2026-06-02", "north/Week 23", "south/2026-06-01"]
    assert len({series_of(Path(folder, "a.jpg")) for folder in folders}) == 2


@pytest.mark.parametrize("size", [(4000, 2), (2, 4000), (1, 1), (33, 17)])
def test_a_picture_of_any_shape_is_counted(size):
    picture = Picture.of(np.random.default_rng(0).integers(0, 255, (*size[::-1], 3), np.uint8))
    found = Detections(np.array([[0, 0, 1, 1]], np.float32), np.ones(1, np.float32), np.zeros(1, int))
    seen = [Observation.of(picture, found, ["fly"], [0.5], time=at(hour), id=hour) for hour in range(3)]
    assert len(count_trap(seen).catches) == 1


def test_the_manuals_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    photos = list(simulated_trap(0, 2, 2, 0))
    for day, simulated in enumerate(photos, 1):
        cv2.imwrite(f"photos/2026-06-0{day}.jpg", simulated.image)
    page = (Path(__file__).parents[3] / "docs/traps.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    assert (
        capsys.readouterr().out == f"{sum(each.arrivals for each in photos)} catches, of which undated: 0\n"
    )
