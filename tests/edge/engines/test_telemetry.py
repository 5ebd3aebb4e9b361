import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
FORBIDDEN = ("socket.connect", "socket.getaddrinfo", "os.fork")
sys.addaudithook(lambda event, _: event in FORBIDDEN and os._exit(9))
import numpy
from pestwatch.edge import Detector
Detector(sys.argv[1], sys.argv[2])(numpy.full((64, 64, 3), 150, "uint8"))
assert not {"torch", "openvino_telemetry", "openvino.tools.ovc"} & set(sys.modules)
assert sys.argv[2] != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_an_engine_neither_calls_home_nor_leaves_an_identifier(dots_onnx, tmp_path, engine):
    # Both libraries keep quiet in CI, and both write an identifier under the home folder before they report.
    environment = {"HOME": str(tmp_path), "PESTWATCH_CACHE": os.environ["PESTWATCH_CACHE"]}
    finished = subprocess.run(
        [sys.executable, "-c", SCRIPT, dots_onnx, engine], env=environment, cwd=tmp_path
    )
    assert finished.returncode == 0
    assert not list(tmp_path.rglob("*"))
