"""An ONNX graph whose convolutions always see one size, since cuDNN plans each of them anew for another.

Padding the picture would change the boxes: near its edge in any network, and everywhere under attention. So
each convolution's own input is padded with the zeros that it assumes there anyway, and its output is cropped.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def with_bucketed_convolutions(network: str | bytes, side: int, channels_last: bool) -> bytes:
    """From a path or a graph, for inputs of up to `side` pixels. `channels_last` is of the graph's input."""
    model = (
        onnx.load_model(network, format="protobuf")
        if isinstance(network, str)
        else onnx.load_from_string(network)
    )
    graph, nodes = model.graph, list[onnx.NodeProto]()

    def add(kind: str, *inputs: str | list[int], output: str = "", **attributes: int) -> str:
        """A list among the inputs is a constant."""
        stem = f"bucket~{len(nodes)}"
        names = [each if isinstance(each, str) else f"{stem}~{n}" for n, each in enumerate(inputs)]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                graph.initializer.append(numpy_helper.from_array(np.array(each, np.int64), name))
        nodes.append(helper.make_node(kind, names, [output or stem], **attributes))  # type: ignore[arg-type]
        return output or stem

    picture = add("Gather", add("Shape", graph.input[0].name), [1, 2] if channels_last else [2, 3])
    for node in graph.node:
        given = {each.name: list(each.ints) for each in node.attribute}
        if node.op_type != "Conv" or len(given.get("kernel_shape", [])) != 2 or "pads" not in given:
            nodes.append(node)
            continue
        sides = add("Gather", add("Shape", node.input[0]), [2, 3])
        spare = add("Sub", add("Div", add("Mul", sides, [side]), picture), sides)
        node.input[0] = add("Pad", node.input[0], add("Concat", [0] * 6, spare, axis=0))
        result, node.output[0] = node.output[0], f"{node.output[0]}~padded"
        nodes.append(node)
        strides, reach = given.get("strides", [1, 1]), np.subtract(given["kernel_shape"], 1)
        gain = np.reshape(given["pads"], (2, 2)).sum(axis=0) - reach * given.get("dilations", 1) - 1 + strides
        ends = add("Div", add("Add", sides, gain.tolist()), strides)
        add("Slice", node.output[0], [0, 0], ends, [2, 3], output=result)
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    serialized: bytes = model.SerializeToString()
    return serialized
