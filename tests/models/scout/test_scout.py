import json

import cv2
import numpy as np
import pytest
import torch
from dots import card
from videos import write_video

from pestwatch.edge.model.manifest import Manifest
from pestwatch.models.architectures import Design, deployed
from pestwatch.models.checkpoint import load_checkpoint
from pestwatch.models.data.photos import LabelledPhoto
from pestwatch.models.scout import cards, cutouts
from pestwatch.models.training.recipe import Recipe


@pytest.mark.parametrize("switches", [{}, {"stride4_head": True, "wmconv": True}])
def test_folding_changes_no_output(switches):
    torch.manual_seed(0)
    network, images = Design("scout", 2, switches).build(), torch.rand(2, 3, 64, 96)
    network.train()(images)
    expected = network.eval()(images)
    torch.testing.assert_close(deployed(deployed(network))(images), expected, atol=1e-3, rtol=1e-4)


def test_composed_boxes_lie_on_the_insects_and_cover_them_all(tmp_path, monkeypatch):
    image, boxes = card([], (400, 400)), []
    for x, y in ((60, 80), (250, 120), (180, 300)):
        cv2.ellipse(image, (x, y), (14, 7), 0, 0, 360, (20, 20, 20), -1)
        boxes.append((x - 15, y - 8, x + 16, y + 9))
    cv2.imwrite(str(tmp_path / "a.png"), image)
    photo = LabelledPhoto(tmp_path / "a.png", 400, 400, np.float32(boxes), ("fly",) * 3)
    for name in ("_ON_REAL_CARDS", "_ON_BOARDS", "_OVER_INSECTS"):
        monkeypatch.setattr(cards, name, ())
    monkeypatch.setattr(cutouts, "_PALE", 0)  # the insects are found by their darkness
    monkeypatch.setattr(cutouts, "_cast_shadow", lambda *_: None)
    monkeypatch.setattr(cards, "_photograph", lambda canvas, *_: canvas)
    monkeypatch.setattr(cards.CardSource, "light_on_dark", 0)
    monkeypatch.setattr(cards, "_light_on_dark", lambda canvas, _: canvas)
    monkeypatch.setattr(cards, "_BODY_COLOURS", cards._BODY_COLOURS[:2])
    monkeypatch.setattr(cards.clutter, "surroundings", lambda canvas, _: np.zeros(canvas.shape[:2], bool))
    source = cards.CardSource(
        [photo], Manifest(("fly",), tile="auto"), Recipe(architecture="scout", size=256)
    )
    seen = 0
    for seed in range(30):
        sample = source.sample(0, np.random.default_rng(seed), 0)
        dark = sample.image.sum(2) < 0.6 * np.median(sample.image.sum(2))
        for left, top, right, bottom in sample.xyxy.round().astype(int):
            assert dark[top:bottom, left:right].mean() > 0.15
        for left, top, right, bottom in (sample.xyxy + np.array([-2, -2, 2, 2])).clip(0).round().astype(int):
            dark[top:bottom, left:right] = False
        assert not dark[48:-48, 48:-48].any()  # near the edge, slivers go unlabelled
        seen += len(sample.xyxy)
    assert seen > 60


def test_an_ignored_region_moves_with_its_piece_of_card(tmp_path, monkeypatch):
    image = card([(40, 40)], (300, 300))
    image[150:230, 100:160] = (255, 0, 255)
    cv2.imwrite(str(tmp_path / "a.png"), image)
    boxes, ignored = np.float32([[38, 38, 50, 50]]), np.float32([[100, 150, 160, 230]])
    photo = LabelledPhoto(tmp_path / "a.png", 300, 300, boxes, ("fly",), ignored)
    source = cards.CardSource(
        [photo], Manifest(("fly",), tile="auto"), Recipe(architecture="scout", size=288)
    )
    monkeypatch.setattr(cards, "_photograph", lambda canvas, *_: canvas)
    samples = [source.sample(0, np.random.default_rng(seed), 0) for seed in range(20)]
    marked = [(s, np.argwhere((s.image == (255, 0, 255)).all(2))[:, ::-1]) for s in samples]
    marked = [(sample.ignored[0], points) for sample, points in marked if len(points)]
    assert len(marked) > 5
    assert all(((points >= box[:2] - 1) & (points <= box[2:] + 1)).all() for box, points in marked)


def test_a_teacher_labels_video_and_photos_for_scout(pestwatch, dots_onnx, tmp_path):
    rng, (pictures, out) = np.random.default_rng(0), (tmp_path / "pictures", tmp_path / "run")
    pictures.mkdir()
    scenes = [card([(40 * n + 9, rng.integers(9, 400)) for n in range(3)]) for _ in range(31)]
    write_video(pictures / "a.mp4", scenes[1:], fps=12)
    cv2.imwrite(str(pictures / "b.png"), scenes[0])
    command = ["train", "scout", "--teacher", dots_onnx, "--data", pictures, "--out", out, "--size", 64]
    for epochs in (1, 2):
        done = pestwatch(*command, "--batch", 8, "--epochs", epochs, "--set", "manifest.tile=off")
        assert done.returncode == 0, done.stderr
    assert "Resuming" in done.stderr
    labelled = json.loads((out / "model-labelled/labels.json").read_text())["photos"]
    assert [labels for *_, labels in labelled] == [["dot"] * 3] * 11
    manifest = load_checkpoint(out / "best.safetensors").manifest
    assert (manifest.classes, "model-labelled by dots.onnx" in manifest.origin) == (("dot",), True)
