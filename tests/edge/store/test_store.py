import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from stations import HOUR, JUNE, records, rows, run, save_photo, scatter, total

from pestwatch.edge import PestwatchError
from pestwatch.edge.store import album, database, review
from pestwatch.edge.store.records import (
    REPLICATED,
    Alert,
    Batch,
    Effort,
    Event,
    File,
    Photo,
    Receipt,
    Source,
    table_of,
)
from pestwatch.edge.store.replication import position_at
from pestwatch.edge.store.rows import write_batch
from pestwatch.edge.store.store import Store

VERSION_1 = Path(__file__).parents[2] / "stored" / "store-1.db"
"""Three photos of a drawn card (3, 5 and 8 dots, 12 hours apart), one catch rejected, one relabelled."""


def visits(store, count):
    events = [
        Event(store.new_id(), "cam", "visit", JUNE + n, "bee", 0.9, 0, 0, 9, 9, "m") for n in range(count)
    ]
    known = [Source(store.new_id(), "cam", "visits", '["bee"]'), Effort(store.new_id(), "cam", JUNE, count)]
    store.commit(Batch([*known, *events]))
    return events


@pytest.fixture
def trap_store(tmp_path):
    for hour, count in ((0, 3), (12, 5), (24, 8)):
        save_photo(tmp_path / "trap", hour, scatter(count))
    run(tmp_path / "store", tmp_path / "trap")
    return tmp_path / "store"


def last_revision(store):
    return position_at(store, 2**63 - 1).revision


def test_records_and_tables_have_the_same_columns(tmp_path):
    with Store(tmp_path, counting=True) as store:
        for kind in (*REPLICATED.values(), Receipt, Photo, File):
            assert (
                tuple(row[1] for row in store.query(f"PRAGMA table_info({table_of(kind)})")) == kind._fields
            )


def test_a_store_of_version_1_is_read_and_counted_on(tmp_path):
    shutil.copy(VERSION_1, tmp_path / "pestwatch.db")
    found = [(row["class"], row["count"]) for row in rows(tmp_path)]
    assert found == [("dot", 4), ("thrips", 0), ("dot", 2), ("thrips", 1)]
    save_photo(tmp_path / "trap", 36, scatter(10))
    run(tmp_path, tmp_path / "trap")
    assert total(tmp_path) == 9


def test_a_migration_is_applied_once_and_whole(tmp_path, monkeypatch):
    with Store(tmp_path, counting=True) as store:
        visits(store, 3)
    script = tmp_path / "next.sql"
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, script])
    script.write_text("CREATE TABLE lures (id); SELECT * FROM nowhere;")
    with pytest.raises(PestwatchError):
        Store(tmp_path)
    script.write_text("CREATE TABLE lures (id);")
    assert total(tmp_path) == total(tmp_path) == 3
    monkeypatch.undo()
    with pytest.raises(PestwatchError, match="newer pestwatch"):
        Store(tmp_path, counting=True)


def test_reading_never_creates_a_store(tmp_path):
    with pytest.raises(PestwatchError, match="holds no counts"):
        Store(tmp_path / "absent")
    assert not list(tmp_path.iterdir())


def test_a_failed_batch_leaves_nothing(tmp_path):
    with Store(tmp_path, counting=True) as store:
        with pytest.raises(ZeroDivisionError):
            batch = Batch([Effort(1, "cam", JUNE, 5)], memory={("o", "k"): b"1"})
            store.write(lambda database: write_batch(database, batch) or 1 / 0)
        assert (store.records(Effort), store.memory("o"), last_revision(store)) == ([], {}, 0)


