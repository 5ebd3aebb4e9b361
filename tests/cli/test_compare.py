import json

import pytest
from click.testing import CliRunner
from shapes import shapes_set

from pestwatch.cli import compare
from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.comparison.standings import Speed
from pestwatch.models.training.trainer import Trainer


@pytest.fixture
def run(tmp_path):
    data = shapes_set(tmp_path / "set", train=4, valid=2)

    def invoke(*arguments):
        budget = ["--size", 64, "--batch", 4, "--epochs", 2, "--device", "cpu"]
        line = ["--data", data, "--out", tmp_path / "out", *budget, *arguments]
        return CliRunner().invoke(compare.command, list(map(str, line)), catch_exceptions=False)

    return invoke


def record(tmp_path):
    return json.loads((tmp_path / "out/comparison.json").read_bytes())


def test_a_comparison_is_cut_short_resumed_and_kept_on_its_terms(run, tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "_speed", lambda run: Speed("an engine", 2.0, 500.0, 1.0))
    recipe = tmp_path / "<b>$adamw$.yaml"
    recipe.write_text("{architecture: scout, optimizer: adamw}")
    trained, train_epoch = [], Trainer._train_epoch

    def counted(trainer, *arguments):
        trained.append(trainer.folder.path)
        if len(trained) == 6:
            raise KeyboardInterrupt
        return train_epoch(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_train_epoch", counted)
    assert run("scout", recipe, "--seeds", 2).exit_code == 1
    assert "Unfinished: 1 of 2" in (tmp_path / "out/comparison.html").read_text()
    printed = run("scout", recipe, "--seeds", 2).stdout
    assert len(trained) == 2 * 2 * 2 + 1  # only the epoch that was cut is trained again

    baseline, other = record(tmp_path)["contenders"]
    assert list(baseline["runs"]) == list(other["runs"]) == ["seed-0", "seed-1"]
    assert len({own["history"][0]["class_loss"] for own in baseline["runs"].values()}) == 2
    page = (tmp_path / "out/comparison.html").read_text()
    assert "&lt;b&gt;$adamw$" in page and "<b>" not in page and "Unfinished" not in page
    assert "<th>optimizer</th>" in page and "data:image/png" in page
    assert "Bonferroni p" in printed

    with pytest.raises(PestwatchError, match="other 'epochs'"):
        run("scout", recipe, "--epochs", 3)
    (tmp_path / "set/valid/labels/0.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.raises(PestwatchError, match="other 'photos'"):
        run("scout", recipe)


def test_folds_score_every_photo_once_and_the_export_is_timed(run, tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "_SECONDS_A_TIMING", 0)
    run("scout", "--folds", 2, "--epochs", 1)
    found = record(tmp_path)
    scored = [path for fold in found["scored"].values() for path in fold]
    assert sorted(scored) == sorted(map(str, tmp_path.glob("set/*/images/*")))
    (scout,) = found["contenders"]
    assert scout["speed"]["milliseconds"] > 0
    assert scout["speed"]["file_megabytes"] == pytest.approx(4e-6 * scout["cost"]["parameters"], rel=0.2)


@pytest.mark.parametrize(
    "arguments",
    [("--seeds", 2, "--folds", 2), ("--group", "a"), ("--folds", 2, "--group", "("), ("--vary", "box_loss")],
)
def test_wrong_usage(run, arguments):
    assert run("scout", *arguments).exit_code == 2
