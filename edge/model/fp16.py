"""Half precision for the network's body. Coordinates stay in FP32: at 4K, FP16 counts in steps of two."""

import numpy as np
import onnx
from onnx import TensorProto

from .onnx_graph import OnnxGraph, set_attribute

QDQ_OPSET = 19  # the first in which Q/DQ pairs may have FP16 around them

# Sums over a whole map overflow half precision.
_STAY_FP32 = ("InstanceNormalization", "GlobalAveragePool", "ReduceMean", "ReduceSum")


def halve(graph: OnnxGraph) -> None:
    inferred = onnx.shape_inference.infer_shapes(graph.to_model()).graph
    floats = {
        value.name for value in inferred.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    floats |= {name for name, value in graph.constants.items() if value.dtype == np.float32}
    body = [node for node in graph.body() if node.op_type not in _STAY_FP32]
    read_by_body = {name for node in body for name in node.input}
    body += [
        n
        for n in graph.nodes
        if n.input[:1]
        and n.input[0] in graph.constants
        and n.op_type == "DequantizeLinear"
        and n.output[0] in read_by_body
    ]
    halved = {name for node in body for name in node.output}
    converted: dict[str, str] = {}

    def in_other_precision(name: str) -> str:
        if name not in converted and name in graph.constants:
            converted[name] = graph.constant(graph.constants[name].astype(np.float16), name)
        elif name not in converted:
            converted[name] = graph.add(
                "Cast", [name], to=TensorProto.FLOAT if name in halved else TensorProto.FLOAT16
            )
        return converted[name]

    for node in list(graph.nodes):
        in_half = node.output[0] in halved
        if node.op_type == "Cast" and in_half and node.output[0] in floats:
            set_attribute(node, "to", TensorProto.FLOAT16)
        if node.op_type in ("Cast", "Shape", "Size"):  # they take any type
            continue
        # Resize's factors are FP32 whatever it resizes.
        for place, name in enumerate(node.input[:1] if node.op_type == "Resize" else node.input):
            if name in floats and (name in halved) != in_half:
                node.input[place] = in_other_precision(name)
    graph.tidy()
