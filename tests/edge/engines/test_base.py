import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.engines import HostEngine, open_engine
from pestwatch.edge.engines.loading import load_model


def test_an_engines_first_run_is_alone_and_later_ones_overlap(dots_onnx):
    events, together = [], threading.Barrier(2, timeout=60)

    class Watched(HostEngine):
        def infer(self, tile, overlapped):
            events.append("in")
            if len(events) == 1:
                threading.Event().wait(0.2)
            else:
                together.wait()
            events.append("out")
            return np.zeros((5, 1), np.float32)

    model = load_model(dots_onnx)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Detector(model, Watched(model)), [np.full((64, 64, 3), 150, np.uint8)] * 3))
    assert events == ["in", "out", "in", "in", "out", "out"]


@pytest.mark.parametrize("name", ["openvino", "onnxruntime"])
def test_a_thread_limit_reaches_the_library(dots_onnx, name, monkeypatch):
    monkeypatch.setattr("pestwatch.edge.engines.base.usable_cores", lambda: 8)
    engine = open_engine(load_model(dots_onnx), name, threads=1)
    if name == "openvino":
        threads = engine._compile((64, 64), 1).get_property("INFERENCE_NUM_THREADS")
    else:
        threads = engine._open(True).get_session_options().intra_op_num_threads
    assert (threads, engine.lanes) == (1, 1)
    with pytest.raises(PestwatchError, match="no number of threads"):
        open_engine(engine.model, name, threads=0)


def test_the_list_of_engines_loads_no_library():
    code = "import sys; from pestwatch.edge.engines import ENGINE_NAMES; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_threads_that_call_at_once_get_a_lane_each_and_a_lone_one_gets_every_core(dots_onnx):
    asked, together = [], threading.Barrier(2, timeout=60)

    class Watched(HostEngine):
        def infer(self, tile, overlapped):
            asked.append(overlapped)
            if len(asked) > 2:
                together.wait()
            return np.zeros((5, 1), np.float32)

    model, image = load_model(dots_onnx), np.full((64, 64, 3), 150, np.uint8)
    detector = Detector(model, Watched(model))
    detector(image), detector(image)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(detector, [image] * 4))
    assert asked[:2] == [False, False] and asked[-2:] == [True, True]
