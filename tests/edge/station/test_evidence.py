"""Conclusions follow from observations and statements, through undoing, recounts and kills."""

import itertools
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from dots import card
from rtsp import wait_until
from stations import (
    DAY,
    HOUR,
    JUNE,
    SIZE,
    altered,
    blind,
    detector,
    in_two_minds,
    live_frame,
    records,
    rows,
    run,
    save_photo,
    scatter,
    station,
    total,
    walkers,
)  # fmt: skip
from videos import write_video

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.reports.refresh import refresh
from pestwatch.edge.station.recount import recount
from pestwatch.edge.store.records import Card, Effort, Event, Look, Photo, Source, Statement
from pestwatch.edge.store.statements import state, undo
from pestwatch.edge.store.store import Store
from pestwatch.edge.store.traps import TrapKeeper


@pytest.fixture
def trap(tmp_path):
    for day, count in enumerate((6, 9, 12, 15)):
        save_photo(tmp_path / "trap", 24 * day, scatter(count))
    return tmp_path / "trap"


@pytest.fixture
def store(tmp_path, trap):
    run(tmp_path / "store", trap)
    return tmp_path / "store"


def say(store, **fields):
    with Store(store) as opened:
        step = state(opened, Statement(**fields))
        refresh(opened)
    return step


def take_back(store, step):
    with Store(store) as opened:
        undo(opened, step)
        refresh(opened)


def counted(store):
    return [(row["class"], row["count"], row["undated"]) for row in rows(store) if row["count"]]


def again(store, own_detector=None, **options):
    with Store(store, counting=True) as opened:
        (source,) = opened.records(Source)
        return recount(opened, source, own_detector or detector(), **options)


def blind_on_the_left():
    half = altered(lambda found: found[found.xyxy[:, 0] > 150])
    vars(half.model)["sha256"] = "another"
    return half


def on_the_right(count):
    return sum(x > 150 for x, _ in scatter(count))


def test_a_mistaken_card_change_is_undone_with_every_verdict(store):
    first = records(store, Event)[0]
    say(store, kind="named", event=first.id, text="Thrips")
    before = rows(store)
    step = say(store, kind="card changed", source="trap", at=JUNE + 1.5 * DAY)
    assert (total(store), len(records(store, Card, "NOT withdrawn"))) == (9 + 15, 2)
    second = records(store, Event)[1]
    (double,) = (
        each for each in records(store, Event) if each.box == second.box and each.card != second.card
    )
    say(store, kind="confirmed", event=double.id)
    take_back(store, step)
    assert (rows(store), len(records(store, Card, "NOT withdrawn"))) == (before, 1)
    assert [(each.user_label, each.verdict) for each in records(store, Event)[:2]] == [
        ("Thrips", None),
        (None, "confirmed"),
    ]


def test_undoing_a_verdict_restores_the_name_and_case_makes_no_species(store):
    first, second = (event.id for event in records(store, Event)[:2])
    say(store, kind="named", event=first, text="Fungus  gnat")
    say(store, kind="named", event=second, text="fungus GNAT ")
    step = say(store, kind="rejected", event=first)
    assert total(store) == 14
    take_back(store, step)
    assert counted(store)[0] == ("Fungus gnat", 2, 2)


def test_a_running_station_follows_another_process(store, trap):
    with station(store, trap, camera={"watch": True}) as watching:
        watching.spawn("run", watching.run)
        say(store, kind="card changed", source="trap", at=JUNE + 2.5 * DAY)
        wait_until(lambda: total(store) == 12 + 15)
        save_photo(trap, 96, scatter(17))
        wait_until(lambda: total(store) == 12 + 17)


def test_an_added_insect_is_a_catch_with_a_crop_and_a_box(store):
    photo = records(store, Photo)[1]
    step = say(store, kind="insect added", photo=photo.id, box="[295, 210, 305, 220]", text="thrips")
    (added,) = records(store, Event, "label = 'thrips'")
    assert (total(store), added.box) == (16, (295, 210, 305, 220))
    assert (store / "crops" / "0" / f"{added.id}.jpg").exists()
    assert [added.id, *added.box] in json.loads(records(store, Photo)[1].boxes)
    take_back(store, step)
    assert total(store) == 15


