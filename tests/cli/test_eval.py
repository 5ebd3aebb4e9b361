import base64
import json
import re
import shutil

import cv2
import numpy as np
import pytest
from bugs import bug_card, crop_folder, pin_model
from click.testing import CliRunner
from dots import DOT, card, dot_model
from shapes import write_yaml, write_yolo

from pestwatch.cli.eval import command
from pestwatch.cli.teach import command as teach
from pestwatch.edge.engines.loading import load_model
from pestwatch.edge.model.manifest import Manifest
from pestwatch.models.architectures import Design
from pestwatch.models.checkpoint import Checkpoint, save_checkpoint


@pytest.fixture
def arguments(tmp_path):
    """Five labels. The first photo has a dot with no label; the second has two labels with no dot."""

    def labels(*corners):
        return [(0, x, y, x + DOT, y + DOT) for x, y in corners]

    dots = [(10, 10), (60, 40), (100, 70)]
    write_yolo(tmp_path / "valid", "a", card(dots, (128, 96)), labels(*dots[:2]))
    write_yolo(tmp_path / "valid", "b", card(dots[:1], (128, 96)), labels(*dots))
    data = write_yaml(tmp_path, train=None, names=["dot"])
    return [str(dot_model(tmp_path / "dots.onnx", size=128)), "--data", str(data)]


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("engine", ["onnxruntime", "auto"])
def test_json_holds_scores_counts_and_mistakes(engine, arguments):
    report = json.loads(run(*arguments, "--engine", engine, "--json", "-").stdout)
    overall = report["overall"]
    assert [overall[key] for key in ("boxes", "precision", "recall")] == [5, 0.75, 0.6]
    assert overall["f1"] == pytest.approx(2 / 3)
    assert report["count_error"] == {"mean_absolute": 1.5, "bias": -0.5, "relative": 0.6}
    assert report["mistakes"] == {
        "false_negatives": 2,
        "background_false_positives": 1,
        "class_confusions": 0,
    }
    assert [(photo["true"], photo["found"]) for photo in report["photos"]] == [(2, 3), (3, 1)]
    assert report["sizes"]["small"] == report["classes"]["dot"]["scores"] == overall
    assert report["sizes"]["large"]["map50"] is None


def test_tables_plots_and_kept_thresholds(arguments, tmp_path):
    printed = run(*arguments, "--plots", tmp_path / "plots", "--keep-thresholds").stdout
    row = next(line.split() for line in printed.splitlines() if line.startswith("dot"))
    assert row[:5] == ["dot", "5", "0.750", "0.600", "0.667"]
    assert load_model(arguments[0]).manifest.thresholds == (float(row[-1]),) != (0.25,)
    for name in ("precision-recall.png", "confusion.png"):
        assert (tmp_path / "plots" / name).read_bytes().startswith(b"\x89PNG")


def test_thresholds_are_not_chosen_on_the_test_split(arguments):
    assert run(*arguments, "--split", "test", "--keep-thresholds").exit_code == 2


def test_a_missing_split_is_one_line(arguments, pestwatch):
    result = pestwatch("eval", *arguments, "--split", "test")
    assert result.returncode == 1
    assert result.stderr == "pestwatch: the data set has no photos in a 'test' split; name one in its YAML\n"


def test_a_box_in_an_ignored_region_is_not_false(arguments, tmp_path):
    with (tmp_path / "valid/labels/a.txt").open("a") as labels:
        labels.write("1 0.8 0.75 0.3 0.3\n")
    write_yaml(tmp_path, train=None, names=["dot", "unsure"], ignore=["unsure"])
    report = json.loads(run(*arguments, "--json", "-").stdout)
    assert [report["overall"][key] for key in ("boxes", "precision", "recall")] == [5, 1, 0.6]
    assert report["overall"]["map50"] == pytest.approx(61 / 101)
    assert report["mistakes"]["background_false_positives"] == 0


@pytest.mark.parametrize(("boxed", "precision"), [("dot", 0.75), ("moth", 1)])
def test_only_a_species_that_the_set_boxes_can_be_false(arguments, tmp_path, boxed, precision):
    write_yaml(tmp_path, train=None, names=[boxed], only_boxed=[boxed])
    result = run(*arguments, "--json", "-", "--keep-thresholds")
    assert json.loads(result.stdout)["overall"]["precision"] == precision
    assert ("recall alone" in result.stderr) == (boxed == "moth")
    assert (load_model(arguments[0]).manifest.thresholds == (0.25,)) == (boxed == "moth")


def test_copies_of_training_photos_and_duplicates_are_reported(arguments, tmp_path):
    shutil.copytree(tmp_path / "valid", tmp_path / "train")
    write_yaml(tmp_path, names=["dot"])
    notes = run(*arguments).stderr
    assert "2 of 2 validation photos (100%) copy a training photo" in notes
    assert "exact duplicates of others, and so count twice: 2" in notes


