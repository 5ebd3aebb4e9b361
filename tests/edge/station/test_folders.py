"""Photos and videos on disk, from file to report."""

import gc
import os
import shutil

import cv2
import numpy as np
import pytest
from dots import card
from rtsp import wait_until
from stations import (
    HOUR,
    JUNE,
    SIZE,
    detector,
    records,
    rows,
    run,
    save_photo,
    scatter,
    station,
    total,
    walkers,
)
from videos import write_video

from pestwatch.edge import PestwatchError
from pestwatch.edge.capture.frame import Frame
from pestwatch.edge.core.regions import Line, Regions
from pestwatch.edge.station import file_feed
from pestwatch.edge.station.trap_recorder import TrapRecorder
from pestwatch.edge.store import review
from pestwatch.edge.store.records import Card, Event, Look
from pestwatch.edge.store.regions import draw_regions
from pestwatch.edge.store.statements import card_change, state
from pestwatch.edge.store.store import Store


@pytest.fixture
def trap(tmp_path):
    return tmp_path / "trap"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def video(path, count, **options):
    return write_video(path, (card(dots, SIZE) for dots in walkers(count)), fps=10, **options)


def test_ten_insects_a_dark_photo_a_restart_then_twelve(trap, store):
    save_photo(trap, 0, scatter(10))
    save_photo(trap, 24, scatter(10), light=0.05)
    run(store, trap)
    save_photo(trap, 48, scatter(12))
    run(store, trap)
    found = [(row["start"][:10], row["count"], row["undated"]) for row in rows(store)]
    assert found == [("2026-06-01", 10, 10), ("2026-06-03", 2, 0)]


def test_180_photos_of_one_moth_are_one_reviewable_catch(trap, store):
    for minute in range(180):
        save_photo(trap, minute / 60, [(100 + minute % 3, 80)])
    run(store, trap)
    with Store(store) as opened:
        ((event, label, _),) = review.gallery(opened)
        crop = cv2.imread(str(review.crop_path(opened, event.id)))
        review.correct(opened, event.id, "rejected")
    assert (event.time, event.source, label, event.model) == (JUNE, "trap", "dot", detector().model.sha256)
    assert event[6:10] == (100, 80, 108, 88) and event.score > 0.9
    assert crop[24, 24].max() < 60 < crop[2, 2].min() + 30
    assert total(store) == 0


def test_nothing_is_counted_twice_whatever_is_copied_or_renamed(trap, store, tmp_path):
    photos = [
        save_photo(trap, hour, scatter(count, seed))
        for hour, count, seed in ((0, 4, 0), (1, 7, 0), (2, 2, 1))
    ]
    run(store, trap)
    report = rows(store, "hour")
    shutil.copy(photos[0], trap / "copy of it.png")
    photos[1].rename(trap / "best.png")
    for source in (trap, shutil.copytree(trap, tmp_path / "backup"), photos[2], trap / "*.png"):
        assert not run(store, source).cameras.popitem()[1].frames
    assert rows(store, "hour") == report and total(store) == 9


def test_a_card_is_followed_from_one_days_folder_to_the_next(tmp_path, store):
    for day, count in enumerate([5, 8]):
        run(store, save_photo(tmp_path / f"day{day}", 24 * day, scatter(count)).parent)
    assert [(row["source"], row["count"]) for row in rows(store)] == [("day0", 5), ("day0", 3)]


def test_photos_are_taken_in_order_of_time_not_of_name(trap, store):
    for name, hour, count in (("a", 2, 9), ("b", 0, 3), ("c", 1, 5)):
        save_photo(trap, hour, scatter(count), f"{name}_202606010{hour}0000.png")
    run(store, trap)
    assert [row["count"] for row in rows(store, "hour")] == [3, 2, 4]


