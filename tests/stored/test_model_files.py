"""Model files as version 1 wrote them. Never write these again: a later format gets files of its own."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from dots import card

from pestwatch.edge import Detector
from pestwatch.edge.model.manifest import Manifest
from pestwatch.models.torch_engine import open_detector

FOLDER = Path(__file__).parent


def test_an_onnx_file():
    detector = Detector(FOLDER / "model-1.onnx")
    assert detector.model.manifest == Manifest(
        ("粉虱",), 320, 128, 1.0, None, (0.4,), 0.3, 32, 16, "fp32", "", "dots", "a test", "Apache-2.0"
    )
    assert sorted(detector(card([(10, 20), (300, 200)])).xyxy.tolist()) == [
        [10, 20, 18, 28],
        [300, 200, 308, 208],
    ]


@pytest.mark.parametrize("name", ["yolov8n", "yolo11n", "yolo12n", "cantaloupe", "kma", "wsd", "scout"])
def test_a_checkpoint_gives_the_output_that_it_gave(tmp_path, name):
    """Its weights repeat a short pattern, so that the file compresses to little."""
    path = tmp_path / "model.safetensors"
    path.write_bytes(lzma.decompress((FOLDER / f"checkpoint-1-{name}.safetensors.xz").read_bytes()))
    detector = open_detector(path)
    assert (detector.classes, detector.selection.thresholds) == (("a", "b"), (0.3, 0.6))
    expected = json.loads((FOLDER / "checkpoint-1-outputs.json").read_bytes())[name]
    output = detector.engine.infer(card([(10, 20), (40, 44)], (64, 64)), False)
    np.testing.assert_allclose(output[:, ::17], expected, rtol=2e-3, atol=2e-3)
