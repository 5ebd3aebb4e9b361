import base64
import csv
import io
import json
import re
from collections import Counter
from datetime import datetime
from html.parser import HTMLParser
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from stations import DAY, HOUR, JUNE, rows, run, save_photo, scatter

from pestwatch.edge.reports.formats import csv_text, shown_series, table
from pestwatch.edge.reports.page import html_page
from pestwatch.edge.reports.periods import periods
from pestwatch.edge.reports.tally import tally
from pestwatch.edge.store import review
from pestwatch.edge.store.records import Batch, Card, Effort, Event, Look, Source
from pestwatch.edge.store.store import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path, counting=True) as opened:
        opened.set_note("timezone", "UTC")
        yield opened


def visit(store, time, label="bee", source="cam", **more):
    return Event(store.new_id(), source, "visit", time, label, 0.9, 0, 0, 9, 9, "m")._replace(**more)


def add_trap(store, hours, blind=(), catches=()):
    card = Card(store.new_id(), "trap", JUNE)
    looks = [Look(store.new_id(), "trap", JUNE + hour * HOUR, card.id) for hour in hours]
    looks += [Look(store.new_id(), "trap", JUNE + hour * HOUR, None, "too dark") for hour in blind]
    events = [visit(store, JUNE + hour * HOUR, "fly", "trap", kind="catch") for hour in catches]
    store.commit(Batch([Source(store.new_id(), "trap", "trap", '["fly"]'), card, *looks, *events]))


def figures(store, *names, by="day"):
    return [(int(row["start"][8:10]), *(row[name] for name in names)) for row in tally(store, by).rows()]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Madrid", "2026-03-29", 23),
        ("Europe/Madrid", "2026-10-25", 25),
        ("America/Santiago", "2026-09-06", 23),  # its midnight does not exist
        ("Australia/Lord_Howe", "2026-10-04", 23.5),
        ("Asia/Kathmandu", "2026-06-01", 24),
    ],
)
def test_days_follow_the_sites_clock(zone, day, hours):
    noon = datetime.fromisoformat(f"{day}T12:00").replace(tzinfo=ZoneInfo(zone)).timestamp()
    ((start, end),) = periods([(noon, noon)], "day", ZoneInfo(zone))
    by_hour = np.array(periods([(noon, noon)], "hour", ZoneInfo(zone)))
    assert end - start == hours * HOUR and len(by_hour) == np.ceil(hours)
    assert [*by_hour[:, 0], end] == [start, *by_hour[:, 1]]


@pytest.mark.parametrize("zone", ["Europe/Madrid", "America/St_Johns", "Asia/Kolkata"])
def test_counts_agree_with_the_calendar(store, zone):
    start, random = JUNE + 140 * DAY, np.random.default_rng(0)
    times = [*random.uniform(start, start + 20 * DAY, 500), start + 22 * HOUR]
    efforts = [Effort(store.new_id(), "cam", start + day * DAY, DAY) for day in range(20)]
    source = Source(store.new_id(), "cam", "visits", '["bee"]')
    store.commit(Batch([source, *efforts, *(visit(store, time) for time in times)]))
    keys = {
        "hour": lambda time: (time.date(), time.hour, time.utcoffset()),
        "day": datetime.date,
        "week": lambda time: time.isocalendar()[:2],
    }
    for by, key in keys.items():
        report = tally(store, by, zone=ZoneInfo(zone)).rows()
        expected = Counter(key(datetime.fromtimestamp(time, ZoneInfo(zone))) for time in times)
        assert {
            key(datetime.fromisoformat(row["start"])): row["count"] for row in report if row["count"]
        } == expected
        assert sum(row["observed_hours"] for row in report) == pytest.approx(480)


def test_an_outage_is_a_gap_and_a_quiet_day_is_a_zero(store):
    efforts = [Effort(store.new_id(), "cam", JUNE + day * DAY, 6 * HOUR) for day in (0, 1, 4)]
    store.commit(
        Batch([Source(store.new_id(), "cam", "visits", '["bee"]'), *efforts, visit(store, JUNE + 9)])
    )
    assert figures(store, "count", "observed_hours", "per_day") == [(1, 1, 6, 4), (2, 0, 6, 0), (5, 0, 6, 0)]
    result = tally(store)
    assert table(result, shown_series(result)["cam"])[3][:2] == ["2026-06-03 to 2026-06-04", "gap"]


