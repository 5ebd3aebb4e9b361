"""Writes naming's feature network from the published MobileNetV4 weights. Nothing is trained.

python -m pestwatch.models.naming.network edge/naming/features.onnx
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from safetensors.numpy import load_file

from ...edge.core.arrays import Floats
from ...edge.model.onnx_graph import OPSET, OnnxGraph
from ...edge.naming.network import HEAD_WIDTH, TEXTURE_WIDTH, VIEW_SIDE, VIEWS
from ..networks.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, PUBLISHED_BACKBONE, find_weights

TEXTURE_LAYER = "blocks.3.2.dw_mid"
"""Of those tried, the one that best tells small insects on cards apart."""

_BOTTLENECK = ("dw_start", "pw_exp", "dw_mid", "pw_proj")
_BOTTLENECKS_A_STAGE = 6
_EPSILON = 1e-5
_SMALL_KERNEL = 20_000  # weights; the early and depthwise layers are few, and suffer most from rounding


def feature_network(weights: dict[str, Floats]) -> onnx.ModelProto:
    """From an insect's views, in BGR bytes, to the mean over them of the head and of `TEXTURE_LAYER`."""
    views = helper.make_tensor_value_info("views", TensorProto.UINT8, [VIEWS, VIEW_SIDE, VIEW_SIDE, 3])
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, [HEAD_WIDTH + TEXTURE_WIDTH])
    empty = helper.make_graph([], "features", [views], [features])
    graph = OnnxGraph(helper.make_model(empty, opset_imports=[helper.make_opsetid("", OPSET)]))

    def layer(maps: str, conv: str, norm: str, stride: int = 1, linear: bool = False) -> str:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        kernel = weights[f"{conv}.weight"] * gain[:, None, None, None]
        if conv == "conv_stem":
            kernel = kernel[:, ::-1]  # it was trained on RGB
        maps = graph.add(
            "Conv",
            [maps, _stored(graph, kernel), graph.constant(bias)],
            strides=[stride] * 2,
            pads=[kernel.shape[2] // 2] * 4,
            group=len(kernel) if kernel.shape[1] == 1 else 1,
        )
        return maps if linear else graph.add("Relu", [maps])

    def by_channel(values: Any) -> str:
        return graph.constant(np.array(values, np.float32)[::-1].reshape(1, 3, 1, 1))

    maps = graph.add("Transpose", [graph.add("Cast", ["views"], to=TensorProto.FLOAT)], perm=[0, 3, 1, 2])
    maps = graph.add("Sub", [maps, by_channel(255 * np.array(IMAGENET_MEAN))])
    maps = graph.add("Mul", [maps, by_channel(1 / 255 / np.array(IMAGENET_DEVIATION))])
    maps = layer(maps, "conv_stem", "bn1", 2)
    for block, stride in (("blocks.0.0", 2), ("blocks.0.1", 1), ("blocks.1.0", 2), ("blocks.1.1", 1)):
        maps = layer(maps, f"{block}.conv", f"{block}.bn1", stride)
    outputs = {}
    for stage in (2, 3):
        for number in range(_BOTTLENECKS_A_STAGE):
            entering = maps
            for part in _BOTTLENECK:
                if f"{(name := f'blocks.{stage}.{number}.{part}')}.conv.weight" in weights:
                    stride = 2 if (number, part) == (0, "dw_mid") else 1
                    maps = layer(maps, f"{name}.conv", f"{name}.bn", stride, part in ("dw_start", "pw_proj"))
                    outputs[name] = maps
            maps = graph.add("Add", [entering, maps]) if number else maps
    pooled = graph.add("GlobalAveragePool", [layer(maps, "blocks.4.0.conv", "blocks.4.0.bn1")])
    parts = [
        layer(pooled, "conv_head", "norm_head"),
        graph.add("GlobalAveragePool", [outputs[TEXTURE_LAYER]]),
    ]
    joined = graph.add("Concat", parts, axis=1)
    graph.nodes.append(helper.make_node("ReduceMean", [joined], ["features"], axes=[0, 2, 3], keepdims=0))
    return graph.to_model()


def _stored(graph: OnnxGraph, kernel: Floats) -> str:
    """As bytes with a scale a filter, to keep the file small. Engines expand them on loading."""
    if kernel.size < _SMALL_KERNEL:
        halves = graph.constant(kernel.astype(np.float16))
        return graph.add("Cast", [halves], to=TensorProto.FLOAT)
    scale = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / 127
    levels = graph.add(
        "Cast", [graph.constant(np.round(kernel / scale).astype(np.int8))], to=TensorProto.FLOAT
    )
    return graph.add("Mul", [levels, graph.constant(scale)])


def published_weights() -> dict[str, Floats]:
    return load_file(find_weights(PUBLISHED_BACKBONE))


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(feature_network(published_weights()).SerializeToString())
