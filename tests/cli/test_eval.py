import json

import pytest
from click.testing import CliRunner
from dots import DOT, card, dot_model
from shapes import write_yaml, write_yolo

from pestwatch.cli.eval import command
from pestwatch.edge.engines.loading import load_model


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
