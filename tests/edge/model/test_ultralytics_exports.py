"""Ultralytics' export flags in every combination, against the boxes that it gets from the same file."""

import copy
import itertools

import cv2
import numpy as np
import pytest

from pestwatch.edge import Detector
from pestwatch.edge.capture.photo import read_photo
from pestwatch.edge.core.boxes import match
from pestwatch.edge.model.layout import inputs, letterbox

torch = pytest.importorskip("torch")
ultralytics = pytest.importorskip("ultralytics")

pytestmark = pytest.mark.filterwarnings("ignore")  # of the peer's tracing

NMS = {"grid": None, "nms": True, "end2end": False, "rtdetr": None}  # how each head is asked for
FLAGS = ("half", "dynamic", "simplify")
QUICK = {("grid", "half dynamic"), ("nms", "dynamic"), ("end2end", "dynamic"), ("rtdetr", "")}
CASES = [
    pytest.param(head, flags, marks=[] if (head, flags) in QUICK else [pytest.mark.slow])
    for head in NMS
    for chosen in itertools.product((False, True), repeat=len(FLAGS))
    for flags in [" ".join(itertools.compress(FLAGS, chosen))]
]


@pytest.fixture(scope="module")
def photo(shared):
    return read_photo(min(shared.glob("data/trap-cards/valid/images/*")))[600:1200, 700:1600].copy()


def trained_yolo(shared, end_to_end):
    peer = ultralytics.YOLO(shared / "peer/yolo11n-traps.pt")
    if end_to_end:  # as YOLOv10 and 26 have it, with trained towers
        head = peer.model.model[-1]
        head.one2one_cv2, head.one2one_cv3 = copy.deepcopy((head.cv2, head.cv3))
    return peer


def untrained_rtdetr(photo):
    torch.manual_seed(0)
    peer = ultralytics.RTDETR("yolov8n-rtdetr.yaml")
    peer.model = type(peer.model)("yolov8n-rtdetr.yaml", nc=1, verbose=False)
    for module in peer.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # with default statistics, every cell scores the same
            module.momentum = 1
            module.weight.data.fill_(0.5)
    views = np.stack([cv2.resize(photo, (160, 160)), *inputs(photo, letterbox((900, 600), (160, 160)))])
    peer.model.train().model[-1].eval()  # its training pass needs labels
    with torch.no_grad():
        peer.model(torch.from_numpy(views).flip(3).permute(0, 3, 1, 2) / 255)
    return peer


@pytest.mark.parametrize(("head", "flags"), CASES)
def test_an_export_gives_ultralytics_own_boxes(shared, photo, tmp_path, head, flags):
    peer = untrained_rtdetr(photo) if head == "rtdetr" else trained_yolo(shared, head == "end2end")
    peer.save(tmp_path / "m.pt")
    size, batch = 160 if head == "rtdetr" else 320, 4 if head == "nms" else 1
    settings = {"imgsz": size, "batch": batch, "nms": NMS[head]} | {flag: flag in flags for flag in FLAGS}
    exported = type(peer)(tmp_path / "m.pt").export(format="onnx", **settings)

    results = type(peer)(exported).predict([photo] * batch, conf=0.001, imgsz=size)
    theirs = results[0].boxes
    # The threshold lies in the widest gap between scores, so that rounding tips no box over it.
    scores = np.append(np.sort(theirs.conf.numpy())[::-1], 0.001)[:40]
    count = 5 + int(np.argmax(scores[4:-1] - scores[5:]))
    conf = float(scores[count - 1] + scores[count]) / 2
    theirs = theirs[theirs.conf > conf]
    expected = theirs.xyxy.numpy().clip(0, photo.shape[1::-1] * 2)

    for engine in ("openvino", "onnxruntime"):
        detector = Detector(exported, engine, conf=conf)
        assert detector.model.manifest.precision == ("fp16" if "half" in flags else "fp32")
        assert detector.model.output_layout.needs_nms == (head == "grid")
        found = detector(photo)
        assert len(match(found.xyxy, expected, 0.95)[0]) == len(found) == len(expected) >= 5, engine
