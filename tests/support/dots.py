"""A real ONNX detector with no training: it finds dark squares, so a test knows the right answer."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pestwatch.edge.model.manifest import MANIFEST_KEY, Manifest

DOT = 8


def dot_model(path, size=640, **manifest):
    """Writes a model that boxes each dark square of DOT pixels, as the network sees it, as class "dot"."""
    constants = {
        "kernel": np.full((1, 3, DOT, DOT), -1 / (3 * DOT * DOT * 255), np.float32),
        "bias": np.ones(1, np.float32),
        "gain": np.float32(40),
        "level": np.float32(0.85),
        "flat": np.array([0, 1, -1]),
        "one": np.float32(1),
        "zero": np.float32(0),
        "side": np.float32(DOT),
        "centre": np.float32(DOT / 2 - 1),
        "rows": np.int64(2),
        "columns": np.int64(3),
    }
    steps = [
        ("Cast", ["images"], "floats", {"to": TensorProto.FLOAT}),
        ("Transpose", ["floats"], "planes", {"perm": [0, 3, 1, 2]}),
        ("Conv", ["planes", "kernel", "bias"], "darkness", {}),
        ("Sub", ["darkness", "level"], "excess", {}),
        ("Mul", ["excess", "gain"], "logit", {}),
        ("Sigmoid", ["logit"], "score_map", {}),
        ("Mul", ["score_map", "zero"], "zeros", {}),
        ("Add", ["zeros", "one"], "ones", {}),
        ("Add", ["zeros", "side"], "side_map", {}),
        ("CumSum", ["ones", "columns"], "column", {}),
        ("CumSum", ["ones", "rows"], "row", {}),
        ("Add", ["column", "centre"], "x_map", {}),
        ("Add", ["row", "centre"], "y_map", {}),
        *(("Reshape", [f"{name}_map", "flat"], f"{name}_row", {}) for name in ("x", "y", "side", "score")),
        ("Concat", ["x_row", "y_row", "side_row", "side_row", "score_row"], "output0", {"axis": 1}),
    ]
    graph = helper.make_graph(
        [
            helper.make_node(kind, inputs, [output], **attributes)
            for kind, inputs, output, attributes in steps
        ],
        "dots",
        [helper.make_tensor_value_info("images", TensorProto.UINT8, ["batch", "height", "width", 3])],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, ["batch", 5, "anchors"])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    settings = {"classes": ("dot",), "size": size, "nms_iou": 0.3, **manifest}
    helper.set_model_props(model, {MANIFEST_KEY: Manifest(**settings).to_json()})
    onnx.save(model, path)
    return path


def card(corners, size=(640, 480), colour=(60, 220, 240)):
    """A yellow card with a dot at each top-left corner."""
    image = np.full((size[1], size[0], 3), colour, np.uint8)
    for x, y in corners:
        image[y : y + DOT, x : x + DOT] = 0
    return image
