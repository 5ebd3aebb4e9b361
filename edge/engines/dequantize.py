"""An INT8 model in floats, for an engine that cannot use its Q/DQ pairs."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..model.fp16 import halve
from ..model.onnx_graph import OnnxGraph


def in_half_precision(path: Path) -> bytes:
    """One of our INT8 exports for CPUs, as an FP16 export. Its weights keep their rounded values."""
    graph = OnnxGraph(onnx.load_from_string(in_floats(path)))
    halve(graph)
    serialized: bytes = graph.to_model().SerializeToString()
    return serialized


def in_floats(path: Path, round_maps: bool = False) -> bytes:
    """One of our INT8 exports with no Q/DQ. Its weights keep their rounded values.

    With `round_maps` plain arithmetic rounds the maps too, which is slower, and gives INT8's own results.
    """
    model = onnx.load_model(path, format="protobuf")
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = []

    def add(kind: str, inputs: list[str], output: str) -> str:
        nodes.append(helper.make_node(kind, inputs, [output]))
        return output

    for node in model.graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            nodes.append(node)
            continue
        (source, scale, zero), result = node.input, node.output[0]
        kind = constants[scale].dtype
        if source in constants:
            weight = constants[source].astype(kind) * constants[scale].reshape(-1, 1, 1, 1)
            model.graph.initializer.append(numpy_helper.from_array(weight, result))
        elif not round_maps:
            add("Identity", [source], result)
        elif node.op_type == "DequantizeLinear":
            add("Mul", [source, scale], result)
        else:
            limits = np.iinfo(constants[zero].dtype)
            ends = {f"{result}~low": limits.min, f"{result}~high": limits.max}
            model.graph.initializer.extend(
                numpy_helper.from_array(np.array(end - int(constants[zero]), kind), name)
                for name, end in ends.items()
            )
            steps = add("Clip", [add("Div", [source, scale], f"{result}~steps"), *ends], f"{result}~clipped")
            add("Round", [steps], result)
    graph = model.graph
    rewritten = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    graph.CopyFrom(rewritten)
    serialized: bytes = model.SerializeToString()
    return serialized
