"""INT8 as Q/DQ pairs, placed so that engines keep maps in bytes from one convolution to the next."""

import copy
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from onnx import NodeProto

from ..edge.core.arrays import Floats, Image
from ..edge.core.errors import PestwatchError
from ..edge.model.decode import OutputLayout
from ..edge.model.description import Model
from ..edge.model.onnx_graph import OnnxGraph, attribute, replace_input
from .calibration import Statistics, observe, score_offsets
from .rewrites import PIXELS, is_convolution, weights_of

Target = Literal["cpu", "tensorrt"]

# CPUs without VNNI add two products of a byte and a weight in 16 bits, which larger weights overflow.
_LARGEST_WEIGHT = {"cpu": 64, "tensorrt": 127}
_POOLS = ("GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMean")


def quantize(
    graph: OnnxGraph, target: Target, inputs: Iterable[Image], model: Model, float_share: float
) -> None:
    """Put the convolutions in INT8, with scales that fit `inputs`, which are gone through twice.

    Attention, normalisation, gates on pooled maps, the towers' outputs and all coordinates stay in floats.
    So does the first `float_share` of the convolutions, whose rounding every later layer inherits.
    """
    original = copy.deepcopy(graph)
    kept = _pooled_tensors(graph)
    if target == "tensorrt":  # a pixel does not fit a signed byte
        kept.add(PIXELS)
    convolutions = [n for n in graph.body() if is_convolution(graph, n) and n.input[0] not in kept]
    del convolutions[: int(float_share * len(convolutions))]
    if not convolutions:
        raise PestwatchError(f"{model.path} has no convolution that can run in INT8; use --precision fp16")
    producers = graph.producers()
    read = list(dict.fromkeys(conv.input[0] for conv in convolutions))
    groups = _scale_groups(read, producers)
    statistics = observe(graph, list(groups), inputs, model)
    # Not after ReLU nor for TensorRT, where one more node would keep a convolution from being fused.
    for tensor in read if target == "cpu" else ():
        readers = graph.readers(tensor)
        if producers[tensor].op_type == "Mul" and all(reader in convolutions for reader in readers):
            statistics[tensor] = _even_out_channels(graph, producers[tensor], readers, statistics[tensor])
    for conv in convolutions:
        _quantize_weights(graph, conv, _LARGEST_WEIGHT[target], statistics[conv.input[0]].means)
    # TensorRT moves a pair from a convolution's input back to where the values are made. CPU engines carry
    # a scale forward from there, and would run a second pair as a pass of its own.
    made = [tensor for tensor in groups if not _only_moves_values(producers[tensor])]
    for tensor in made if target == "cpu" else read:
        group = groups[tensor]
        low = min(0.0, *(float(statistics[member].lows.min()) for member in group))
        high = (
            1.0
            if tensor == PIXELS
            else max(1e-6, *(float(statistics[member].highs.max()) for member in group))
        )
        grid = [graph.constant(value, f"{tensor}~grid") for value in _scale_and_zero(low, high, target)]
        readers = graph.readers(tensor)
        restored = graph.add("DequantizeLinear", [graph.add("QuantizeLinear", [tensor, *grid]), *grid])
        for reader in readers:
            replace_input(reader, tensor, restored)
    graph.tidy()
    # Rounding leaves the scores a little high or low as a whole, which would move every count.
    last = producers[graph.output.name]
    sigmoid = producers.get(last.input[-1]) if last.op_type == "Concat" else None
    if sigmoid and sigmoid.op_type == "Sigmoid" and model.output_layout is OutputLayout.CHANNELS:
        offsets = score_offsets(original, graph, inputs, model, target).astype(np.float32)
        sigmoid.input[0] = graph.add("Add", [sigmoid.input[0], graph.constant(offsets[:, None])])
        graph.tidy()


def _even_out_channels(
    graph: OnnxGraph, silu: NodeProto, readers: list[NodeProto], seen: Statistics
) -> Statistics:
    """Amplify a map's quiet channels, so that they get more of its 256 levels, and undo it in the weights."""
    spans = np.maximum(seen.highs - seen.lows, 1e-6)
    gains = (np.minimum(spans.max() / spans, 16) ** 0.75).astype(
        np.float32
    )  # partly: the weights are coarse too
    tensor, silu.output[0] = silu.output[0], graph.new_name(f"{silu.output[0]}~plain")
    graph.add("Mul", [silu.output[0], graph.constant(gains[:, None, None])])
    graph.nodes[-1].output[0] = tensor
    for conv in readers:
        weight, groups = graph.constants[conv.input[1]], attribute(conv, "group", 1)
        grouped = weight.reshape(groups, -1, *weight.shape[1:]) / gains.reshape(groups, 1, -1, 1, 1)
        conv.input[1] = graph.constant(grouped.reshape(weight.shape), conv.input[1])
    return Statistics(seen.lows * gains, seen.highs * gains, seen.means * gains)


def _scale_and_zero(low: float, high: float, target: Target) -> tuple[np.float32, np.integer[Any]]:
    if target == "tensorrt":  # its scales become FP16, where a dead tensor's would be 0, which it refuses
        return np.float32(max(high / 127, -low / 127, float(np.finfo(np.float16).smallest_normal))), np.int8(
            0
        )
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


def _pooled_tensors(graph: OnnxGraph) -> set[str]:
    """Maps averaged over rows or columns: cheap to compute, and each value steers a whole channel."""
    pixels, pooled = graph.pixel_tensors(), set[str]()
    for node in graph.nodes:
        sources = pixels.intersection(node.input)
        if node.op_type in _POOLS or (sources and sources <= pooled):
            pooled.update(node.output)
    return pooled


def _quantize_weights(graph: OnnxGraph, conv: NodeProto, largest: int, input_means: Floats) -> None:
    weight, bias = weights_of(graph, conv)
    scale = np.maximum(np.abs(weight).max(axis=(1, 2, 3)), 1e-4) / largest  # the floor fits half precision
    steps = weight / scale[:, None, None, None]
    rounded = np.clip(_round_kernels(steps), -largest, largest)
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


def _round_kernels(steps: Floats) -> Floats:
    """Round so that each kernel keeps its sum. Neighbouring pixels are alike, so its errors then cancel."""
    taps = steps.reshape(*steps.shape[:2], -1)
    floor = np.floor(taps)
    rank = np.argsort(np.argsort(floor - taps, axis=2), axis=2)
    rounded: Floats = floor + (rank < np.round((taps - floor).sum(axis=2, keepdims=True)))
    return rounded.reshape(steps.shape)
