from dataclasses import replace

import pytest
import torch
from shapes import shapes_set, write_yaml

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.architectures import Design
from pestwatch.models.checkpoint import load_checkpoint
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.evaluation.report import evaluate
from pestwatch.models.networks.pretrained import PUBLISHED_BACKBONE, find_weights
from pestwatch.models.torch_engine import open_detector
from pestwatch.models.training import validation
from pestwatch.models.training.learner import Learner, rate_factor
from pestwatch.models.training.process_group import ProcessGroup
from pestwatch.models.training.recipe import load_recipe
from pestwatch.models.training.trainer import Trainer

STILL = {"mosaic": 0, "hsv": (0, 0, 0), "scale": (1, 1), "translate": 0, "flip_horizontal": 0}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_dataset(shapes_set(tmp_path_factory.mktemp("shapes"), train=5, valid=2))


def recipe(name="yolov8n", **overrides):
    return load_recipe(name, {"size": 64, "batch": 2, "epochs": 3} | overrides)


def weights(path):
    return load_checkpoint(path).network.state_dict()


@pytest.mark.parametrize(
    "name",
    ["cantaloupe", "kma", "wsd"]
    + [
        pytest.param(name, marks=pytest.mark.slow)
        for name in (
            "yolov8n",
            "yolo11n",
            "yolo12n",
            "yolo12n-turbo",
            "cantaloupe-conventional",
            "kma-three-level",
        )
    ],
)
def test_each_network_learns_a_small_set(name, tmp_path):
    shapes_set(tmp_path, train=4, valid=0)
    learnt = load_dataset(write_yaml(tmp_path, train=["train/images"] * 130, val="train/images"))
    settings = recipe(
        name, size=64, batch=4, epochs=1, optimizer="adamw", update_batch=None, augmentation=STILL
    )
    trainer = Trainer(settings.model_copy(update={"warmup_bias_rate": 0}), learnt, tmp_path / "run")
    (epoch,) = trainer.epochs()
    report = evaluate(open_detector(trainer.folder.best), learnt.photos("val"))
    assert report.overall.map50 == pytest.approx(epoch.map50)
    assert report.overall.map50 > 0.9 and report.overall.f1 > 0.85


@pytest.mark.parametrize("settings", [{"box_loss": "wiou"}, {"optimizer": "sgd", "update_batch": 4}])
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(settings, dataset, tmp_path):
    whole = Trainer(recipe(**settings, epochs=2), dataset, tmp_path / "whole")
    list(whole.epochs())
    next(Trainer(whole.recipe, dataset, tmp_path / "broken").epochs())
    resumed = Trainer(whole.recipe, dataset, tmp_path / "broken")
    assert [epoch.epoch for epoch in resumed.epochs()] == [2]
    torch.testing.assert_close(weights(resumed.folder.last), weights(whole.folder.last), rtol=0, atol=0)
    assert len((tmp_path / "broken/log.csv").read_text().splitlines()) == 3


def test_another_runs_files_are_never_overwritten(dataset, tmp_path):
    first = Trainer(recipe(epochs=1), dataset, tmp_path)
    list(first.epochs())
    with pytest.raises(PestwatchError, match="another 'seed'"):
        Trainer(recipe(seed=1), dataset, tmp_path)
    with pytest.raises(PestwatchError, match="another 'data'"):
        Trainer(recipe(), replace(dataset, classes=dataset.classes[::-1]), tmp_path)
    (tmp_path / "resume.state").write_bytes(b"cut")
    with pytest.raises(PestwatchError, match="damaged"):
        Trainer(recipe(), dataset, tmp_path)
    (tmp_path / "resume.state").unlink()
    with pytest.raises(PestwatchError, match="already holds a trained model"):
        Trainer(recipe(), dataset, tmp_path)


def test_a_time_budget_stands_in_for_epochs(dataset, tmp_path):
    now = [0.0]
    trainer = Trainer(recipe(minutes=1, epochs=1, validate_every=50), dataset, tmp_path, clock=lambda: now[0])
    first, second = trainer.epochs(lambda progress: now.append(now.pop() + 15))
    assert first.map50 is None and second.map50 is not None
    assert second.seconds == 75 and second.learning_rate == pytest.approx(0.006 * 0.01)


