"""Thresholds over true intervals, and alerts through verdicts, undoing and replays."""

import pytest
from catches import DAY, JUNE, Trap, empty_store

from pestwatch.edge.fleet.notices import Notices
from pestwatch.edge.reports.alerts import update_alerts
from pestwatch.edge.reports.thresholds import Threshold, add_threshold, page_thresholds, remove_threshold
from pestwatch.edge.store.alerts import standing_alerts
from pestwatch.edge.store.records import Batch, Card, Event, Look, Statement
from pestwatch.edge.store.statements import state, take_stale, undo


def alert_days(store):
    return [round((alert.time - JUNE) / DAY, 3) for alert in standing_alerts(store)]


def follow_statements(store):
    def work(database):
        for source, since in take_stale(database).items():
            update_alerts(database, source, store.new_id, since)

    store.write(work)


def say(store, kind, events, text=""):
    step = state(store, *(Statement(kind=kind, event=event, text=text) for event in events))
    follow_statements(store)
    return step


def take_back(store, step):
    undo(store, step)
    follow_statements(store)


class Phone(list):
    """The text of each alert that it has been sent."""

    def __init__(self, store):
        self._notices = Notices(store, "north", "a phone")

    def received(self):
        self._notices.send(lambda notice: self.append(notice["text"]))
        return list(self)


@pytest.mark.parametrize("limit", [{"count": 3}, {"per_day": 3}, {"count": 8, "window": "3d"}])
def test_a_steady_catch_photographed_on_weekdays_raises_no_monday_alert(tmp_path, limit):
    with empty_store(tmp_path, limit) as store:
        trap = Trap(store)
        for day in (day for day in range(19) if day % 7 < 5):
            trap.photo(day + 0.4, 6 if day % 7 == 0 else 2)
        assert alert_days(store) == []
        trap.photo(21.4, 9)
        assert alert_days(store) == [21.4]


@pytest.mark.parametrize(
    "limit", [{"count": 4}, {"per_day": 4, "window": "7d"}, {"count": 28, "window": "7d"}]
)
def test_a_fresh_card_each_week_raises_alerts(tmp_path, limit):
    with empty_store(tmp_path, limit) as store:
        trap = Trap(store)
        for week, new in enumerate((132, 106, 204, 7, 102)):
            trap.photo(7 * week, new, fresh=True)
        assert alert_days(store) == [7, 28]


def test_dark_and_doubtful_photos_neither_end_an_episode_nor_begin_one(tmp_path):
    with empty_store(tmp_path, {"count": 5}) as store:
        trap = Trap(store)
        trap.photo(0)
        trap.photo(0.5, 14, doubtful=True)
        trap.photo(1, 6)
        trap.photo(2.5, problem="too dark")
        trap.photo(3, 12)
        assert alert_days(store) == [1] and standing_alerts(store)[0].ended is None


def test_an_alert_follows_a_verdict_and_its_undoing_and_is_sent_once(tmp_path):
    with empty_store(tmp_path, {"count": 5}) as store:
        trap, phone = Trap(store), Phone(store)
        trap.photo(0)
        first = trap.photo(1, 6)
        assert len(phone.received()) == 1
        for _ in range(2):
            step = say(store, "rejected", first)
            assert alert_days(store) == []
            take_back(store, step)
            assert alert_days(store) == [1]
        take_back(store, say(store, "rejected", trap.photo(2, 6)))
        assert [alert.ended for alert in standing_alerts(store)] == [None] and len(phone.received()) == 1


def test_a_real_outbreak_after_a_false_one_is_sent(tmp_path):
    with empty_store(tmp_path, {"count": 5}) as store:
        trap, phone = Trap(store), Phone(store)
        trap.photo(0)
        false = trap.photo(1, 6)
        phone.received()
        say(store, "rejected", false)
        trap.photo(2, 7)
        assert alert_days(store) == [2]
        assert [text[:8] for text in phone.received()] == ["trap: 6 ", "trap: 7 "]