def test_a_photo_that_comes_late_only_corrects_dates(trap, store):
    for hour, count in ((2, 9), (0, 3), (1, 5)):
        save_photo(trap, hour, scatter(count))
        run(store, trap)
    assert [(row["count"], row["undated"]) for row in rows(store, "hour")] == [(3, 3), (2, 0), (4, 0)]


def test_a_photo_named_in_1970_takes_its_files_time_and_is_doubted(trap, store):
    save_photo(trap, 0, scatter(4))
    os.utime(save_photo(trap, 0, scatter(6), "trap_1970-01-01_00-02-00.png"), (JUNE + HOUR,) * 2)
    run(store, trap)
    assert [(row["count"], row["doubtful"]) for row in rows(store, "hour")] == [(4, 0), (2, 2)]


def test_a_declared_change_starts_a_card_and_keeps_the_history(trap, store):
    save_photo(trap, 0, scatter(5))
    run(store, trap)
    with Store(store) as opened:
        state(opened, card_change(opened, at=JUNE + 60))
    save_photo(trap, 1, scatter(6))
    run(store, trap)
    assert (total(store), len(records(store, Card))) == (11, 2)


def test_an_unreadable_photo_is_named_and_counted_once_it_is_mended(trap, store):
    save_photo(trap, 0, scatter(3))
    whole = (path := save_photo(trap, 1, scatter(5))).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert (run(store, trap).unreadable, total(store)) == (1, 3)
    path.write_bytes(whole)
    assert (run(store, trap).unreadable, total(store)) == (0, 5)


def test_a_store_inside_its_folder_is_not_counted(trap):
    save_photo(trap, 0, scatter(3))
    for _ in range(2):
        run(trap / "store", trap)
    assert len(records(trap / "store", Look)) == 1


def test_any_file_name_will_do(tmp_path, store):
    folder = tmp_path / os.fsdecode(b"pi\xe8ge [1]")
    save_photo(folder, 0, scatter(3), os.fsdecode("粘虫板 ".encode() + b"\xff.png"))
    for _ in range(2):
        run(store, folder)
    assert total(store) == 3


def test_watching_never_counts_a_half_written_photo(trap, store, tmp_path, monkeypatch):
    monkeypatch.setitem(file_feed._QUIET_SECONDS, False, 0.1)
    whole = save_photo(tmp_path, 0, scatter(40), "trap_20260601_000000.jpg").read_bytes()
    trap.mkdir()
    path, half = trap / "trap_20260601_000000.jpg", len(whole) // 2
    with station(store, trap, camera={"watch": True}) as watching:
        watching.spawn("run", watching.run)
        status = watching.cameras["trap"]
        for gaps, part in enumerate([whole[:half], whole[:half].ljust(len(whole), b"\0")], 1):
            path.write_bytes(part)
            wait_until(lambda: status.gaps >= gaps)  # noqa: B023
        assert not status.frames
        path.write_bytes(whole)
        wait_until(lambda: status.frames)
        assert watching.health()["ok"]
    assert (total(store), len(records(store, Look))) == (40, 1)


def test_a_video_gives_visits_with_dwell_crossings_and_effort(tmp_path, store):
    clip = video(tmp_path / "hive_20260601_120000.mp4", 4)
    regions = {
        "zones": [{"name": "flower", "points": [[0.3, 0], [0.45, 0], [0.45, 0.4], [0.3, 0.4]]}],
        "lines": [{"name": "gate", "start": [0.25, 1], "end": [0.25, 0]}],
    }
    for source in (clip, clip, shutil.copy(clip, tmp_path / "copy.mp4")):
        run(store, source, camera=regions)
    (row,) = rows(store)
    assert (row["count"], row["dwell_seconds"]) == (4, 1.9)
    assert row["observed_hours"] * HOUR == pytest.approx(7.9, abs=0.01)
    assert [(row["zone"], row["count"]) for row in rows(store, what="zones")] == [("flower", 2)]
    assert [(row["direction"], row["count"]) for row in rows(store, what="lines")] == [("in", 4), ("out", 0)]
    assert len(list((store / "crops").rglob("*.jpg"))) == 4