def test_a_corrected_box_is_the_same_catch(store):
    photo, event = records(store, Photo)[0], records(store, Event)[0]
    box = [event.x0 - 2, event.y0 - 2, event.x1 + 2, event.y1 + 2]
    say(store, kind="box corrected", photo=photo.id, event=event.id, box=json.dumps(box))
    assert (total(store), list(records(store, Event)[0].box), len(records(store, Event))) == (15, box, 15)


def test_a_photo_dated_2036_is_placed_flagged_and_can_be_corrected(store, trap):
    save_photo(trap, 0, scatter(17), "trap_2036-01-01_00-00-00.png")
    run(store, trap)
    save_photo(trap, 120, scatter(20))
    run(store, trap)
    (absurd,) = records(store, Look, "doubtful")
    assert total(store) == 20 and JUNE + 3 * DAY <= absurd.time <= JUNE + 5 * DAY
    say(store, kind="photo time", photo=absurd.id, at=JUNE + 4 * DAY)
    assert not records(store, Look, "doubtful") and not records(store, Event, "doubtful")
    assert [count for _, count, _ in counted(store)] == [6, 3, 3, 3, 2, 3]


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "rejected", "event": 10**30},
        {"kind": "named", "event": 5, "text": " "},
        {"kind": "card changed", "source": "nowhere", "at": JUNE},
        {"kind": "card changed", "source": "trap", "at": float("nan")},
        {"kind": "insect added", "photo": 2, "box": "[5, 5, 5, 9]"},
        {"kind": "same card", "photo": 2, "other_photo": 999},
    ],
)
def test_a_statement_about_nothing_is_refused(store, fields):
    with pytest.raises(PestwatchError):
        say(store, **fields)
    assert not records(store, Statement)


