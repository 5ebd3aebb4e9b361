import csv
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from click.testing import CliRunner
from shapes import shapes_set

from pestwatch.cli import train
from pestwatch.cli.train import command
from pestwatch.models.checkpoint import load_checkpoint

SCRIPT = """
import sys, torch
from pathlib import Path
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.training.process_group import join_group
from pestwatch.models.training.recipe import load_recipe
from pestwatch.models.training.trainer import Trainer

folder = Path(sys.argv[1])
recipe = load_recipe("wsd", {"size": 64, "batch": 4, "epochs": 2, "update_batch": 8})
with join_group("cpu") as group:
    next(Trainer(recipe, load_dataset(folder), folder / f"run{group.rank}", group).epochs())
    resumed = Trainer(recipe, load_dataset(folder), folder / f"run{group.rank}", group)
    (epoch,) = resumed.epochs()
    weights = dict(resumed.learner.network.named_parameters())
    torch.save((epoch.box_loss, weights), folder / f"rank{group.rank}")
"""
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]


@pytest.fixture
def arguments(tmp_path):
    data = shapes_set(tmp_path, valid=2)
    return ["yolov8n", "--data", str(data), "--out", str(tmp_path / "run"), "--size", "64", "--batch", "4"]


def logged_epochs(folder):
    with (folder / "run/log.csv").open() as file:
        return [int(row["epoch"]) for row in csv.DictReader(file)]


def test_a_killed_run_resumes(arguments, tmp_path):
    line = [sys.executable, "-m", "pestwatch.cli", "train", *arguments, "--epochs", "10000"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        printed = []
        for text in process.stdout:
            printed.append(text.split())
            if text.startswith("epoch"):
                process.send_signal(signal.SIGKILL)
    assert printed[1:3] == [["(photos)", "8", "2"], ["red", "8", "2", *printed[2][3:]]]
    assert load_checkpoint(tmp_path / "run/best.safetensors").manifest.classes == ("red", "blue")

    total = len(logged_epochs(tmp_path)) + 1
    result = CliRunner().invoke(command, [*arguments, "--epochs", str(total)], catch_exceptions=False)
    assert "Resuming after epoch" in result.stderr and "epoch   1" not in result.stdout
    assert logged_epochs(tmp_path) == list(range(1, total + 1))
    assert "learnt next to nothing" in result.stderr
    assert (tmp_path / "run/curves.png").read_bytes().startswith(b"\x89PNG")


def test_two_ranks_learn_one_network_from_different_photos_and_resume(tmp_path):
    shapes_set(tmp_path, valid=2)
    (tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([*TORCHRUN, tmp_path / "script.py", tmp_path], check=True, timeout=600)
    (first_loss, first), (second_loss, second) = (torch.load(tmp_path / f"rank{rank}") for rank in (0, 1))
    assert first_loss != second_loss
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert (tmp_path / "run0/best.safetensors").exists() and not (tmp_path / "run1").exists()


@pytest.mark.slow
def test_the_command_runs_under_torchrun_on_a_time_budget(arguments, tmp_path):
    line = [*TORCHRUN, "-m", "pestwatch.cli", "train", *arguments, "--minutes", "0.05", "--device", "cpu"]
    result = subprocess.run(line, capture_output=True, text=True, check=True, timeout=600)
    assert "on 2 x cpu" in result.stderr
    assert result.stdout.count("\nepoch") == len(logged_epochs(tmp_path)) > 0


def test_set_needs_a_key_and_a_value(arguments):
    result = CliRunner().invoke(command, [*arguments, "--set", "epochs"])
    assert result.exit_code == 2 and "KEY=VALUE" in result.stderr


def test_with_no_network_named_ranger_trains_and_a_log_hears_of_progress_and_copies(
    arguments, tmp_path, monkeypatch
):
    shutil.copy(tmp_path / "train/images/0.png", tmp_path / "valid/images/0.png")
    monkeypatch.setattr(train, "_SECONDS_BETWEEN_NOTES", 0)
    result = CliRunner().invoke(command, [*arguments[1:], "--epochs", "1"], catch_exceptions=False)
    for line in (
        "1 of 2 validation photos (50%) copy a training photo",
        "exact duplicates",
        "Training; 50.0% of the run is done.",
        "Validating, photo 2;",
    ):
        assert line in result.stderr
    manifest = load_checkpoint(tmp_path / "run/best.safetensors").manifest
    assert manifest.architecture == "ranger" and "mobilenetv4" in manifest.origin
