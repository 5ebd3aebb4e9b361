"""A round by phone."""

import cv2
import numpy as np
import pytest
from dots import card
from stations import DAY, JUNE, SIZE, detector, records, rows, run, scatter, station, total

from pestwatch.edge import PestwatchError
from pestwatch.edge.capture.frame import Picture
from pestwatch.edge.capture.photo import read_photo
from pestwatch.edge.detect.quality import is_blurred
from pestwatch.edge.station.uploads import PhotoCounter
from pestwatch.edge.store.records import File, Look, Receipt, Source, Statement
from pestwatch.edge.store.store import Store


def png(image):
    return cv2.imencode(".png", image)[1].tobytes()


@pytest.fixture
def store(tmp_path):
    run(tmp_path, frames=[])
    with Store(tmp_path) as opened:
        yield opened


def test_weekly_photos_with_a_fresh_card_each_have_a_rate_and_count_once(store):
    count = PhotoCounter(store, detector())
    photos = [png(card(scatter(number, number), SIZE)) for number in (9, 14)]
    first, second = (count("North", photo, True, JUNE + 7 * DAY * week) for week, photo in enumerate(photos))
    assert [(each.new, each.undated, each.on_card) for each in (first, second)] == [(0, 9, 9), (14, 0, 14)]
    assert count(" north", photos[1], True, JUNE + 8 * DAY) == second._replace(already_counted=True)
    assert (total(store.folder), len(store.records(Statement))) == (23, 2)
    assert rows(store.folder, "week")[-1]["per_day"] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (png(card(scatter(9), SIZE) // 8), "too dark"),
        (png(cv2.GaussianBlur(card(scatter(9), SIZE), (0, 0), 4)), "blurred"),
        (b"not a photo", "the photo"),
    ],
    ids=["dark", "blurred", "no photo"],
)
def test_a_useless_photo_is_refused_and_leaves_nothing(store, content, advice):
    with pytest.raises(PestwatchError, match=advice):
        PhotoCounter(store, detector())("north", content, True)
    assert not store.records(Look) and not store.records(Statement) and len(store.records(Source)) == 1


def test_beside_another_process_station_it_points_there(store):
    with station(store.folder, frames=[]), pytest.raises(PestwatchError, match="its own dashboard"):
        PhotoCounter(store, detector())("north", png(card([], SIZE)), False)
    assert not records(store.folder, Look)


def test_real_phone_photos_are_sharp_until_they_are_defocused_or_shaken(shared):
    for path in sorted((shared / "data" / "phone-cards").rglob("*.jpg"))[::24]:
        image = read_photo(path)
        reach = max(image.shape) // 100
        spoilt = cv2.GaussianBlur(image, (0, 0), reach / 3), cv2.blur(image, (reach, 1))
        assert [is_blurred(Picture.of(each)) for each in (image, *spoilt)] == [False, True, True], path.name
    assert not is_blurred(Picture.of(np.full((300, 400, 3), 200, np.uint8)))


def test_a_photo_in_which_the_counter_sees_fog_leaves_nothing_and_its_retake_counts(store):
    count, clear = PhotoCounter(store, detector()), card(scatter(20), SIZE)
    count("north", png(card(scatter(15), SIZE)), False, JUNE)
    before = [store.records(kind) for kind in (Look, Receipt, File, Statement)]
    with pytest.raises(PestwatchError, match=r"Wipe the lens.*fresh card has not been recorded"):
        count("north", png(cv2.convertScaleAbs(clear, alpha=0.3, beta=150)), True, JUNE + DAY)
    assert [store.records(kind) for kind in (Look, Receipt, File, Statement)] == before
    assert count("north", png(clear), True, JUNE + DAY + 60).new == 5
    assert (total(store.folder), len(store.records(Statement))) == (20, 1)
