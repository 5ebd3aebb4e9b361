"""Against Ultralytics and SAHI, on real cards with a model that Ultralytics trained and exported."""

import numpy as np
import pytest

from pestwatch.edge import Detector
from pestwatch.edge.core.boxes import match, xywh_to_xyxy


@pytest.fixture(scope="module")
def peer_onnx(shared):
    pytest.importorskip("ultralytics")
    return str(shared / "peer/yolo11n-traps.onnx")


def share_matched(ours, theirs, min_iou):
    matched = sum(len(match(a, b, min_iou)[0]) for a, b in zip(ours, theirs, strict=True))
    return 2 * matched / (sum(map(len, ours)) + sum(map(len, theirs)))


def test_boxes_match_ultralytics_own(shared, peer_onnx):
    from ultralytics import YOLO

    photos, peer = sorted(shared.glob("data/trap-cards/*/images/*.jpg")), YOLO(peer_onnx, task="detect")
    theirs = [peer.predict(photo, max_det=10_000, verbose=False)[0].boxes.xyxy.numpy() for photo in photos]
    assert sum(map(len, theirs)) > 500
    for engine in ("openvino", "onnxruntime"):
        detector = Detector(peer_onnx, engine)
        assert share_matched([detector(photo).xyxy for photo in photos], theirs, 0.9) >= 0.995


def test_tiled_f1_is_at_least_sahis(shared, peer_onnx):
    from pestwatch.benchmarks.peer_calls import sahi_boxes, sahi_model

    photos = sorted(shared.glob("data/trap-cards/valid/images/*.jpg"))
    labels = [np.loadtxt(photo.parents[1] / "labels" / f"{photo.stem}.txt")[:, 1:] for photo in photos]
    truth = [xywh_to_xyxy(rows * (2592, 1944, 2592, 1944)) for rows in labels]
    detector, sahi = Detector(peer_onnx, scale=0.5, tile="auto"), sahi_model(peer_onnx)
    ours = share_matched([detector(photo).xyxy for photo in photos], truth, 0.5)
    assert ours >= share_matched([sahi_boxes(sahi, photo, 0.5) for photo in photos], truth, 0.5) > 0.4


def test_a_real_yolo26_export(tmp_path, peer_onnx):
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    image = np.random.default_rng(0).integers(0, 255, (128, 128, 3), np.uint8)
    peer = YOLO("yolo26n.yaml")
    for module in peer.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # untrained, every cell would give the same score
            module.momentum = 1
            module.weight.data.fill_(0.5)
        elif isinstance(module, torch.nn.Conv2d) and module.bias is not None and module.bias.max() < 0:
            module.bias.data.fill_(-4.5)
    peer.model.train()(torch.from_numpy(np.stack([image, image[::-1]])).flip(3).permute(0, 3, 1, 2) / 255)
    peer.save(tmp_path / "m.pt")
    exported = YOLO(tmp_path / "m.pt").export(format="onnx", imgsz=128, simplify=False, nms=False)
    theirs = YOLO(exported, task="detect").predict(image, conf=0.02, imgsz=128, verbose=False)[0].boxes
    assert len(theirs) > 0
    assert share_matched([Detector(exported, conf=0.02)(image).xyxy], [theirs.xyxy.numpy()], 0.95) >= 0.98