def test_lines_drawn_later_outrank_the_settings(tmp_path, store):
    run(store, video(tmp_path / "a_20260601_120000.mp4", 1), camera={"name": "hive"})
    with Store(store) as opened:
        draw_regions(opened, "hive", Regions(lines=(Line(name="new", start=(0.3, 0), end=(0.3, 1)),)))
    run(store, video(tmp_path / "a_20260601_130000.mp4", 2), camera={"name": "hive"})
    assert [(row["line"], row["count"]) for row in rows(store, what="lines")] == [("new", 0), ("new", 2)]


def test_an_insect_that_spans_two_files_of_a_recorder_is_one_visit(trap, store):
    trap.mkdir()
    for x, name in enumerate(["20260601_120000", "20260601_120002", "20260601_130000"], 90):
        write_video(trap / f"{name}.mp4", [card([(x, 90)], SIZE)] * 20, fps=10)
    run(store, trap)
    assert [event.dwell_seconds for event in records(store, Event)] == [3.9, 1.9]


def test_a_recording_that_grows_goes_on_where_it_ended(tmp_path, store):
    whole = (clip := video(tmp_path / "hive_20260601_120000.ts", 4)).read_bytes()
    for content in (whole[: len(whole) // 188 // 8 * 188], whole):
        clip.write_bytes(content)
        run(store, clip)
    assert 4 <= total(store) <= 5  # the insect in view at the cut is seen to leave


def test_the_frame_rate_cap_thins_a_video(tmp_path, store):
    counted = run(store, video(tmp_path / "hive.mp4", 2), camera={"max_fps": 5})
    assert (counted.cameras["hive.mp4"].frames, total(store)) == (20, 2)


def test_a_time_lapse_video_is_counted_as_a_trap(tmp_path, store):
    clip = write_video(tmp_path / "lapse.mp4", (card(scatter(count), SIZE) for count in range(3, 15)))
    run(store, clip, camera={"count": "trap"})
    assert (total(store), len(records(store, Card))) == (14, 1)


def test_present_is_the_mean_of_the_photos(trap, store):
    for hour, count in ((0, 4), (0.5, 7), (1, 0)):
        save_photo(trap, hour, scatter(count, seed=count))
    left = {"name": "left", "points": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]}
    run(store, trap, camera={"count": "present", "zones": [left]})
    on_left = sum(np.sum(np.array(scatter(count, count))[:, 0] + 4 < 160) for count in (4, 7))
    assert [row["count"] for row in rows(store, "hour")] == [5.5, 0]
    assert [row["count"] for row in rows(store, "hour", what="zones")] == [on_left / 2, 0]


def test_one_source_counted_in_two_ways_is_kept_apart(trap, store):
    save_photo(trap, 0, scatter(4))
    for mode in ("trap", "present"):
        run(store, trap, camera={"count": mode})
    assert [(row["source"], row["count"]) for row in rows(store)] == [("trap", 4), ("trap (present)", 4)]
    with pytest.raises(PestwatchError, match="has been counted as trap"):
        run(store, trap, camera={"count": "present", "name": "trap"})


def test_a_missing_source_leaves_no_store(trap, store):
    with pytest.raises(PestwatchError, match="no such file"):
        run(store, trap)
    assert not store.exists()


def test_a_folders_photos_are_not_held_in_memory(trap, store, monkeypatch):
    for hour in range(20):
        save_photo(trap, hour, scatter(5 + hour))
    held, take = [], TrapRecorder.take

    def watched(recorder, result):
        if result.frame.time >= JUNE + 19 * HOUR:
            frames = [each for each in gc.get_objects() if type(each) is Frame and str(trap) in each.source]
            held.extend(frame for frame in frames if "image" in vars(frame))
        return take(recorder, result)

    monkeypatch.setattr(TrapRecorder, "take", watched)
    run(store, trap)
    assert total(store) == 24 and len(held) <= 3
