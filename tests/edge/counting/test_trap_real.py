"""The trap counter on real photos, with the bundled model and with a noisy one."""

import shutil

import numpy as np
import pytest
from stations import records, run

from pestwatch.benchmarks.season import make_season, score_season
from pestwatch.benchmarks.seasons import CONDITIONS
from pestwatch.edge import Detector
from pestwatch.edge.store.records import Card, Event


@pytest.fixture(scope="module", params=["bundled", pytest.param("peer", marks=pytest.mark.slow)])
def detector(request, shared):
    return Detector(shared / "peer/yolo11n-traps.onnx", scale=0.5) if request.param == "peer" else Detector()


def catches(store):
    return records(store, Event, "NOT withdrawn")


@pytest.mark.parametrize(("series", "fewest"), [("empty-card", 0), ("dirty-card", 3)])
def test_nothing_on_a_real_series_is_lost_or_counted_twice(shared, detector, tmp_path, series, fewest):
    folder = shared / "data/trap-series" / series
    run(tmp_path, folder, own_detector=detector)
    found = [len(detector(photo)) for photo in folder.iterdir()]
    assert len(records(tmp_path, Card)) == 1
    # A slug and fresh writing do come.
    assert max(min(found) - 2, fewest) <= len(catches(tmp_path)) <= max(found) + 2


def test_real_cards_are_told_apart_and_one_is_known_by_day_and_by_flash(shared, detector, tmp_path):
    run(tmp_path, shared / "data/trap-cards", own_detector=detector)
    photos = {photo.name for photo in (shared / "data/trap-cards").rglob("*.jpg")}
    assert photos - {card.label for card in records(tmp_path, Card)} == {"0a5bb6f4.2020-07-03_05-35-30.jpg"}
    assert 0.6 * 897 < len(catches(tmp_path)) < 1.5 * 897  # as many as are labelled


def test_cards_with_the_same_print_are_told_apart_and_a_second_photo_adds_no_catch(shared, tmp_path):
    (tmp_path / "cards").mkdir()
    for minute, number in enumerate([196, 197, 382, 383, 388, 390, 393, 624, 629, 631]):
        photo = shared / f"data/phone-cards/train/images/IMG_{number:04}.jpg"
        shutil.copy(photo, tmp_path / f"cards/20260601_10{minute:02}00.jpg")
    run(tmp_path / "store", tmp_path / "cards", own_detector=Detector())
    assert len(records(tmp_path / "store", Card)) == 8  # the first two pairs each show one card
    assert sum(catch.undated for catch in catches(tmp_path / "store")) > 500
    assert sum(not catch.undated for catch in catches(tmp_path / "store")) <= 3


def simulated(paths, condition, detector, photos, seasons):
    made = (
        make_season(paths, CONDITIONS[condition], detector, seed, photos) for seed in range(7, 7 + seasons)
    )
    scores = [score_season(season) for season in made]
    score = scores[0]._make(np.sum(scores, axis=0))
    assert (score.cards_found, score.false_alerts, score.spoiled_photos_used) == (score.cards, 0, 0)
    assert score.well_dated >= 0.95 * score.counted > 50
    return score


@pytest.mark.parametrize(("photos", "seasons"), [(8, 1), pytest.param(30, 6, marks=pytest.mark.slow)])
def test_a_simulated_season(shared, detector, photos, seasons):
    """Several are pooled, since the noisy model's count of one card swings by 15% from photo to photo."""
    cards = sorted((shared / "data/trap-cards/valid/images").iterdir())[1:3]
    score = simulated(cards, "black and fogged photos", detector, photos, seasons)
    assert score.counted == pytest.approx(score.on_last_photos, rel=0.03)


def test_phone_cards_are_known_under_tilt_turn_and_zoom(shared):
    cards = sorted((shared / "data/phone-cards/valid/images").iterdir())[::10]
    simulated(cards, "by hand, weekly", Detector(), photos=4, seasons=1)


def test_a_sparse_card_is_known_in_a_steep_close_up(shared):
    """Its first two photos share only seven plain landmarks."""
    cards = sorted((shared / "data/trap-cards").glob("*/images/*.jpg"))[6:8]
    score = score_season(make_season(cards, CONDITIONS["by hand, weekly"], Detector(), 100_006, 4))
    assert (score.cards_found, score.false_alerts) == (2, 0)
