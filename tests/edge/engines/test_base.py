import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pestwatch.edge import Detector
from pestwatch.edge.engines import HostEngine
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
        list(pool.map(Detector(model, Watched(model)), [np.zeros((64, 64, 3), np.uint8)] * 3))
    assert events == ["in", "out", "in", "in", "out", "out"]
