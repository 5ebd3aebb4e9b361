"""Stations that are restored, cloned, renamed or of version 1, through a real Mosquitto."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from catches import DAY, HOUR, JUNE, Trap, empty_store
from fleets import agree, collecting, health, publishing
from paho.mqtt import publish
from rtsp import wait_until
from stations import run, save_photo, scatter

from pestwatch.edge.reports.overview import overview
from pestwatch.edge.reports.tally import tally
from pestwatch.edge.store import database
from pestwatch.edge.store.records import Batch, Effort, Event, Source, Statement
from pestwatch.edge.store.statements import standing, state
from pestwatch.edge.store.store import Store

VERSION_1 = Path(__file__).parents[2] / "stored" / "store-1.db"


def totals(store):
    found = {}
    for row in tally(store).rows():
        found[row["source"]] = found.get(row["source"], 0) + row["count"]
    return found


def copy_of(store, folder):
    folder.mkdir()
    with store.reading() as original, closing(sqlite3.connect(folder / database.DATABASE_NAME)) as copy:
        original.execute("COMMIT")
        original.backup(copy)
    return empty_store(folder)


def carried_on(trap, store):
    """The same trap, as a copy of its store remembers it."""
    other = object.__new__(Trap)
    vars(other).update(vars(trap), store=store)
    return other


def watch(store, hour, visits):
    start = JUNE + hour * HOUR
    events = [
        Event(store.new_id(), "hive", "visit", start + n, "bee", 1, 0, 0, 9, 9, "m") for n in range(visits)
    ]
    store.commit(Batch([Effort(store.new_id(), "hive", start, 1800), *events]))


def send(broker, topic, *messages):
    publish.multiple(
        [(f"pestwatch/{topic}", json.dumps(each), 1, True) for each in messages], "127.0.0.1", broker.port
    )


def test_a_restored_station_that_counts_its_photos_again_agrees_with_the_collector(stores, broker, tmp_path):
    central, photos, folder = stores("central"), tmp_path / "trap", tmp_path / "station"

    def count_and_send(hour, insects):
        save_photo(photos, hour, scatter(insects))
        run(folder, photos)
        with Store(folder, counting=True) as station, publishing(station, broker):
            wait_until(lambda: agree(central, station) and totals(central) == {"north/trap": insects})

    with collecting(central, broker):
        count_and_send(0, 5)
        shutil.copytree(folder, tmp_path / "backup")
        count_and_send(24, 8)
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "backup", folder)
        count_and_send(48, 13)


@pytest.mark.parametrize(
    ("lost", "later", "total"),
    [
        ([(3, False)], (3 + 2, False), 5 + 3 + 2),  # the same card still shows the lost catches
        ([(3, False)], (2, True), 5 + 3 + 2),  # it was changed with the SD card
        ([(3, False), (10, True)], (10 + 2, True), 5 + 3 + 10 + 2),  # a card that the backup never knew
        ([(3, False), (10, True)], (2, True), 5 + 3 + 10 + 2),  # and that one was changed too
    ],
)
def test_a_restored_trap_camera_loses_no_catch_and_counts_none_twice(
    stores, broker, tmp_path, lost, later, total
):
    central = stores("central")
    with collecting(central, broker), empty_store(tmp_path / "station") as station:
        trap = Trap(station)
        trap.photo(0, 5)
        with copy_of(station, tmp_path / "backup") as backup:
            restored = carried_on(trap, backup)
            for day, (new, fresh) in enumerate(lost, 1):
                trap.photo(day, new, fresh)
            with publishing(station, broker):
                wait_until(lambda: agree(central, station))
            restored.photo(5, *later)
            restored.photo(6, 100)
            with publishing(backup, broker):
                wait_until(lambda: totals(central) == {"north/trap": total + 100})
                restored.photo(7, 100)
                wait_until(lambda: totals(central) == {"north/trap": total + 200})


def test_a_restored_camera_keeps_the_visits_that_only_the_collector_has(stores, broker, tmp_path):
    central = stores("central")
    with empty_store(tmp_path / "station") as station:
        station.commit(Batch([Source(station.new_id(), "hive", "visits", '["bee"]')]))
        watch(station, 0, 150)
        with copy_of(station, tmp_path / "backup") as backup:
            watch(station, 1, 3)  # live
            watch(station, 2, 20)  # a video file, which is counted again
            with collecting(central, broker), publishing(station, broker):
                wait_until(lambda: agree(central, station))
            watch(backup, 2, 20)
            watch(backup, 3, 400)
            with publishing(backup, broker), collecting(central, broker):
                wait_until(lambda: totals(central) == {"north/hive": 150 + 3 + 20 + 400})
    assert sum(row["observed_hours"] for row in tally(central).rows()) == 2


@pytest.mark.parametrize("name", ["north", "south"])
def test_clones_are_kept_apart_and_what_they_share_counts_once(stores, broker, tmp_path, name):
    central = stores("central")
    with collecting(central, broker) as collector, empty_store(tmp_path / "first") as first:
        trap = Trap(first)
        shared = trap.photo(0, 5)
        with copy_of(first, tmp_path / "second") as second, publishing(first, broker, health_every="0.3s"):
            clone = carried_on(trap, second)
            trap.photo(1, 10)
            wait_until(lambda: agree(central, first))
            clone.photo(1, 200, fresh=True)
            state(second, Statement(kind="rejected", event=shared[0]))
            with publishing(second, broker, name):
                wait_until(lambda: sorted(totals(central).values()) == [15, 200])
                trap.photo(2, 1)
                clone.photo(2, 2)
                wait_until(lambda: sorted(totals(central).values()) == [16, 202] and agree(central, first))
                wait_until(lambda: len(collector.stations()) == 2)
            clone.photo(3, 4)
            with publishing(second, broker, name):
                wait_until(lambda: sorted(totals(central).values()) == [16, 206] and agree(central, first))


def test_a_station_cannot_pose_as_another_from_its_own_topic(stores, broker, tmp_path):
    central = stores("central")
    with collecting(central, broker) as collector, empty_store(tmp_path / "station") as station:
        catches = Trap(station).photo(0, 5)
        with publishing(station, broker):
            wait_until(lambda: agree(central, station) and collector.stations())
        event = station.records(Event, "id = ?", catches[0])[0]._replace(withdrawn=True)._asdict()
        for name in ("north", "south"):
            sender = {"origin": station.identity, "station": name}
            send(
                broker,
                "south/changes",
                {**sender, "after": 0, "upto": 99, "changes": [[99, "events", event]]},
            )
            send(
                broker,
                "south/health",
                {**health(), **sender, "ok": False, "every_seconds": 60, "thresholds": []},
            )
        wait_until(lambda: len(collector.stations()) == 2)
        assert agree(central, station) and [each["ok"] for each in collector.stations()] == [True, False]


def test_a_senseless_record_is_left_out_and_stops_nothing(stores, broker):
    central = stores("central")
    effort = {"source": "hive", "time": JUNE, "seconds": 60}
    event = Event(0, "hive", "visit", JUNE, "bee", 1, 0, 0, 9, 9, "m")._asdict()
    records = [
        ("sources", {"source": "hive", "mode": "visits", "classes": '["bee"]'}),
        *(("efforts", effort | wrong) for wrong in ({"seconds": 1e18}, {"time": -1e18}, {"seconds": "x"})),
        *(
            ("events", event | wrong)
            for wrong in ({"since": 1e300}, {"dwell_seconds": 1e308}, {"card": 2**70})
        ),
        ("looks", {"source": "hive", "time": JUNE, "counts": '[["", "bee", NaN]]'}),
        ("statements", {"kind": "spray", "at": 1e18}),
        ("alerts", {"source": "", "time": JUNE, "kind": "fault", "rule": "", "message": "", "ended": 1e18}),
        ("efforts", effort),
        ("events", event),
    ]
    changes = [[number, table, fields | {"id": number}] for number, (table, fields) in enumerate(records, 1)]
    send(
        broker,
        "odd/changes",
        {"origin": "0" * 32, "station": "odd", "after": 0, "upto": 99, "changes": changes},
    )
    with collecting(central, broker) as collector:
        wait_until(lambda: totals(central) == {"odd/hive": 1})
    assert "senseless" in collector.faults.current()["records of odd"]
    assert (
        sum(
            len(central.query(f"SELECT 1 FROM {table}"))
            for table in ("efforts", "looks", "statements", "alerts")
        )
        == 1
    )
    central.commit(Batch([Effort(central.new_id(), "odd/hive", JUNE, 1e18)]))  # as version 1 let one in
    assert overview(central, JUNE + DAY).standings[0].weekly().count[-1] == 1
    assert max(row["observed_hours"] for row in tally(central).rows()) == 24


def version_1_messages():
    """What 0.1.0 publishes of the stored example."""
    with closing(sqlite3.connect(f"{VERSION_1.as_uri()}?immutable=1", uri=True)) as old:
        old.row_factory = sqlite3.Row
        origin = json.loads(old.execute("SELECT value FROM notes WHERE key = 'identity'").fetchone()[0])
        changes = [
            [revision, table, dict(old.execute(f"SELECT * FROM {table} WHERE id = ?", (record,)).fetchone())]
            for revision, table, record in old.execute("SELECT * FROM feed").fetchall()
        ]
    return {"origin": origin, "station": "north", "after": 0, "upto": changes[-1][0], "changes": changes}


def version_1_collector(folder, message):
    """The store that 0.1.0's collector makes of that message. Ids of its own start at 1001."""
    folder.mkdir()
    database.create(path := folder / database.DATABASE_NAME, "f" * 32, version=1)
    with closing(sqlite3.connect(path)) as old, old:
        for revision, table, fields in message["changes"]:
            row = {
                name: value + 1000 if name in ("id", "card") and value else value
                for name, value in fields.items()
            }
            row |= {"source": f"north/{row['source']}"} if "source" in row else {}
            old.execute(
                f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", [*row.values()]
            )
            slot = row["id"] + 1000 * (table == "corrections")
            old.execute(
                "INSERT OR REPLACE INTO received VALUES (?, ?, ?, ?, ?)",
                (slot, message["origin"], table, fields["id"], revision),
            )
        known = {"name": "north", "complete_upto": message["upto"], "health": None, "heard": 0}
        notes = [("collector", "true"), (f"station {message['origin']}", json.dumps(known))]
        old.executemany("INSERT INTO notes VALUES (?, ?)", notes)


