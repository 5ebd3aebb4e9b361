import time

import cv2
import numpy as np
import pytest
from bugs import bug_card
from catches import JUNE, empty_store

from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.core.faults import Faults
from pestwatch.edge.naming.features import SIZE, cut, embed
from pestwatch.edge.naming.species import NOT_AN_INSECT
from pestwatch.edge.store import embedding
from pestwatch.edge.store.crops import crop_jpeg
from pestwatch.edge.store.learning import Learner, learning, standings
from pestwatch.edge.store.lessons import Lesson, give_names
from pestwatch.edge.store.lookalikes import groups, more_like
from pestwatch.edge.store.pictures import Pictures
from pestwatch.edge.store.records import Batch, Event, Source, Statement
from pestwatch.edge.store.statements import any_stale, state, take_stale, undo

EACH = 14


@pytest.fixture
def store(tmp_path):
    with empty_store(tmp_path / "store") as store:
        store.commit(Batch([Source(store.new_id(), "trap", "trap", '["insect"]')]))
        yield store


def catch(store, *species, each=EACH, seed=0, kind="catch", label="insect"):
    """The new events' ids, by species."""
    names = [name for name in species for _ in range(each)]
    image, boxes = bug_card(names, seed)
    frame, batch, ids = Frame("card", 0, JUNE, Picture.of(image)), Batch(), {name: [] for name in species}
    for name, box in zip(names, boxes.tolist(), strict=True):
        ids[name].append(number := store.new_id())
        batch.records.append(Event(number, "trap", kind, JUNE, label, 0.9, *box, "model", seed))
        batch.crops[number] = crop_jpeg(frame, box)
    store.commit(batch)
    return ids


def say(store, kind, events, text=""):
    return state(store, *(Statement(kind=kind, event=event, text=text) for event in events))


def teach(store, ids, count=8):
    steps = [say(store, "named", ids[name][:count], name) for name in ("moth", "beetle")]
    Learner(store).catch_up()
    return steps


def names_of(store, events):
    known = {event.id: event.name for event in store.records(Event)}
    return [known[event] for event in events]


def test_verdicts_name_the_other_catches_and_later_ones_but_no_stranger(store):
    ids = catch(store, "moth", "beetle", "midge")
    teach(store, ids)
    later = catch(store, "moth", "midge", each=4, seed=1)
    Learner(store).catch_up()
    assert names_of(store, ids["moth"] + later["moth"]) == ["moth"] * (EACH + 4)
    assert names_of(store, ids["beetle"]) == ["beetle"] * EACH
    assert set(names_of(store, ids["midge"] + later["midge"])) == {"insect"}
    assert [(each.name, each.examples, each.in_use) for each in standings(store)] == [
        ("beetle", 8, True),
        ("moth", 8, True),
    ]


def test_names_that_cross_validation_does_not_support_change_nothing(store):
    ids = catch(store, "moth", each=24)["moth"]
    say(store, "named", ids[:8], "male")
    Learner(store).catch_up()  # with nothing to tell them from
    assert set(names_of(store, ids[16:])) == {"insect"}
    say(store, "named", ids[8:16], "female")
    Learner(store).catch_up()
    assert set(names_of(store, ids[16:])) == {"insect"}
    assert not any(each.in_use for each in standings(store))


def test_a_users_word_stands_and_undo_takes_the_learnt_names_back(store):
    ids = catch(store, "moth", "beetle")
    say(store, "named", ids["moth"][-1:], "rare moth")
    steps = teach(store, ids)
    assert names_of(store, ids["moth"][-2:]) == ["moth", "rare moth"]
    for step in steps:
        undo(store, step)
    store.write(take_stale)
    Learner(store).catch_up()
    assert not store.records(Event, "learnt_label IS NOT NULL")
    assert any_stale(store)


def test_a_confirmed_class_of_the_model_is_not_renamed(store):
    ids = catch(store, "moth", "beetle", label="aphid")
    say(store, "confirmed", ids["moth"][-1:])
    teach(store, ids)
    assert names_of(store, ids["moth"][-2:]) == ["moth", "aphid"]


def test_rejections_teach_what_is_no_insect(store):
    ids = catch(store, "seed", "midge")
    say(store, "rejected", ids["seed"][:8])
    say(store, "confirmed", ids["midge"][:8])
    Learner(store).catch_up()
    assert set(names_of(store, ids["seed"][8:])) == {NOT_AN_INSECT}
    assert set(names_of(store, ids["midge"])) == {"insect"}


def test_each_crop_is_embedded_once_and_only_when_needed(store, monkeypatch):
    embedded = []
    monkeypatch.setattr(embedding, "embed", lambda some, sides: embedded.extend(some) or embed(some, sides))
    ids = catch(store, "moth", "beetle")
    Learner(store).catch_up()
    assert not embedded
    teach(store, ids, 7)
    teach(store, ids, 9)
    groups(store)
    assert len(embedded) == 2 * EACH
    revisions = store.query("SELECT count(*) FROM revisions")
    Learner(store).catch_up()
    assert store.query("SELECT count(*) FROM revisions") == revisions