def test_the_gallery_draws_the_worst_photo_first(arguments, tmp_path):
    write_yolo(tmp_path / "valid", "<i>", card([(10, 10)], (128, 96)), [(0, 70, 70, 78, 78)])
    write_yolo(tmp_path / "valid", "faultless", card([(10, 10)], (128, 96)), [(0, 10, 10, 18, 18)])
    run(*arguments, "--plots", tmp_path / "plots")
    page = (tmp_path / "plots/mistakes.html").read_text()
    assert re.findall("<h2>(.*?)</h2><p>(.*?)</p>", page) == [
        ("&lt;i&gt;.png", "1 missed, 1 false"),
        ("b.png", "1 right, 2 missed"),
        ("a.png", "2 right, 1 false"),
    ]
    assert re.findall("<figcaption>(.*?)<", page)[:2] == ["missed dot", "false dot, 1.00"]
    content = base64.b64decode(re.search('base64,(.*?)"', page)[1])
    blue, _, red = cv2.split(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR).astype(int))
    assert (blue - red)[70, 74] > 40 and (red - blue)[10, 14] > 40


def test_each_worse_condition_is_scored_and_a_refused_photo_is_told(arguments, tmp_path):
    write_yolo(tmp_path / "valid", "dusk", card([(10, 10)], (128, 96), (30, 40, 40)), [(0, 10, 10, 18, 18)])
    printed = run(*arguments, "--robustness", "--json", tmp_path / "report.json").stdout
    report = json.loads((tmp_path / "report.json").read_bytes())
    conditions = report["conditions"]
    assert list(conditions) == ["blur", "glare", "low light", "occlusion"]
    assert all(f"\n{name} " in printed for name in conditions)
    assert conditions["glare"]["overall"]["recall"] < report["overall"]["recall"]
    assert (report["refused_photos"], conditions["low light"]["refused_photos"]) == (0, 1)


def test_heat_maps_need_a_checkpoint(arguments, tmp_path):
    assert run(*arguments, "--heat-maps", "--plots", tmp_path).exit_code == 2
    network, manifest = Design("scout", 1).build(), Manifest(("dot",), 128)
    save_checkpoint(
        model := tmp_path / "scout.safetensors", Checkpoint(network, manifest, Design("scout", 1))
    )
    run(model, *arguments[1:], "--heat-maps", "--plots", tmp_path / "plots")
    files = sorted(tmp_path.glob("plots/heat-maps/*"))
    assert [(file.name, cv2.imread(str(file)).shape[:2]) for file in files] == [
        ("0001-a.jpg", (96, 128)),
        ("0002-b.jpg", (96, 128)),
    ]
    assert (tmp_path / "plots/mistakes.html").read_text().count('alt="heat map"') == 2


def test_a_lower_iou_accepts_loose_labels_in_all_but_map(arguments, tmp_path):
    for name in "ab":
        write_yolo(tmp_path / "valid", name, card([(20, 20)], (128, 96)), [(0, 14, 14, 34, 34)])
    strict, loose = (json.loads(run(*arguments, "--iou", iou, "--json", "-").stdout) for iou in (0.5, 0.1))
    assert [report["overall"]["f1"] for report in (strict, loose)] == [0, 1]
    assert [report["mistakes"]["false_negatives"] for report in (strict, loose)] == [2, 0]
    assert strict["overall"]["map50"] == loose["overall"]["map50"] == 0


def test_taught_names_are_scored_and_an_unnamed_insect_is_left_out(tmp_path):
    crops, names = crop_folder(tmp_path / "crops", {"moth": 10, "beetle": 6}), tmp_path / "my.names"
    CliRunner().invoke(teach, [str(crops), "--out", str(names)], catch_exceptions=False)
    image, boxes = bug_card(["moth"] * 3 + ["beetle"] * 2 + ["seed"] * 2, 1, pins=True)
    write_yolo(tmp_path / "valid", "a", image, [(int(n >= 3), *box) for n, box in enumerate(boxes[:5])])
    data = write_yaml(tmp_path, train=None, names=["moth", "beetle"])
    arguments = [pin_model(tmp_path / "pins.onnx"), "--data", data, "--scale", 1, "--names", names]
    report = json.loads(run(*arguments, "--plots", tmp_path, "--json", "-").stdout)
    assert {name: item["scores"]["f1"] for name, item in report["classes"].items()} == {
        "moth": 1,
        "beetle": 1,
    }
    assert (report["photos"][0]["found"], report["count_error"]["bias"]) == (5, 0)
