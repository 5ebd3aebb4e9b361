"""Runs the bundled feature network, on the CPU: it sees each insect only once, so it needs no GPU."""

import queue
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Floats, Image
from ..core.errors import PestwatchError, first_line
from ..engines.base import FIRST_RUN
from ..engines.cpu.openvino import shared_core
from ..engines.remedies import install_remedy
from ..engines.telemetry import import_onnxruntime

NETWORK_FILE = Path(__file__).with_name("features.onnx")
VIEWS, VIEW_SIDE = 4, 128
HEAD_WIDTH, TEXTURE_WIDTH = 1280, 512

Network = Callable[[Image], Floats]
"""From one insect's views to the head's features and then the texture's. Any thread may call it."""


@cache
def open_network(lanes: int) -> Network:
    """For that many calls side by side, each on one core."""
    failures = []
    for opener in (on_openvino, on_onnxruntime):
        try:
            network = opener(lanes)
            with FIRST_RUN:
                network(np.zeros((VIEWS, VIEW_SIDE, VIEW_SIDE, 3), np.uint8))
            return network
        except Exception as error:  # a broken library may raise anything
            failures.append(first_line(error))
    raise PestwatchError(f"naming needs a CPU engine ({' | '.join(failures)}); {install_remedy('openvino')}")


def on_openvino(lanes: int) -> Network:
    core = shared_core()
    # Where the CPU has bfloat16 it is twice as fast, and features need no more. Arm's default can overflow.
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 else "f32",
        "NUM_STREAMS": lanes,
        "INFERENCE_NUM_THREADS": lanes,
        "ENABLE_CPU_PINNING": False,
    }
    # Left to expand the stored weights in several streams, OpenVINO 2026.5 often gets them wrong.
    network, passes = core.read_model(NETWORK_FILE), import_module("openvino.passes")
    folding = passes.Manager()
    folding.register_pass(passes.ConstantFolding())
    folding.run_passes(network)
    compiled = core.compile_model(network, "CPU", settings)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(lanes):
        idle.put(compiled.create_infer_request())

    def run(views: Image) -> Floats:
        request = idle.get()
        try:
            features: Floats = request.infer(views, share_inputs=True)[0]
            return features
        finally:
            idle.put(request)

    return run


def on_onnxruntime(lanes: int) -> Network:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(str(NETWORK_FILE), options, ["CPUExecutionProvider"])
    return lambda views: session.run(None, {"views": views})[0]