def test_names_given_to_the_latest_catches_begin_a_new_episode(tmp_path):
    with empty_store(tmp_path, {"class": "thrips", "count": 5, "window": "7d"}) as store:
        trap, phone = Trap(store), Phone(store)
        trap.photo(0)
        for day, new in ((7, 6), (14, 0), (20, 6)):
            if catches := trap.photo(day, new, fresh=True):
                say(store, "named", catches, "Thrips")
        assert alert_days(store) == [7, 20] and len(phone.received()) == 2


def test_an_undoing_some_photos_later_resumes_the_episode(tmp_path):
    with empty_store(tmp_path, {"count": 5}) as store:
        trap, phone = Trap(store), Phone(store)
        trap.photo(0)
        catches = trap.photo(0.1, 6)
        phone.received()
        step = say(store, "rejected", catches)
        trap.photo(0.2)
        trap.photo(0.3)
        take_back(store, step)
        assert [alert.ended for alert in standing_alerts(store)] == [None] and len(phone.received()) == 1


def test_an_alert_that_was_withdrawn_before_it_went_goes_only_if_it_comes_back(tmp_path):
    with empty_store(tmp_path, {"count": 5}) as store:
        trap, phone = Trap(store), Phone(store)
        trap.photo(0)
        step = say(store, "rejected", trap.photo(1, 6))
        assert phone.received() == Phone(store).received() == []
        take_back(store, step)
        assert len(Phone(store).received()) == 1 and Phone(store).received() == []


@pytest.mark.parametrize("day", [0.5, 2])
def test_a_photo_whose_time_is_corrected_takes_its_alert_along(tmp_path, day):
    with empty_store(tmp_path, {"count": 5}) as store:
        trap, phone = Trap(store), Phone(store)
        trap.photo(0)
        catches = trap.photo(1, 20)
        phone.received()
        moved = [(Look, store.records(Look)[-1].id), *((Event, number) for number in catches)]
        replay = Batch(amendments=[(*each, {"time": JUNE + day * DAY}) for each in moved])
        store.commit(replay)
        store.write(lambda database: update_alerts(database, "trap", store.new_id, JUNE))
        assert len(alert_days(store)) == len(phone.received()) == 1


def test_a_full_card_that_proves_to_be_another_loses_its_alert(store):
    trap, phone = Trap(store), Phone(store)
    trap.photo(0)
    for fields, alerts in (({"saturated": True}, 1), ({"withdrawn": True}, 0), ({"withdrawn": False}, 1)):
        change = Batch(amendments=[(Card, trap.card, fields)])
        store.commit(change)
        store.write(lambda database: update_alerts(database, "trap", store.new_id, JUNE))
        assert len(alert_days(store)) == alerts and len(phone.received()) == 1


def test_a_threshold_set_on_the_page_holds_a_users_name_in_any_case(store):
    trap, phone = Trap(store, "Trap 3"), Phone(store)
    trap.photo(0)
    say(store, "named", trap.photo(1, 9)[:4], "Fungus gnat")
    for count in (5, 4):
        add_threshold(store, Threshold(label="fungus GNAT", camera="trap 3", count=count))
        follow_statements(store)
    assert phone.received() == ["Trap 3: 4 fungus GNAT in 1 day; the threshold is 4"]
    (threshold,) = page_thresholds(store)
    remove_threshold(store, threshold.key)
    follow_statements(store)
    assert page_thresholds(store) == [] and standing_alerts(store)[0].ended is not None


@pytest.mark.parametrize(
    "fields", [{"count": 1e-320}, {"per_day": 1e308}, {"count": 1, "window": "0.0000001s"}]
)
def test_a_threshold_that_no_arithmetic_can_take_is_refused(fields):
    with pytest.raises(ValueError, match="give a"):
        Threshold(**fields)
