"""What each tensor holds while the network looks at the user's photos."""

import copy
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..edge.core.arrays import Floats, Image
from ..edge.engines import HostEngine, open_cpu_engine
from ..edge.model.description import Model
from ..edge.model.onnx_graph import OnnxGraph

_DOUBT_IN_CELLS = 20  # a class seen in few cells is shifted by less than they suggest


@dataclass(frozen=True)
class Statistics:
    """Each a value for every channel."""

    lows: Floats
    highs: Floats
    means: Floats


def observe(
    graph: OnnxGraph, tensors: Sequence[str], inputs: Iterable[Image], model: Model
) -> dict[str, Statistics]:
    """Statistics of four-dimensional tensors. `model` says how the graph is fed."""
    engine = _engine_for(_probe(graph, tensors), model)
    rows = np.stack([engine.infer(tile, False) for tile in inputs])
    statistics = {}
    for tensor in tensors:
        channels = int(rows[0, 0])
        mine, rows = rows[:, 1 : 3 * channels + 1], rows[:, 3 * channels + 1 :]
        lows, highs, means = np.split(mine, 3, axis=1)
        # The extremes, not a percentile: insects are a few cells in thousands, and clipping would hit them.
        statistics[tensor] = Statistics(lows.min(axis=0), highs.max(axis=0), means.mean(axis=0))
    return statistics


def score_offsets(
    original: OnnxGraph, quantized: OnnxGraph, inputs: Iterable[Image], model: Model, target: str
) -> Floats:
    """For each class, how far rounding lowered the logits of the cells that are near its threshold."""
    targeted = replace(model, manifest=replace(model.manifest, target=target))
    engines = _engine_for(original.to_model(), model), _engine_for(quantized.to_model(), targeted)
    thresholds = np.array(model.manifest.class_thresholds)[:, None]
    total, cells = np.zeros((2, len(thresholds)))
    for tile in inputs:
        scores = np.clip([engine.infer(tile, False)[4:] for engine in engines], 1e-6, 1 - 1e-6)
        near = (scores.min(axis=0) > thresholds / 2) & (scores.max(axis=0) < (1 + thresholds) / 2)
        before, after = np.log(scores / (1 - scores))
        total += ((before - after) * near).sum(axis=1)
        cells += near.sum(axis=1)
    offsets: Floats = total / (cells + _DOUBT_IN_CELLS)
    return offsets


def _engine_for(proto: onnx.ModelProto, model: Model) -> HostEngine:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, Path(folder, "draft.onnx"))
        return open_cpu_engine(replace(model, path=Path(folder, "draft.onnx")))


def _probe(original: OnnxGraph, tensors: Sequence[str]) -> onnx.ModelProto:
    """A model whose output is one row. For each tensor: the channel count, then the statistics."""
    graph = copy.deepcopy(original)
    row = graph.constant([1, -1])
    parts = []
    for tensor in tensors:
        count = graph.add("Gather", [graph.add("Shape", [tensor]), graph.constant([1])])
        count = graph.add("Cast", [count], to=TensorProto.FLOAT)
        # Over the batch too, into which some blocks fold groups of channels.
        pooled = [graph.reduce(kind, tensor, [0, 2, 3]) for kind in ("ReduceMin", "ReduceMax", "ReduceMean")]
        parts += [graph.add("Reshape", [part, row]) for part in (count, *pooled)]
    graph.output = helper.make_tensor_value_info(graph.add("Concat", parts, axis=1), TensorProto.FLOAT, None)
    return graph.to_model()