@pytest.mark.parametrize("seed", range(3))
def test_any_order_kills_and_undone_statements_give_a_clean_replays_report(tmp_path, seed):
    random, store = np.random.default_rng(seed), tmp_path / "store"
    season = [(20 * step, scatter(6 + 3 * (step % 5), seed=step // 5)) for step in range(10)]
    for photo in season:
        save_photo(tmp_path / "clean" / "trap", *photo)
    run(tmp_path / "clean store", tmp_path / "clean" / "trap")
    steps = []
    for index in random.permutation(len(season)):
        save_photo(tmp_path / "trap", *season[index])
        with station(store, tmp_path / "trap") as running:
            if random.random() < 0.4:  # a transaction that is lost with all its work done
                transact = running.store._transact

                def dying(work, running=running, transact=transact):
                    del running.store._transact
                    return transact(lambda database: (work(database), 1 / 0))

                running.store._transact = dying
            running.run()
        fields = [
            {"kind": "card changed", "source": "trap", "at": JUNE + random.uniform(0, 200) * HOUR},
            {"kind": "rejected", "event": int(random.choice([each.id for each in records(store, Event)]))},
            {
                "kind": "photo time",
                "photo": records(store, Look)[-1].id,
                "at": JUNE + random.uniform(0, 200) * HOUR,
            },
        ]
        steps.append(say(store, **fields[random.integers(3)]))
    for step in random.permutation(steps):
        take_back(store, int(step))
    assert rows(store, "hour") == rows(tmp_path / "clean store", "hour") and total(store) == 36


def test_a_recount_applies_another_model_and_keeps_ids_and_verdicts(store, trap, caplog):
    right, left = (
        next(each for each in records(store, Event) if (each.x0 > 150) == side) for side in (True, False)
    )
    say(store, kind="named", event=right.id, text="thrips")
    say(store, kind="confirmed", event=left.id)
    before = rows(store)
    run(store, trap, own_detector=blind_on_the_left())
    assert "pestwatch recount" in caplog.text and rows(store) == before
    assert again(store, blind_on_the_left()) == (15, on_the_right(15) + 1, [])
    shutil.rmtree(trap)
    assert again(store) == (on_the_right(15) + 1, 15, []) and rows(store) == before
    assert len(records(store, Event)) == 15


def test_a_recount_applies_thresholds_with_no_files_and_says_what_it_could_not_redo(store, trap):
    shutil.rmtree(trap)
    shutil.rmtree(store / "photos")
    assert again(store, Detector(detector().model, conf=1), has_own_thresholds=True)[1:] == (0, [])
    _, after, (left,) = again(store, blind_on_the_left())
    assert after == 15 and left.endswith("former boxes: 4")


def test_a_recount_that_is_killed_leaves_the_old_counts(store, trap):
    def die():
        if next(files) == 2:
            raise KeyboardInterrupt

    files, before = itertools.count(), rows(store)
    with pytest.raises(KeyboardInterrupt):
        again(store, blind_on_the_left(), on_file=die)
    take_back(store, say(store, kind="card changed", source="trap", at=JUNE + HOUR))
    assert rows(store) == before
    assert again(store, blind_on_the_left()).after == on_the_right(15)


def test_a_recount_counts_a_line_that_was_drawn_after_the_video(tmp_path):
    store, folder = tmp_path / "store", tmp_path / "hive"
    folder.mkdir()
    for hour in (12, 13):
        write_video(
            folder / f"20260601_{hour}0000.mp4", (card(dots, SIZE) for dots in walkers(hour - 9)), fps=10
        )
    run(store, folder)
    say(store, kind="rejected", event=records(store, Event)[1].id)
    before = rows(store, "hour")
    os.remove(folder / "20260601_130000.mp4")
    run(store, folder, camera={"lines": [{"name": "gate", "start": [0.25, 1], "end": [0.25, 0]}]})
    for _ in range(2):
        assert again(store) == (6, 6, ["files that are gone or changed, and whose counts stand: 1"])
        assert (rows(store, "hour"), total(store, what="lines")) == (before, 2)
    assert not (store / ".recount").exists()


@pytest.mark.parametrize("mode", ["trap", "visits", "present"])
def test_every_mode_counts_an_insect_of_two_classes_once(tmp_path, mode):
    frames = [live_frame(JUNE + step / 10, scatter(10)) for step in range(12)]
    run(tmp_path, frames=frames, camera={"count": mode}, own_detector=in_two_minds())
    assert total(tmp_path) == 10


@pytest.mark.parametrize("mode", ["trap", "visits", "present"])
def test_every_mode_flags_a_capped_count(tmp_path, mode):
    frames = [live_frame(JUNE + step / 10, scatter(10)) for step in range(12)]
    capped = altered(lambda found: replace(found[:4], truncated=True))
    for folder, own in (("capped", capped), ("whole", None)):
        run(tmp_path / folder, frames=frames, camera={"count": mode}, own_detector=own)
    assert [bool(rows(tmp_path / folder)[0].get("truncated")) for folder in ("capped", "whole")] == [
        True,
        False,
    ]


@pytest.mark.parametrize("mode", ["trap", "visits", "present"])
def test_in_every_mode_black_frames_are_a_gap(tmp_path, mode):
    black, lit = Picture.of(np.zeros((*SIZE[::-1], 3), np.uint8)), Picture.of(card([], SIZE))
    frames = [
        Frame("camera", 0, JUNE + second, black if HOUR <= second < 2 * HOUR else lit, live=True)
        for second in range(HOUR - 20, 2 * HOUR + 20, 600 if mode == "trap" else 10)
    ]
    frames += [replace(frames[0], time=JUNE + 2 * HOUR + 600)]
    run(tmp_path, frames=frames, camera={"count": mode}, own_detector=blind())
    assert [(row["start"][11:13], row["count"]) for row in rows(tmp_path, "hour")] == [("00", 0), ("02", 0)]
    assert sum(effort.seconds for effort in records(tmp_path, Effort)) <= 20


def test_a_verdict_replays_nothing_and_a_card_change_beside_it_still_does(store, monkeypatch):
    replays, update = [], TrapKeeper.update
    monkeypatch.setattr(TrapKeeper, "update", lambda *given: replays.append(1) or update(*given))
    first, second = records(store, Event)[:2]
    say(store, kind="rejected", event=first.id)
    assert (total(store), replays) == (14, [])
    with Store(store) as opened:
        state(opened, Statement(kind="card changed", source="trap", at=JUNE + 1.5 * DAY))
    say(store, kind="confirmed", event=second.id)
    assert (total(store), replays) == (8 + 15, [1])
