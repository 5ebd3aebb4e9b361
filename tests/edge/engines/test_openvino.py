import subprocess
import sys

import pytest

DETECTORS_COME_AND_GO = """
import gc, signal, sys, threading
import numpy as np
from pestwatch.edge import Detector

detectors = [Detector(sys.argv[1], "openvino") for _ in range(2)]
for detector in detectors:
    detector(np.full((64, 64, 3), 150, np.uint8))
del detector
{release}
gc.collect()
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.parametrize(
    "release",
    [
        "del detectors[0]; del detectors[0]",
        "thread = threading.Thread(target=detectors.clear); thread.start(); thread.join()",
    ],
    ids=["oldest-first", "by-another-thread"],
)
def test_a_signal_is_handled_after_detectors_are_released(dots_onnx, release):
    code = DETECTORS_COME_AND_GO.format(release=release)
    done = subprocess.run([sys.executable, "-c", code, dots_onnx], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "handled\n")
