"""Which folder is which trap."""

import shutil
import struct

import cv2
import numpy as np
import pytest
from dots import card
from rtsp import wait_until
from stations import SIZE, detector, model, records, run, save_photo, scatter, station, total, walkers
from videos import write_video

from pestwatch.edge.app.settings import Settings
from pestwatch.edge.station import file_feed
from pestwatch.edge.station.station import Station
from pestwatch.edge.store.records import Look, Source


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def totals(store):
    return {source.source: total(store, source=source.source) for source in records(store, Source)}


def test_two_folders_of_one_name_are_two_traps(tmp_path, store):
    for hour in (0, 24):
        for seed, field in enumerate(("north", "south")):
            run(
                store,
                save_photo(tmp_path / field / "photos", hour, scatter(5 + seed + hour // 8, seed)).parent,
            )
    assert totals(store) == {"photos": 8, "south/photos": 9}


def test_naming_a_trap_later_keeps_its_history_and_counts_nothing_again(tmp_path, store):
    for hour, (name, count) in enumerate([(None, 5), ("trap 3", 7), (None, 9)]):
        run(store, save_photo(tmp_path / "photos", hour, scatter(count)).parent, camera={"name": name})
        assert totals(store) == {"trap 3" if hour else "photos": count}
    run(store, tmp_path / "photos", camera={"name": "north"})
    assert totals(store) == {"north": 9}


def test_one_folder_may_serve_named_traps_in_turn(tmp_path, store):
    for seed, name in enumerate(("north", "south")):
        run(
            store,
            (photo := save_photo(tmp_path / "inbox", seed, scatter(5 + seed, seed))).parent,
            camera={"name": name},
        )
        photo.unlink()
    assert totals(store) == {"north": 5, "south": 6}


def test_a_folder_that_goes_on_with_anothers_card_says_so(tmp_path, store, caplog):
    for week, count in ((23, 8), (24, 11)):
        run(store, save_photo(tmp_path / f"week{week}", 168 * (week - 23), scatter(count)).parent)
    assert totals(store) == {"week23": 11} and "week24 shows the card of week23" in caplog.text


@pytest.mark.parametrize("form", ["folders", "pattern", "photos"])
def test_run_makes_one_trap_a_folder(pestwatch, tmp_path, store, form):
    traps = tmp_path / "traps"
    photos = [
        save_photo(traps / name, hour, scatter(4 + seed + hour, seed))
        for seed, name in enumerate("abc")
        for hour in (0, 2)
    ]
    (traps / "notes.txt").write_text("lure changed")
    sources = {"folders": sorted(traps.iterdir()), "pattern": [traps / "*"], "photos": photos}[form]
    done = pestwatch("run", *sources, "--store", store, "--model", model(), "--no-dashboard")
    assert done.returncode == 0, done.stderr
    assert totals(store) == {"a": 6, "b": 7, "c": 8}
    run(store, traps)
    assert total(store) == 21


def test_folders_of_one_name_in_one_station_are_told_apart(tmp_path, store):
    cameras = [
        {"source": save_photo(tmp_path / field / "photos", 0, scatter(5, seed)).parent}
        for seed, field in enumerate("ab")
    ]
    for _ in range(2):
        with Station(Settings(cameras=cameras, store=store), detector()) as running:
            running.run()
    assert totals(store) == {"a/photos": 5, "b/photos": 5}


def test_bad_files_are_named_and_the_rest_are_counted(tmp_path, store, caplog):
    folder = save_photo(tmp_path / "trap", 0, scatter(4)).parent
    padded = save_photo(folder, 1, scatter(6), "trap_20260601_010000.jpg")
    padded.write_bytes(padded.read_bytes() + b"maker's trailer" + bytes(4096))
    (folder / "gone.jpg").symlink_to("nowhere")
    (folder / "raw.DNG").write_bytes(b"II*\0" + bytes(99))
    cv2.imwrite(str(folder / "strip.png"), np.full((2, 4000, 3), 200, np.uint8))
    assert (run(store, folder).unreadable, total(store)) == (3, 6)
    assert all(name in caplog.text for name in ("gone.jpg", "raw.DNG", "strip.png"))
    (clips := tmp_path / "clips").mkdir()
    (clips / "gone.mp4").symlink_to("nowhere")
    write_video(clips / "whole.mp4", (card(dots, SIZE) for dots in walkers(2)), fps=10)
    assert (run(store, clips).unreadable, total(store, source="clips")) == (1, 2)


def test_a_video_whose_header_changes_is_counted_once_and_another_in_its_place_anew(tmp_path, store):
    clip = write_video(
        tmp_path / "hive_20260601_120000.mp4", (card(dots, SIZE) for dots in walkers(3)), fps=10
    )
    run(store, clip)
    content = bytearray(clip.read_bytes())
    content[12:16] = struct.pack(">I", 1)  # the minor version of its brand
    clip.write_bytes(content)
    run(store, clip)
    assert total(store) == 3
    write_video(clip, (card(dots, SIZE, (60, 200, 240)) for dots in walkers(2)), fps=10)
    run(store, clip)
    assert total(store) == 5


def test_an_empty_watched_folder_takes_its_mode_from_what_comes(tmp_path, store, monkeypatch):
    monkeypatch.setitem(file_feed._QUIET_SECONDS, True, 0.1)
    clip = write_video(tmp_path / "a.mp4", (card(dots, SIZE) for dots in walkers(2)), fps=10)
    (folder := tmp_path / "hive").mkdir()
    with station(store, folder, camera={"watch": True}) as watching:
        watching.spawn("run", watching.run)
        assert watching.cameras["hive"].state == "waiting"
        shutil.move(clip, folder)
        wait_until(lambda: total(store) == 2)
        assert [source.mode for source in records(store, Source)] == ["visits"]
        folder.rename(tmp_path / "elsewhere")
        wait_until(lambda: "is gone" in watching.health()["faults"].get("folder hive", ""))
        assert "folder hive" in watching.health()["faults_since"]


def test_a_restart_with_no_new_photo_is_waiting(tmp_path, store):
    run(store, folder := save_photo(tmp_path / "trap", 0, scatter(4)).parent)
    with station(store, folder, camera={"watch": True}) as watching:
        watching.spawn("run", watching.run)
        wait_until(lambda: watching.cameras["trap"].state == "waiting")
    assert len(records(store, Look)) == 1


def test_present_keeps_each_photo_by_name(tmp_path, store):
    for number, count in enumerate((4, 7)):
        save_photo(tmp_path / "leaves", 0, scatter(count, count), f"leaf{number}.png")
    run(store, tmp_path / "leaves", camera={"count": "present"})
    assert [(look.file, look.counts) for look in records(store, Look)] == [
        ("leaf0.png", '[["", "dot", 4.0]]'),
        ("leaf1.png", '[["", "dot", 7.0]]'),
    ]
