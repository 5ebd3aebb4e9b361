import itertools

import numpy as np
import pytest
from stations import DAY, JUNE, live_frame, records, rows, run, save_photo, scatter

from pestwatch.edge import PestwatchError
from pestwatch.edge.store.records import Alert


def strewn(count, seed):
    """Corners for dots that do not touch, and lie on no grid that two cards would share."""
    random, corners = np.random.default_rng(seed), []
    while len(corners) < count:
        corner = random.integers(12, (296, 216))
        if all(abs(corner - other).max() > 13 for other in corners):
            corners.append(corner)
    return np.array(corners).tolist()


def alert_days(folder, arrivals, restarts=False, camera=None, **threshold):
    """`arrivals` has the new insects of each day's photo."""
    for day, count in enumerate(itertools.accumulate(arrivals)):
        save_photo(folder / "trap", 24 * day, scatter(count))
        if restarts or day == len(arrivals) - 1:
            run(folder / "store", folder / "trap", camera=camera, thresholds=[threshold] if threshold else [])
    return [(alert.time - JUNE) / DAY for alert in records(folder / "store", Alert)]


@pytest.mark.parametrize("restarts", [False, True])
def test_one_alert_an_episode(tmp_path, restarts):
    arrivals = [3, 1, 5, 7, 4, 6, 0, 1, 5]
    assert alert_days(tmp_path, arrivals, restarts, **{"class": "dot", "count": 5, "window": "1d"}) == [2, 8]


@pytest.mark.parametrize("limit", [{"count": 5}, {"per_day": 2, "window": "3d"}])
def test_the_first_photo_raises_no_rate_alert(tmp_path, limit):
    assert alert_days(tmp_path, [40, 1, 1], **limit) == []


def test_a_rate_is_over_its_window(tmp_path):
    assert alert_days(tmp_path, [3, 1, 1, 1, 6, 1, 8, 1], per_day=4, window="3d") == [6]
    assert (
        records(tmp_path / "store", Alert)[0].message
        == "trap: 5 insects a day over 3 days; the threshold is 4"
    )


def test_an_advisers_weekly_cards_have_rates_and_raise_alerts(tmp_path):
    for week, count in enumerate((30, 35, 14, 42)):
        save_photo(tmp_path / "trap", 168 * week + 9, strewn(count, seed=week))
    run(tmp_path / "store", tmp_path / "trap", thresholds=[{"count": 4}])
    assert [row["per_day"] for row in rows(tmp_path / "store", "week")] == [None, 5, 2, 6]
    assert [(alert.time - JUNE) // DAY for alert in records(tmp_path / "store", Alert)] == [7, 21]


def test_a_cards_total_includes_its_first_photo(tmp_path):
    assert alert_days(tmp_path, [8, 1, 1, 4], count=10, window="card") == [2]


def test_there_is_no_threshold_unless_one_is_set(tmp_path):
    assert alert_days(tmp_path, [3, 60]) == []


def test_a_card_near_saturation_is_flagged_once(tmp_path):
    assert alert_days(tmp_path, [10, 20, 40, 5], camera={"saturated_at": 0.05}) == [2]
    assert "change it soon" in records(tmp_path / "store", Alert)[0].message


def test_a_number_present_raises_an_alert(tmp_path):
    frames = (live_frame(JUNE + second, scatter(2 if second < 100 else 6)) for second in range(0, 300, 2))
    run(tmp_path, frames=frames, camera={"count": "present"}, thresholds=[{"count": 5, "window": "1min"}])
    (alert,) = records(tmp_path, Alert)
    assert 100 < alert.time - JUNE < 200


def test_a_threshold_for_an_unknown_class_is_refused(tmp_path):
    with pytest.raises(PestwatchError, match="no class 'dots'; did you mean 'dot'"):
        run(tmp_path, frames=[], thresholds=[{"class": "dots", "count": 1}])
