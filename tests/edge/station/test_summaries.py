"""At the store's cap, old observations give way to summaries, and no count or crop does."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from stations import (
    DAY,
    HOUR,
    JUNE,
    blind,
    detector,
    live_frame,
    records,
    rows,
    run,
    save_photo,
    scatter,
    total,
)
from traps import WEEK, at, camera, insects, photo

from pestwatch.edge import PestwatchError
from pestwatch.edge.reports.refresh import refresh
from pestwatch.edge.reports.tally import site_zone
from pestwatch.edge.station.recount import recount
from pestwatch.edge.store.records import (
    Batch,
    Card,
    Event,
    Look,
    Receipt,
    Source,
    Statement,
    StoredObservation,
)
from pestwatch.edge.store.statements import state, undo
from pestwatch.edge.store.store import Store
from pestwatch.edge.store.summaries import summarise_if_full
from pestwatch.edge.store.traps import NewPhoto, TrapKeeper


def squeeze(store):
    """As far as it goes."""
    store.pictures.cap_bytes = 1
    summarise_if_full(store, site_zone(store))
    store.pictures.cap_bytes = np.inf


@pytest.fixture
def summarised(tmp_path):
    """Two cards of four days each, whose second the user declared."""
    for day in (0, 1, 3, 4, 5, 6, 7):
        save_photo(tmp_path / "trap", 24 * day, scatter(6 + 2 * (day % 4), seed=day // 4))
    run(tmp_path / "store", tmp_path / "trap")
    with Store(tmp_path / "store", counting=True) as store:
        state(store, Statement(kind="card changed", source="trap", at=JUNE + 3.5 * DAY))
        refresh(store)
        before = rows(store.folder), store.records(Event), store.records(Card)
        squeeze(store)
        assert (rows(store.folder), store.records(Event), store.records(Card)) == before
        assert len(store.records(StoredObservation)) == 2
    return tmp_path / "store"


def test_a_store_at_its_cap_keeps_every_crop_and_count(tmp_path):
    def frames():
        return (live_frame(JUNE + 2 * HOUR * n, scatter(20 + n % 60 // 3, seed=n // 60)) for n in range(120))

    run(tmp_path / "roomy", frames=frames())
    run(tmp_path / "capped", frames=frames(), max_store_mb=1.4)
    assert rows(tmp_path / "capped", "hour") == rows(tmp_path / "roomy", "hour")
    assert len(list(tmp_path.glob("capped/crops/*/*.jpg"))) == total(tmp_path / "capped") == 78
    assert len(records(tmp_path / "capped", StoredObservation)) < 60
    assert sum(file.stat().st_size for file in tmp_path.glob("capped/**/*.*")) < 1.4e6


def test_counting_goes_on_from_a_summary_and_a_late_photo_counts_nothing_twice(summarised, tmp_path):
    save_photo(tmp_path / "trap", 24 * 8, scatter(15, seed=1))
    save_photo(tmp_path / "trap", 24 * 2, scatter(10))
    run(summarised, tmp_path / "trap")
    assert [row["count"] for row in rows(summarised)] == [6, 2, 0, 4, 6, 2, 2, 2, 3]
    assert sum(row["trap_days"] for row in rows(summarised)) == 3 + 4.5
    assert sorted(card.time - JUNE for card in records(summarised, Card, "NOT withdrawn")) == [0, 4 * DAY]


def test_summarised_counts_stand_through_a_recount(summarised):
    with Store(summarised, counting=True) as store:
        done = recount(store, store.records(Source)[0], blind(), has_own_thresholds=True)
        assert done[:2] == (24, 24) and "summarised" in done.left[0]
        assert recount(store, store.records(Source)[0], detector())[:2] == (24, 24)


def test_a_summarised_card_takes_verdicts_and_refuses_what_needs_its_photos(summarised):
    with Store(summarised) as store:
        first, (change,) = store.records(Look)[0], store.records(Statement)
        for fields in {"kind": "card changed", "at": JUNE + DAY}, {"kind": "photo time", "photo": first.id}:
            with pytest.raises(PestwatchError, match="summarised"):
                state(store, Statement(source="trap", **{"at": JUNE + 99 * DAY} | fields))
        with pytest.raises(PestwatchError, match="summarised"):
            undo(store, change.step)
        state(store, Statement(kind="rejected", event=store.records(Event)[0].id))
        refresh(store)
    assert total(summarised) == 23


@pytest.mark.parametrize("seed", range(2))
def test_a_flickering_season_that_is_summarised_again_and_again_counts_no_insect_twice(tmp_path, seed):
    random, stuck, photos = np.random.default_rng(seed), insects(60, seed), []
    for number in range(24):
        there = stuck[number // 8 : 30 + number]  # some fall off
        view, found = camera(*random.normal(0, 2, 2)), there[random.random(len(there)) < 0.8]
        hour = WEEK / 10 * number - 9 * 365 * 24 * (seed and number > 9)  # a clock that resets
        photos.append(photo(hour, there, found, view, score=random.uniform(0.3, 0.6), id=1000 * number + 10))

    def counted(folder, every):
        with Store(folder, counting=True) as store:
            store.commit(Batch([Source(1, "trap", "trap", "[]"), Receipt(10**6, "", 0, "", False, 0)]))
        with Store(folder, counting=True) as store:
            keeper = TrapKeeper(store, "trap", site_zone(store))
            for number, seen in enumerate(photos, 1):
                receipt = Receipt(seen.id, "trap", seen.time, "exif", False, at(30 * WEEK))
                evidence = StoredObservation(seen.id, "drawn", seen.to_bytes())
                store.commit(Batch([receipt, Look(seen.id, "trap", seen.time), evidence]))
                store.write(partial(keeper.update, photos={seen.id: NewPhoto(seen, None)}))
                if number % every == 0:
                    squeeze(store)
                    assert len(store.records(StoredObservation)) == 1
            return store.records(Event)

    events, whole = counted(tmp_path / "summarised", 4), counted(tmp_path / "whole", 99)
    # One whose mark is older than a summary, and that the model finds only later, can no longer be dated.
    standing = [[event for event in each if not event.withdrawn] for each in (events, whole)]
    dates = [Counter((event.time, event.since) for event in each) for each in standing]
    assert (dates[0] - dates[1]).total() <= 3 and abs(len(standing[0]) - len(standing[1])) <= 1
    assert len(events) <= 53  # the insects that there were: none has a second event