@pytest.mark.parametrize("blind", [(), range(24, 72, 6)])
def test_catches_after_an_outage_do_not_inflate_the_rate(store, blind):
    add_trap(store, [0, 6, 12, 18, 72, 78, 84, 90], blind, [72] * 6)
    assert figures(store, "count", "observed_hours", "trap_days", "per_day") == [
        (1, 0, 18, 0.75, 0),
        (4, 6, 18, 3, 2),
    ]


def test_weekly_photos_give_weekly_effort_and_no_false_zeros(store):
    add_trap(store, [0, 168, 336], catches=[168] * 14)
    assert figures(store, "count", "observed_hours", "per_day") == [
        (1, 0, 0, None),
        (8, 14, 24, 2),
        (15, 0, 24, 0),
    ]


def test_a_longer_interval_is_no_outage(store):
    add_trap(store, [*range(12), *range(12, 72, 6), 72])
    assert figures(store, "observed_hours")[:3] == [(1, 24), (2, 24), (3, 24)]


def test_a_part_of_the_season_has_the_figures_of_the_whole(store):
    add_trap(store, range(0, 240, 5), [101], [50, 55, 120])
    whole = tally(store).rows()
    assert tally(store, start=JUNE + 2 * DAY, end=JUNE + 5 * DAY).rows() == whole[2:5]


def test_a_date_in_1970_costs_no_empty_years(store):
    efforts = [Effort(store.new_id(), "cam", time, 60) for time in (5, JUNE)]
    store.commit(Batch([Source(store.new_id(), "cam", "visits", '["bee"]'), *efforts]))
    result = tally(store, "hour")
    assert len(result.starts) < 1000 and [row["start"][:4] for row in result.rows()] == ["1970", "2026"]


def test_a_correction_reaches_a_visits_crossings(store):
    first, second = visit(store, JUNE, dwell_seconds=2), visit(store, JUNE, dwell_seconds=6)
    crossings = [
        visit(store, JUNE, kind="crossing", visit=event.id, place="gate", direction=way)
        for event, way in ((first, "in"), (first, "out"), (second, "in"))
    ]
    known = [Source(store.new_id(), "cam", "visits", '["bee"]'), Effort(store.new_id(), "cam", JUNE, 60)]
    store.commit(Batch([*known, first, second, *crossings]))
    assert figures(store, "count", "dwell_seconds") == [(1, 2, 4)]
    review.correct(store, first.id, "rejected")
    assert figures(store, "count", "dwell_seconds") == [(1, 1, 6)]
    found = [(row["line"], row["direction"], row["count"]) for row in tally(store, what="lines").rows()]
    assert found == [("gate", "in", 1), ("gate", "out", 0)]


def test_names_stay_text_in_csv_and_html(tmp_path):
    name, label = "=1+1'; <script>", '<img src="x"> 粉虱'
    for hour, count in ((0, 2), (30, 5)):
        save_photo(tmp_path / "trap", hour, scatter(count))
    run(tmp_path / "store", tmp_path / "trap", camera={"name": name})
    with Store(tmp_path / "store") as store:
        review.correct(store, store.records(Event)[0].id, "relabelled", label)
        text, page = csv_text(tally(store)), html_page(store, tally(store), name, crops=True)
    read, expected = list(csv.DictReader(io.StringIO(text))), rows(tmp_path / "store")
    assert [(row["source"], row["class"], int(row["count"])) for row in read] == [
        (f"'{name}", row["class"], row["count"]) for row in expected
    ]
    assert list(read[0]) == list(expected[0]) and json.dumps(expected, allow_nan=False)

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"script", "link", "a"} & {tag for tag, _ in tags} and not re.search("https?:", page)
    crops = [
        attributes["src"].removeprefix("data:image/jpeg;base64,") for tag, attributes in tags if tag == "img"
    ]
    assert [base64.b64decode(crop)[:2] for crop in crops] == [b"\xff\xd8"] * 5
