"""The trap counter on real photos, with the bundled model and with a noisy one."""

import pytest
from stations import records, run

from pestwatch.benchmarks.season import run_season
from pestwatch.edge import Detector
from pestwatch.edge.store.records import Card, Event


@pytest.fixture(scope="module", params=["bundled", pytest.param("peer", marks=pytest.mark.slow)])
def detector(request, shared):
    return Detector(shared / "peer/yolo11n-traps.onnx", scale=0.5) if request.param == "peer" else Detector()


@pytest.mark.parametrize("series", ["empty-card", "dirty-card"])
def test_nothing_on_a_real_series_is_counted_twice(shared, detector, tmp_path, series):
    folder = shared / "data/trap-series" / series
    run(tmp_path, folder, own_detector=detector)
    most = max(len(detector(photo)) for photo in folder.iterdir())
    assert len(records(tmp_path, Card)) == 1
    assert len(records(tmp_path, Event, "NOT withdrawn")) <= most + 2  # a slug and fresh writing do come


def test_real_cards_are_told_apart_and_one_is_known_by_day_and_by_flash(shared, detector, tmp_path):
    run(tmp_path, shared / "data/trap-cards", own_detector=detector)
    photos = {photo.name for photo in (shared / "data/trap-cards").rglob("*.jpg")}
    assert photos - {card.label for card in records(tmp_path, Card)} == {"0a5bb6f4.2020-07-03_05-35-30.jpg"}


@pytest.mark.parametrize(("photos", "seasons"), [(8, 1), pytest.param(30, 6, marks=pytest.mark.slow)])
def test_a_simulated_season(shared, detector, photos, seasons):
    """Several are pooled, since the noisy model's count of one card swings by 15% from photo to photo."""
    cards = sorted((shared / "data/trap-cards/valid/images").iterdir())[1:3]
    scores = [score for seed in range(7, 7 + seasons) for score in run_season(cards, detector, seed, photos)]
    counted = sum(score.counted for score in scores)
    assert counted == pytest.approx(sum(score.on_last_photo for score in scores), rel=0.03)
    assert sum(score.well_dated for score in scores) >= 0.95 * counted > 50
    assert all(score.gaps_right for score in scores)
