from pathlib import Path

import numpy as np
import onnx
import pytest

from pestwatch.edge import Detector
from pestwatch.edge.capture.photo import read_photo
from pestwatch.edge.engines import open_engine
from pestwatch.edge.engines.drift import drawn_card
from pestwatch.edge.engines.loading import load_model
from pestwatch.edge.model.description import Model
from pestwatch.edge.model.manifest import Manifest

CARD = drawn_card((160, 96))


def exported(folder, name, precision):
    torch = pytest.importorskip("torch")
    from networks import enliven

    from pestwatch.export.convert import convert
    from pestwatch.export.tracing import trace
    from pestwatch.models.architectures import Design

    torch.manual_seed(0)
    proto, source = trace(enliven(Design(name, 2).build()).eval()), Model(Path(), Manifest(("a", "b")))
    onnx.save(convert(proto, source, precision, calibration=[CARD]), folder / "model.onnx")
    return load_model(folder / "model.onnx")


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_cells_that_pass_keep_their_boxes_and_the_rest_get_none(tmp_path, precision):
    engine = open_engine(exported(tmp_path, "yolo11n", precision), "openvino")
    engine._fixed_shapes, sparse = 0, open_engine(engine.model, "openvino")
    dense = engine.infer(CARD, False)
    best = dense[4:].max(axis=0)
    for floor in (-1, *np.quantile(best, (0.3, 0.9, 0.99)), 1):
        output = sparse.infer_above(floor, CARD, False)
        scores = output[4:].max(axis=0)
        np.testing.assert_allclose(output[:, scores > floor], dense[:, scores > floor], rtol=0.01, atol=0.01)
        assert not output[2:4, scores < floor].any()
    assert dense[2:4].all()


def test_a_head_whose_boxes_and_scores_share_their_layers_runs_whole(tmp_path):
    engine = open_engine(exported(tmp_path, "scout", "fp32"), "openvino")
    np.testing.assert_array_equal(engine.infer_above(1, CARD, False), engine.infer(CARD, False))


def test_ultralytics_own_file_finds_the_same_insects_up_to_the_edges(shared):
    photo = read_photo(sorted(shared.glob("data/trap-cards/valid/images/*"))[-1])[400:1680, 600:1880]
    file = shared / "peer/yolo11n-traps.onnx"
    sparse, whole = Detector(file, "openvino"), Detector(file, "onnxruntime")
    found = sparse(photo)
    assert len(found) > 20 and (found.xyxy.min() < 16 or found.xyxy.max() > 1264)
    np.testing.assert_allclose(found.xyxy, whole(photo).xyxy, atol=0.05)
    assert len(sparse.engine._compile((640, 640), 1).inputs) == 2
