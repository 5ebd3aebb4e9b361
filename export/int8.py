"""INT8 as Q/DQ pairs, placed so that engines keep maps in bytes from one convolution to the next."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from onnx import NodeProto

from ..edge.arrays import Floats, Image
from ..edge.model import Model
from .calibration import observe
from .graph import Graph, attribute, replace_input
from .rewrites import PIXELS, is_convolution, weights_of

Target = Literal["cpu", "tensorrt"]

# CPUs without VNNI add two products of a byte and a weight in 16 bits, which larger weights overflow.
_LARGEST_WEIGHT = {"cpu": 64, "tensorrt": 127}
_POOLS = ("GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMean")


def quantize(graph: Graph, target: Target, inputs: Iterable[Image], model: Model) -> None:
    """Put the convolutions in INT8, with scales that fit `inputs`. `model` says how the graph is fed.

    Attention, normalisation, gates on pooled maps, the towers' outputs and all coordinates stay in floats.
    """
    kept = _pooled_tensors(graph)
    if target == "tensorrt":  # a pixel does not fit a signed byte
        kept.add(PIXELS)
    convolutions = [n for n in graph.body() if is_convolution(graph, n) and n.input[0] not in kept]
    producers = graph.producers()
    groups = _scale_groups([conv.input[0] for conv in convolutions], producers)
    statistics = observe(graph, list(groups), inputs, model)
    for conv in convolutions:
        _quantize_weights(graph, conv, _LARGEST_WEIGHT[target], statistics[conv.input[0]].channel_means)
    for tensor, group in groups.items():
        # CPU engines carry a scale through such a node, and would run a second pair as a pass of its own.
        if target == "cpu" and _only_moves_values(producers[tensor]):
            continue
        low = min(0.0, *(statistics[member].low for member in group))
        high = 1.0 if tensor == PIXELS else max(1e-6, *(statistics[member].high for member in group))
        grid = [graph.constant(value, f"{tensor}~grid") for value in _scale_and_zero(low, high, target)]
        readers = graph.readers(tensor)
        restored = graph.add("DequantizeLinear", [graph.add("QuantizeLinear", [tensor, *grid]), *grid])
        for reader in readers:
            replace_input(reader, tensor, restored)
    graph.tidy()


def _scale_and_zero(low: float, high: float, target: Target) -> tuple[np.float32, np.integer[Any]]:
    if target == "tensorrt":
        return np.float32(max(high, -low) / 127), np.int8(0)
    zero = min(int(np.ceil(-255 * low / (high - low))), 254)  # up, so that SiLU's shallow dip is not cut off
    return np.float32(max(high / (255 - zero), (high - low) / 255)), np.uint8(zero)


def _scale_groups(tensors: Iterable[str], producers: dict[str, NodeProto]) -> dict[str, set[str]]:
    """Each tensor to be held in bytes, with those that share its scale because values move between them."""
    groups: dict[str, set[str]] = {}

    def hold(tensor: str) -> None:
        if tensor in groups or tensor not in producers:
            return
        groups[tensor] = {tensor}
        node = producers[tensor]
        if _only_moves_values(node):
            for source in node.input if node.op_type == "Concat" else node.input[:1]:
                hold(source)
                joined = groups.get(source, set()) | groups[tensor]
                groups.update(dict.fromkeys(joined, joined))
        elif (
            node.op_type == "Add"
        ):  # a convolution's result is added as it is; a copied map is cheaper in bytes
            for source in node.input:
                if source in producers and _only_moves_values(producers[source]):
                    hold(source)

    for tensor in tensors:
        hold(tensor)
    return groups


def _only_moves_values(node: NodeProto) -> bool:
    kinds = ("Concat", "MaxPool", "Resize", "Slice", "Split")
    return node.op_type in kinds and attribute(node, "mode", b"nearest") == b"nearest"


def _pooled_tensors(graph: Graph) -> set[str]:
    """Maps averaged over rows or columns: cheap to compute, and each value steers a whole channel."""
    pixels, pooled = graph.pixel_tensors(), set[str]()
    for node in graph.nodes:
        sources = pixels.intersection(node.input)
        if node.op_type in _POOLS or (sources and sources <= pooled):
            pooled.update(node.output)
    return pooled


def _quantize_weights(graph: Graph, conv: NodeProto, largest: int, input_means: Floats) -> None:
    weight, bias = weights_of(graph, conv)
    scale = np.maximum(np.abs(weight).max(axis=(1, 2, 3)), 1e-4) / largest  # the floor fits half precision
    steps = weight / scale[:, None, None, None]
    rounded = np.round(steps)
    # Rounding shifts each output's mean, which the bias takes back.
    groups = attribute(conv, "group", 1)
    error = ((rounded - steps).sum(axis=(2, 3)) * scale[:, None]).reshape(groups, -1, weight.shape[1])
    shift = (error * input_means.reshape(groups, 1, -1)).sum(axis=2).ravel()
    name = conv.input[1]
    parts = rounded.astype(np.int8), scale.astype(np.float32), np.zeros(len(scale), np.int8)
    conv.input[1:] = [
        graph.add("DequantizeLinear", [graph.constant(part, name) for part in parts], axis=0),
        graph.constant((bias - shift).astype(np.float32), f"{name}~bias"),  # TensorRT refuses an integer one
    ]
