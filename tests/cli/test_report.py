"""The forms of `pestwatch report`, read back by other programs' libraries."""

import csv
import json
from datetime import datetime

import openpyxl
import pytest
from catches import DAY, JUNE, Trap, empty_store
from click.testing import CliRunner

from pestwatch.cli.report import command
from pestwatch.edge.store.records import Batch, Event, Look, Source, Statement
from pestwatch.edge.store.statements import state

NAME = "=1+1 粉虱"


@pytest.fixture
def report(tmp_path):
    with empty_store(tmp_path / "store", {"count": 2}) as store:
        trap = Trap(store, NAME)
        trap.photo(0.5, 1, file="a.jpg")
        named, learnt, rejected, _ = trap.photo(1.5, 4, file="b.jpg", truncated=True)
        trap.photo(2.5, problem="too dark", file="c.jpg")
        leaves = [
            Look(
                store.new_id(),
                "leaves",
                JUNE + n,
                counts=json.dumps([["", "mite", n]] * bool(n)),
                file=f"{n}.jpg",
            )
            for n in (0, 7)
        ]
        known = Source(store.new_id(), "leaves", "present", '["mite"]')
        store.commit(Batch([known, *leaves], [(Event, learnt, {"learnt_label": "aphid"})]))
        state(
            store,
            Statement(kind="named", event=named, text="thrips"),
            Statement(kind="rejected", event=rejected),
        )
        state(store, Statement(kind="spray", at=JUNE + DAY, text="@soap"))
    return lambda *options: CliRunner().invoke(command, ["--store", tmp_path / "store", *map(str, options)])


def test_a_row_for_each_insect(report, tmp_path):
    report("--by", "insect", "--out", tmp_path / "insects.csv")
    rows = list(csv.DictReader((tmp_path / "insects.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["class"], row["named_by"], row["since"][:13], row["time"][:13]) for row in rows] == [
        ("fly", "model", "", "2026-06-01T12"),
        ("thrips", "user", "2026-06-01T12", "2026-06-02T12"),
        ("aphid", "taught", "2026-06-01T12", "2026-06-02T12"),
        ("fly", "model", "2026-06-01T12", "2026-06-02T12"),
    ]
    assert {(row["source"], row["width_px"], row["height_px"]) for row in rows} == {
        (f"'{NAME}", "8.0", "6.0")
    }
    assert len(json.loads(report("--by", "insect", "--format", "json", "--from", "2026-06-02").stdout)) == 3


def test_a_row_for_each_photo(report):
    rows = json.loads(report("--by", "photo", "--format", "json").stdout)
    assert [(row["file"], row["count"], row["count of thrips"], row["truncated"]) for row in rows] == [
        ("0.jpg", 0, 0, False),
        ("7.jpg", 7, 0, False),
        ("a.jpg", 1, 0, False),
        ("b.jpg", 3, 1, True),
        ("c.jpg", None, None, False),
    ]
    assert report("--by", "photo", "--source", "leaves").stdout.split()[-1] == "7"


def test_a_workbook_is_a_real_one_whose_names_are_text(report, tmp_path):
    report("--out", tmp_path / "season.XLSX")
    book = openpyxl.load_workbook(tmp_path / "season.XLSX")
    columns, *rows = book["Counts"].values
    expected = json.loads(report("--format", "json").stdout)
    for row in expected:
        row["start"] = datetime.fromisoformat(row["start"]).replace(tzinfo=None)
    assert [dict(zip(columns, row, strict=True)) for row in rows] == expected
    assert ("thrips", NAME, "catches a trap-day", None, "1+") in list(book["By weeks"].values)
    assert list(book["Treatments"].values)[1] == (datetime(2026, 6, 2), "", "spray", "@soap")
    assert book["Alerts"].max_row == 2
    assert not [cell for sheet in book for row in sheet.rows for cell in row if cell.data_type == "f"]


def test_the_table_tells_of_truncation_and_treatments(report):
    assert all(
        text in report().stdout for text in ("1+", "+ is a truncated count", "Spray: @soap (whole site)")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "x.pdf"], "print it from a browser"),
        (["--out", "x.PDF", "--format", "html"], "cannot be saved as .pdf"),
        (["--out", "x.xls"], "save an .xlsx"),
        (["--out", "x.xlsx", "--format", "csv"], "go together"),
        (["--format", "xlsx"], "go together"),
        (["--out", "x.html", "--by", "insect"], "by hour, day or week"),
    ],
)
def test_no_file_gets_a_name_that_says_it_is_something_else(report, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    done = report(*options)
    assert done.exit_code == 2 and message in done.output and not list(tmp_path.glob("x.*"))
