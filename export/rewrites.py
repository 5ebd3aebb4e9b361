"""Rewrites that leave a graph's results as they are, and its work less."""

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ..edge.core.arrays import Floats
from ..edge.model.onnx_graph import OnnxGraph, attribute, replace_input, set_attribute

PIXELS = "bgr_planes"
"""The tensor that the first convolutions read: BGR in 0-1, NCHW."""


def simplify(graph: OnnxGraph) -> None:
    for rewrite in (_fold_batch_norms, _fold_padding, _gather_whole_rows):
        rewrite(graph)
        graph.tidy()


def take_bytes(graph: OnnxGraph) -> None:
    """From RGB floats in 0-1, NCHW, to BGR bytes, NHWC: a frame as a decoder gives it."""
    name = graph.input.name
    batch, _, height, width = (
        d.dim_param or d.dim_value or None for d in graph.input.type.tensor_type.shape.dim
    )
    readers = graph.readers(name)
    graph.input = helper.make_tensor_value_info(name, TensorProto.UINT8, [batch, height, width, 3])
    # TensorRT allows nothing but a Cast on bytes. In just this order OpenVINO makes no transposed copy, and
    # in INT8 feeds the bytes straight to the first convolution. With the scale in the weights it won't.
    floats = graph.add("Cast", [name], to=TensorProto.FLOAT)
    scaled = graph.add("Mul", [floats, graph.constant(np.float32(1 / 255))])
    graph.nodes.append(helper.make_node("Transpose", [scaled], [PIXELS], PIXELS, perm=[0, 3, 1, 2]))
    reordered = graph.add("Gather", [PIXELS, graph.constant([2, 1, 0])], axis=1)
    for reader in readers:
        folds = is_convolution(graph, reader) and attribute(reader, "group", 1) == 1
        if folds:
            reader.input[1] = graph.constant(graph.constants[reader.input[1]][:, ::-1], reader.input[1])
        replace_input(reader, name, PIXELS if folds or reader.op_type == "Shape" else reordered)
    graph.tidy()


def is_convolution(graph: OnnxGraph, node: NodeProto | None) -> bool:
    """Two-dimensional, with constant weights."""
    return (
        node is not None
        and node.op_type == "Conv"
        and all(name in graph.constants for name in node.input[1:])
        and graph.constants[node.input[1]].ndim == 4
    )


def weights_of(graph: OnnxGraph, conv: NodeProto) -> tuple[Floats, Floats]:
    weight = graph.constants[conv.input[1]]
    return weight, graph.constants[conv.input[2]] if conv.input[2:] else np.zeros(len(weight), weight.dtype)


def _fold_batch_norms(graph: OnnxGraph) -> None:
    producers = graph.producers()
    for norm in [node for node in graph.nodes if node.op_type == "BatchNormalization"]:
        conv = producers.get(norm.input[0])
        if conv and is_convolution(graph, conv) and len(graph.readers(norm.input[0])) == 1:
            scale, shift, mean, variance = (graph.constants[name] for name in norm.input[1:])
            gain = scale / np.sqrt(variance + np.float32(attribute(norm, "epsilon", 1e-5)))
            weight, bias = weights_of(graph, conv)
            folded = weight * gain[:, None, None, None], (bias - mean) * gain + shift
            conv.input[1:] = [graph.constant(value, conv.input[1]) for value in folded]
            conv.output[0] = norm.output[0]
            graph.nodes.remove(norm)


def _fold_padding(graph: OnnxGraph) -> None:
    """A Pad of zeros copies a whole map, which a convolution's own padding does not."""
    producers = graph.producers()
    for conv in graph.nodes:
        pad = producers.get(conv.input[0]) if is_convolution(graph, conv) else None
        if not pad or pad.op_type != "Pad" or attribute(pad, "mode", b"constant") != b"constant":
            continue
        values = [graph.evaluate(name) for name in pad.input[1:] if name]
        if any(value is None for value in values) or any(np.any(value) for value in values[1:]):
            continue
        before_and_after = np.reshape(values[0], (2, 4))  # type: ignore[arg-type]
        if not before_and_after[:, :2].any() and before_and_after.min() >= 0:
            own = attribute(conv, "pads", [0] * 4)
            set_attribute(conv, "pads", (before_and_after[:, 2:].ravel() + own).tolist())
            conv.input[0] = pad.input[0]


def _gather_whole_rows(graph: OnnxGraph) -> None:
    """OpenVINO's Gather copies a table's rows value by value, and its GatherND copies them whole."""
    pixels = graph.pixel_tensors()
    for node in list(graph.nodes):
        if node.op_type == "Gather" and attribute(node, "axis", 0) == 0 and pixels.issuperset(node.input):
            node.op_type = "GatherND"
            node.input[1] = graph.add("Unsqueeze", [node.input[1], graph.constant([-1])])
            del node.attribute[:]
