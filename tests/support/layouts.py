"""ONNX files shaped and labelled like Ultralytics' exports, whose output is whatever a test says."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def fixed_output_model(path, *outputs, shape=(1, 3, 64, 64), dtype=np.float32, declared=None, **metadata):
    """`declared` is the output's shape as the file gives it, with None for a symbolic side."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["mean"], keepdims=0),
        helper.make_node("Mul", ["mean", "tiny"], ["nothing"]),
        *(helper.make_node("Add", [f"value{n}", "nothing"], [f"output{n}"]) for n in range(len(outputs))),
    ]
    values = [numpy_helper.from_array(np.float32(value), f"value{n}") for n, value in enumerate(outputs)]
    graph = helper.make_graph(
        nodes,
        "fixed",
        [helper.make_tensor_value_info("images", kind, shape)],
        [
            helper.make_tensor_value_info(f"output{n}", TensorProto.FLOAT, declared or np.shape(v))
            for n, v in enumerate(outputs)
        ],
        [numpy_helper.from_array(np.array(1e-20, np.float32), "tiny"), *values],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path
