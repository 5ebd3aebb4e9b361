"""What each tensor holds while the network looks at the user's photos."""

import copy
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..edge.arrays import Floats, Image
from ..edge.engines import open_cpu_engine
from ..edge.model import Model
from .graph import Graph


@dataclass(frozen=True)
class Statistics:
    low: float
    high: float
    channel_means: Floats


def observe(
    graph: Graph, tensors: Sequence[str], inputs: Iterable[Image], model: Model
) -> dict[str, Statistics]:
    """Statistics of four-dimensional tensors. `model` says how the graph is fed."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "probe.onnx")
        onnx.save(_probe(graph, tensors), path)
        engine = open_cpu_engine(replace(model, path=path))
        rows = np.stack([engine.infer(tile, False) for tile in inputs])
    statistics = {}
    for tensor in tensors:
        channels = int(rows[0, 0])
        mine, rows = rows[:, 1 : channels + 3], rows[:, channels + 3 :]
        # The extremes, not a percentile: insects are a few cells in thousands, and clipping would hit them.
        statistics[tensor] = Statistics(float(mine[:, 0].min()), float(mine[:, 1].max()), mine[:, 2:].mean(0))
    return statistics


def _probe(original: Graph, tensors: Sequence[str]) -> onnx.ModelProto:
    """A model whose output is one row. For each tensor: its channel count, extremes and channel means."""
    graph = copy.deepcopy(original)
    row = graph.constant([1, -1])
    parts = []
    for tensor in tensors:
        means = graph.add("GlobalAveragePool", [tensor])
        means = graph.add("Gather", [means, graph.constant(np.int64(0))])
        count = graph.add("Cast", [graph.add("Size", [means])], to=TensorProto.FLOAT)
        extremes = [graph.add(kind, [tensor]) for kind in ("ReduceMin", "ReduceMax")]
        parts += [graph.add("Reshape", [part, row]) for part in (count, *extremes, means)]
    graph.output = helper.make_tensor_value_info(graph.add("Concat", parts, axis=1), TensorProto.FLOAT, None)
    return graph.to_model()