def test_patience_stops_the_run_and_keeps_the_best(dataset, tmp_path, monkeypatch):
    scores = iter([0.1, 0.3, 0.2, 0.25, 0.9])

    class Scripted:
        def mean(self):
            return (next(scores),) * 2

    monkeypatch.setattr(validation, "precision_table", lambda *_: Scripted())
    trainer = Trainer(recipe(epochs=9, patience=2, batch=5), dataset, tmp_path)
    snapshots = [weights(trainer.folder.last) for _ in trainer.epochs()]
    assert len(snapshots) == 4
    torch.testing.assert_close(weights(trainer.folder.best), snapshots[1], rtol=0, atol=0)


def test_a_diverged_run_saves_nothing_broken(dataset, tmp_path):
    with pytest.raises(PestwatchError, match="diverged"):
        list(Trainer(recipe(learning_rate=1e30), dataset, tmp_path).epochs())
    assert not (tmp_path / "best.safetensors").exists()


def test_fine_tuning_starts_from_the_weights_and_keeps_their_licence(dataset, shared, tmp_path):
    peer = shared / "peer/yolo11n-traps.pt"
    trainer = Trainer(recipe(str(peer), epochs=1, learning_rate=1e-9), dataset, tmp_path)
    list(trainer.epochs())
    tuned = load_checkpoint(trainer.folder.best)
    assert (tuned.manifest.classes, tuned.manifest.licence) == (("red", "blue"), "AGPL-3.0")
    key = "model.8.cv1.conv.weight"
    torch.testing.assert_close(tuned.network.state_dict()[key], weights(peer)[key])


def test_schedules_and_warm_up():
    linear, cosine = recipe(optimizer="sgd"), recipe(schedule="cosine")
    assert [rate_factor(linear, p) for p in (0, 0.25, 1)] == pytest.approx([1, 0.7525, 0.01])
    assert [rate_factor(cosine, p) for p in (0, 1 / 3, 1)] == pytest.approx([1, 0.7525, 0.01])
    learner = Learner(Design("yolov8n", 1).build(), recipe("wsd"), ProcessGroup(torch.device("cpu")))
    learner.schedule(progress=0, warmth=0.25)
    groups = learner.state()["optimizer"]["param_groups"]
    assert [group["lr"] for group in groups] == pytest.approx([0.0025, 0.0025, 0.0775])
    assert [group["weight_decay"] for group in groups] == [0.0005, 0, 0]
    assert groups[0]["momentum"] == pytest.approx(0.8 + 0.25 * 0.137)


@pytest.mark.parametrize(
    ("name", "sides", "repeats"),
    [("ranger", (7, 12), 30), pytest.param("yolo11n", (12, 20), 100, marks=pytest.mark.slow)],
)
def test_a_short_run_with_the_defaults_learns_small_insects(name, sides, repeats, tmp_path):
    shapes_set(tmp_path, train=16, valid=6, sides=sides)
    data = load_dataset(write_yaml(tmp_path, train=["train/images"] * repeats))
    trainer = Trainer(recipe(name, batch=6, epochs=1, **{"manifest.tile": "off"}), data, tmp_path / "run")
    (epoch,) = trainer.epochs()
    assert epoch.map50 > 0.7 and trainer.failure_to_learn() is None


def test_a_run_that_learnt_nothing_says_so(dataset, tmp_path):
    trainer = Trainer(recipe(epochs=1, learning_rate=1e-9), dataset, tmp_path)
    list(trainer.epochs())
    assert "learnt next to nothing" in trainer.failure_to_learn()
    assert "only 3 updates" in trainer.failure_to_learn()


def test_ranger_resumes_exactly_and_without_its_backbones_file(dataset, tmp_path):
    (file := tmp_path / "backbone.safetensors").symlink_to(find_weights(PUBLISHED_BACKBONE))
    settings = recipe("ranger", epochs=2, backbone=str(file))
    whole = Trainer(settings, dataset, tmp_path / "whole")
    list(whole.epochs())
    next(Trainer(settings, dataset, tmp_path / "broken").epochs())
    file.unlink()
    resumed = Trainer(settings, dataset, tmp_path / "broken")
    list(resumed.epochs())
    torch.testing.assert_close(weights(resumed.folder.last), weights(whole.folder.last), rtol=0, atol=0)
    assert resumed.manifest.origin == "trained from the backbone backbone.safetensors"


def test_weights_of_another_network_are_refused(dataset, shared, tmp_path):
    with pytest.raises(PestwatchError, match=r"no weight of .* fits ranger"):
        Trainer(recipe("ranger", weights=str(shared / "peer/yolo11n-traps.pt")), dataset, tmp_path)
