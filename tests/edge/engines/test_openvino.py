import subprocess
import sys

import pytest

from pestwatch.edge import Detector
from pestwatch.edge.app.simulation import scattered_card
from pestwatch.edge.engines.cpu.openvino import OpenVinoEngine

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


def test_a_compiled_network_is_cached_and_a_damaged_or_unwritable_cache_changes_nothing(
    tmp_path, monkeypatch
):
    card = scattered_card((640, 480), 20)

    def found():
        with Detector(engine="openvino") as detector:
            return detector(card).to_list()

    monkeypatch.setenv("PESTWATCH_CACHE", str(tmp_path))
    first = found()
    (file,) = tmp_path.glob("openvino/*")
    with monkeypatch.context() as patch:
        patch.delattr(OpenVinoEngine, "_prepared")
        assert len(first) > 15 and found() == first
    file.write_bytes(file.read_bytes()[:-5000] + bytes(5000))
    assert found() == first
    monkeypatch.setenv("PESTWATCH_CACHE", str(file / "under a file"))
    assert found() == first
