import json
import shutil
import subprocess
import sys
from collections import Counter

import cv2
import pytest
from bugs import bug_card, crop_folder, pin_model
from stations import rows

from pestwatch.edge.naming.names_file import load_names
from pestwatch.edge.store.records import Event, Statement
from pestwatch.edge.store.statements import state
from pestwatch.edge.store.store import Store

ON_THE_CARD = ["moth"] * 5 + ["beetle"] * 3 + ["seed"] * 2
NAMED = {"moth": 5, "beetle": 3, "insect": 2}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return ["--model", pin_model(tmp_path_factory.mktemp("model") / "pins.onnx"), "--scale", "1"]


@pytest.fixture(scope="module")
def taught(pestwatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    crops = crop_folder(folder / "crops", {"moth": 10, "beetle": 6, "midge": 1})
    return folder / "my.names", pestwatch("teach", crops, "--out", folder / "my.names")


def save_card(path, species, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    image, boxes = bug_card(species, seed, pins=True)
    cv2.imwrite(str(path), image)
    return image, boxes


def counts(store):
    return +Counter({row["class"]: row["count"] for row in rows(store)})


def test_it_reports_each_species_and_which_need_more(taught):
    _, done = taught
    table = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines()}
    assert (table["moth"], table["midge"]) == (["10", "1.00", "1.00"], ["1", "-", "-"])
    assert "beetle needs 4 more examples." in done.stderr
    assert "midge needs 9 more examples, and is not given" in done.stderr


def test_detect_gives_the_taught_names_and_a_stranger_the_models_class(pestwatch, taught, model, tmp_path):
    save_card(tmp_path / "card.png", ON_THE_CARD, 3)
    done = pestwatch("detect", tmp_path / "card.png", *model, "--names", taught[0], "--jsonl", "-")
    line = json.loads(done.stdout)
    assert Counter(box["class"] for box in line["detections"]) == NAMED == line["counts"]


def test_run_reports_by_name_and_recount_takes_names_away(pestwatch, taught, model, tmp_path):
    save_card(tmp_path / "trap" / "2026-06-01_10-00-00.png", ON_THE_CARD, 3)
    shutil.copy(taught[0], tmp_path / "site.names")
    settings = tmp_path / "station.yaml"
    settings.write_text("cameras: [{source: trap}]\nstore: store\nnames: site.names\n")
    done = pestwatch("run", "--config", settings, "--no-dashboard", *model)
    assert "beetle" in done.stdout, done.stderr
    assert counts(tmp_path / "store") == NAMED
    pestwatch("recount", "--store", tmp_path / "store", *model)
    assert counts(tmp_path / "store") == {"insect": 10}
    pestwatch("recount", "--store", tmp_path / "store", *model, "--names", taught[0])
    assert counts(tmp_path / "store") == NAMED


def test_a_stores_verdicts_teach_it_and_a_file_for_other_stations(pestwatch, model, tmp_path):
    _, boxes = save_card(tmp_path / "trap" / "2026-06-01_10-00-00.png", ["moth"] * 12 + ["seed"] * 12, 4)
    run = "run", tmp_path / "trap", "--store", tmp_path / "store", "--no-dashboard", *model
    pestwatch(*run)
    with Store(tmp_path / "store") as store:
        events = [min(store.records(Event), key=lambda event: abs(box - event.box).sum()) for box in boxes]
        state(store, *(Statement(kind="named", event=event.id, text="moth") for event in events[:8]))
        state(store, *(Statement(kind="rejected", event=event.id) for event in events[-8:]))
    pestwatch(*run)
    assert counts(tmp_path / "store") == {"moth": 12}

    pestwatch("teach", tmp_path / "store", "--out", tmp_path / "site.names")
    save_card(tmp_path / "card.png", ON_THE_CARD, 3)
    done = pestwatch(
        "detect", tmp_path / "card.png", *model, "--names", tmp_path / "site.names", "--jsonl", "-"
    )
    assert json.loads(done.stdout)["counts"] == {"moth": 5, "insect": 3}


@pytest.mark.parametrize("given", ["data.yaml", "train"])
def test_a_data_sets_unboxed_insects_are_none_of_these_and_no_torch_is_needed(model, tmp_path, given):
    for seed in range(2):
        image, boxes = save_card(tmp_path / "train" / "images" / f"{seed}.png", ON_THE_CARD, seed)
        shares = boxes[:8].reshape(-1, 2, 2) / image.shape[1::-1]
        lines = [[int(n >= 5), *box.mean(axis=0), *(box[1] - box[0])] for n, box in enumerate(shares)]
        (tmp_path / "train" / "labels").mkdir(exist_ok=True)
        (tmp_path / "train" / "labels" / f"{seed}.txt").write_text(
            "\n".join(" ".join(map(str, each)) for each in lines)
        )
    (tmp_path / "data.yaml").write_text("train: train/images\nnames: [moth, beetle]\n")
    plain = (
        "import sys; sys.modules.update(torch=None, scipy=None); from pestwatch.cli.main import main; main()"
    )
    arguments = "teach", tmp_path / given, "--out", tmp_path / "set.names", "--json", "-", *model
    done = subprocess.run([sys.executable, "-c", plain, *arguments], capture_output=True, text=True)
    found = {each["name"]: each["examples"] for each in json.loads(done.stdout)["names"]}
    assert found == {"moth": 10, "beetle": 6, "none of these": 4}
    assert len(load_names(tmp_path / "set.names")) == 2 * 16 + 4


def test_it_writes_nothing_from_too_few_examples_and_overwrites_no_other_file(pestwatch, tmp_path):
    crops = crop_folder(tmp_path / "crops", {"moth": 2})
    done = pestwatch("teach", crops, "--out", tmp_path / "my.names")
    assert (done.returncode, (tmp_path / "my.names").exists()) == (1, False)
    assert "at least 3 examples, and moth has 2" in done.stderr
    done = pestwatch("teach", crops, "--out", crops / "moth" / "0.png")
    assert done.returncode == 2 and cv2.imread(str(crops / "moth" / "0.png")) is not None