@pytest.mark.parametrize("zoom", [1, 6])
def test_only_a_stored_crops_box_is_embedded_even_at_an_edge_or_shrunk(store, zoom, monkeypatch):
    image, boxes = bug_card(["moth", "beetle", "midge"], columns=3)
    image = np.repeat(np.repeat(image[28:, 28:], zoom, 0), zoom, 1)
    boxes, batch = (boxes - 28) * zoom, Batch()
    for box in boxes.tolist():
        batch.records.append(event := Event(store.new_id(), "trap", "catch", JUNE, "insect", 1, *box, ""))
        batch.crops[event.id] = crop_jpeg(Frame("card", 0, JUNE, Picture.of(image)), box)
    store.commit(batch)
    seen = []
    monkeypatch.setattr(embedding, "embed", lambda some, sides: seen.extend(some) or embed(some, sides))
    _, stored = embedding.features_of(store, [event.id for event in batch.records])
    for part, direct in zip(seen, cut(image, boxes), strict=True):
        thumbnails = [cv2.resize(each, (16, 16), interpolation=cv2.INTER_AREA) for each in (part, direct)]
        assert cv2.absdiff(*thumbnails).mean() < 3
    assert (stored[:, SIZE] == embed(cut(image, boxes))[:, SIZE]).all()


def test_a_clearer_crop_is_embedded_anew_unless_a_user_has_judged_the_old_one(store):
    judged, unjudged = events = catch(store, "moth", each=2)["moth"]
    say(store, "named", [judged], "moth")
    _, before = embedding.features_of(store, events)
    image, (box,) = bug_card(["beetle"], columns=1)
    clearer = dict.fromkeys(events, crop_jpeg(Frame("card", 0, JUNE, Picture.of(image)), box.tolist()))
    assert store.write(lambda database: embedding.replace_crops(store, database, clearer)) == [unjudged]
    _, after = embedding.features_of(store, events)
    assert (before == after).all(axis=1).tolist() == [True, False]
    assert (after[1, SIZE] == embed(cut(image, box[None]))[0, SIZE]).all()
    assert store.pictures.store_bytes() == Pictures(store.folder).store_bytes()


def test_lost_and_damaged_crops_keep_their_class_and_pruned_ones_their_name(store):
    ids = catch(store, "moth", "beetle")
    store.pictures.path("crops", ids["moth"][-1]).write_bytes(b"")
    store.pictures.path("crops", ids["moth"][-2]).write_bytes(b"no picture")
    store.pictures.path("crops", ids["moth"][-3]).unlink()
    teach(store, ids)
    assert names_of(store, ids["moth"][-4:]) == ["moth", "insect", "insect", "insect"]

    store.pictures.prune(float("inf"))
    later = catch(store, "beetle", each=2, seed=1)["beetle"]
    say(store, "named", later[:1], "beetle")
    Learner(store).catch_up()
    assert store.query("SELECT count(*) FROM features") == [(16 + 2,)]
    assert set(names_of(store, ids["beetle"] + later)) == {"beetle"}


def test_a_visits_crossings_take_its_name_and_are_sent_to_a_collector(store):
    ids = catch(store, "moth", "beetle", kind="visit")
    crossing = Event(
        store.new_id(), "trap", "crossing", JUNE, "insect", 1, 0, 0, 9, 9, "", visit=ids["moth"][-1]
    )
    store.commit(Batch([crossing]))
    teach(store, ids)
    assert names_of(store, [crossing.id]) == ["moth"]
    assert store.query("SELECT count(*) FROM revisions WHERE record = ?", (crossing.id,)) == [(2,)]


def test_another_stores_names_teach_until_they_are_taken_away(store, tmp_path):
    teach(store, catch(store, "moth", "beetle"))
    with empty_store(tmp_path / "other") as other:
        ids = catch(other, "moth", each=4, seed=5)["moth"]
        give_names(other, Lesson.of(store).examples(store))
        Learner(other).catch_up()
        assert set(names_of(other, ids)) == {"moth"}
        give_names(other, None)
        Learner(other).catch_up()
        assert set(names_of(other, ids)) == {"insect"}


def test_the_service_follows_verdicts_by_itself(store):
    ids, faults, looks = catch(store, "moth", "beetle"), Faults(), []
    with learning(store, faults, looks.append):
        for name in ids:
            say(store, "named", ids[name][:8], name)
        deadline = time.monotonic() + 50
        while names_of(store, ids["moth"][-1:]) != ["moth"] and time.monotonic() < deadline:
            time.sleep(0.05)
    assert names_of(store, ids["moth"][-1:]) == ["moth"]
    assert looks and not faults.current()


def test_groups_hold_one_species_and_strangers_come_first(store):
    assert groups(store) == []
    ids = catch(store, "moth", "beetle", "midge")
    species = {event: name for name, events in ids.items() for event in events}
    before = groups(store)
    assert sorted(event for group in before for event in group.events) == sorted(species)
    assert all(len({species[event] for event in group.events}) == 1 for group in before)
    assert len(before[0].events) >= 10 and before[0].name is None

    teach(store, ids)
    after = groups(store)
    assert (species[after[0].events[0]], after[0].name) == ("midge", None)
    assert after[-1].name == species[after[-1].events[0]] and after[-1].certainty > 0.9
    assert sum(len(group.events) for group in after) == 3 * EACH - 16
    assert groups(store, source="another") == groups(store, card=99) == []


def test_insects_like_no_other_do_not_crowd_out_the_groups(store):
    ids = catch(store, "moth", "beetle")
    teach(store, ids)
    catch(store, "midge", "seed", each=1, seed=1)
    assert [len(group.events) > 1 for group in groups(store, limit=1)] == [False, True]


def test_more_like_this_leaves_out_what_has_been_judged(store):
    ids = catch(store, "moth", "beetle", "midge")
    say(store, "rejected", ids["midge"][1:3])
    assert set(more_like(store, ids["midge"][0], limit=EACH - 3)) == set(ids["midge"][3:])
    assert more_like(store, 10**6) == []