@pytest.mark.parametrize("collected_by_version_1", [False, True])
def test_a_station_of_version_1_is_collected_and_goes_on_after_its_upgrade(
    stores, broker, tmp_path, collected_by_version_1
):
    message = version_1_messages()
    if collected_by_version_1:
        version_1_collector(tmp_path / "central", message)
    (tmp_path / "station").mkdir()
    shutil.copy(VERSION_1, tmp_path / "station" / database.DATABASE_NAME)
    central, station = stores("central"), stores("station")
    send(broker, "north/changes", message)
    with collecting(central, broker):
        wait_until(lambda: agree(central, station))
        assert [event.since for event in central.records(Event)] == [
            event.since for event in station.records(Event)
        ]
        (rejection,) = standing(station, ["rejected"])
        state(station, Statement(kind="cleared", event=rejection.event))
        with publishing(station, broker):
            wait_until(lambda: agree(central, station) and totals(central) == {"north/trap": 8})
    assert len(standing(central)) == len(standing(station)) == 3


def test_a_restored_station_of_version_1_is_collected_afresh(stores, broker):
    central, sender = stores("central"), {"origin": "0" * 32, "station": "old"}
    source = [1, "sources", {"id": 1, "source": "hive", "mode": "visits", "classes": '["bee"]'}]

    def history(*hours):
        visits = [
            Event(n, "hive", "visit", JUNE + hour * HOUR, "bee", 1, 0, 0, 9, 9, "m")
            for n, hour in enumerate(hours, 2)
        ]
        changes = [source, *([visit.id, "events", visit._asdict()] for visit in visits)]
        return {**sender, "after": 0, "upto": len(changes), "changes": changes}

    send(broker, "old/changes", history(0, 1, 2))
    with collecting(central, broker):
        wait_until(lambda: totals(central) == {"old/hive": 3})
        send(broker, "old/sent", {**sender, "upto": 2})
        send(broker, "old/changes", history(0, 5, 6, 7))
        wait_until(lambda: totals(central) == {"old/hive": 3 + 3})