def test_commits_survive_a_kill_in_mid_transaction(tmp_path):
    with Store(tmp_path, counting=True) as store:
        visits(store, 2000)
    script = """if True:
        import os, signal, sys
        from pestwatch.edge.store.store import Store
        def die(database):
            database.execute("PRAGMA cache_size = 2")  # so that pages reach the disk before the end
            database.execute("UPDATE events SET withdrawn = 1")
            os.kill(os.getpid(), signal.SIGKILL)
        Store(sys.argv[1], counting=True).write(die)"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -9
    assert (tmp_path / "pestwatch.db-wal").stat().st_size > 0
    with Store(tmp_path, counting=True) as store:
        assert store.damage is None
    assert total(tmp_path) == 2000


def cut(share):
    return lambda content: content[: int(len(content) * share)]


def overwritten(content):
    middle = len(content) // 4096 * 2048
    return content[:middle] + b"\xa5" * 16384 + content[middle + 16384 :]


@pytest.mark.parametrize(
    ("spoil", "least_saved"),
    [(cut(0), 0), (lambda content: b"junk" * 999, 0), (cut(0.6), 500), (overwritten, 1800)],
)
def test_a_damaged_database_is_kept_reported_and_salvaged(tmp_path, spoil, least_saved):
    with Store(tmp_path, counting=True) as store:
        highest, revision, identity = visits(store, 2000)[-1].id, last_revision(store), store.identity
    damaged = spoil(store.path.read_bytes())
    store.path.write_bytes(damaged)
    with Store(tmp_path, counting=True) as store:
        assert "damaged-1" in store.damage
        assert len(store.records(Event)) >= least_saved
        # A collector must not take new records for those that it already has.
        assert store.identity != identity or (store.new_id() > highest and last_revision(store) >= revision)
    assert (tmp_path / "damaged-1" / "pestwatch.db").read_bytes() == damaged
    with Store(tmp_path, counting=True) as store:
        assert store.damage is None


@pytest.mark.parametrize("share", [0, 0.5, 0.8, 0.95])
def test_after_damage_a_folder_ends_with_the_same_total(trap_store, share):
    path = trap_store / "pestwatch.db"
    path.write_bytes(cut(share)(path.read_bytes()))
    with pytest.raises(PestwatchError, match="damaged"):
        total(trap_store)
    station = run(trap_store, trap_store.parent / "trap")
    assert "is kept in" in station.faults.current()["damage"]
    assert [alert.kind for alert in records(trap_store, Alert)] == ["fault"]
    assert total(trap_store) == 8


def test_corrections_are_kept_apart_and_used(trap_store):
    with Store(trap_store) as store:
        before = store.records(Event)
        review.correct(store, before[0].id, "rejected")
        review.correct(store, before[7].id, "relabelled", "thrips")
        review.correct(store, before[6].id, "rejected")
        review.correct(store, before[6].id, "undone")
        assert [event._replace(verdict=None, user_label=None) for event in store.records(Event)] == before
        assert [(card.total, card.undated) for card in review.card_totals(store)] == [(7, 2)]
        assert [sighting.label for sighting in review.gallery(store, limit=2)] == ["thrips", "dot"]
        with pytest.raises(PestwatchError, match="no catch"):
            review.correct(store, 10**30, "rejected")
    assert [(row["class"], row["count"]) for row in rows(trap_store, "week")] == [("dot", 6), ("thrips", 1)]


def test_a_confirmed_catch_counts_even_if_the_counter_withdraws_it(trap_store):
    with Store(trap_store) as store:
        first, second = (event.id for event in store.records(Event)[:2])
        review.correct(store, first, "confirmed")
        store.commit(Batch(amendments=[(Event, number, {"withdrawn": True}) for number in (first, second)]))
        assert len(review.gallery(store)) == 7
    assert total(trap_store) == 7


def test_the_gallery_pages_through_catches_of_one_moment(trap_store):
    with Store(trap_store) as store:
        seen = []
        while page := review.gallery(store, after=seen[-1] if seen else None, limit=2):
            seen += [sighting.event.id for sighting in page]
        assert seen == [event.id for event in store.records(Event)][::-1]
        assert [len(album.boxes_on(store, photo)) for photo in album.kept_photos(store)] == [8, 5, 3]


def test_the_cap_prunes_photos_then_old_crops_and_never_counts(tmp_path):
    with Store(tmp_path, counting=True) as store:
        events = visits(store, 100)
        (own := tmp_path / "photos" / "mine.jpg").write_bytes(bytes(10))
        store.pictures.cap_bytes = cap = store.pictures.store_bytes() + 500_000
        store.commit(Batch(photos={1: bytes(200_000)}))
        for event in events:
            store.commit(Batch(crops={event.id: bytes(8000)}))
            assert store.pictures.store_bytes() <= cap
        store.commit(Batch(photos={2: bytes(200_000)}))
        kept = [review.crop_path(store, event.id) is not None for event in events]
    assert kept == sorted(kept) and 50 < sum(kept) < 70
    assert list((tmp_path / "photos").rglob("*.jpg")) == [own]
    assert total(tmp_path) == 100


def test_a_reader_holds_up_no_writer(trap_store):
    with Store(trap_store, counting=True) as store, closing(sqlite3.connect(store.path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchone()
        store.commit(Batch([Effort(store.new_id(), "trap", JUNE, HOUR)]))
        assert len(store.records(Effort)) == 1
