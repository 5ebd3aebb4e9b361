"""Naming's feature network as a list of layers: read from the published MobileNetV4, and written as ONNX."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from ...edge.core.arrays import Floats
from ...edge.model.onnx_graph import OPSET, OnnxGraph
from ...edge.naming.network import HEAD_WIDTH, TEXTURE_WIDTH, VIEW_SIDE, VIEWS
from ..networks.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN

TEXTURE_LAYER = "blocks.3.2.dw_mid"
"""Of those tried, the one that best tells small insects on cards apart."""
POOLING = (np.outer([1, 4, 4, 1], [1, 4, 4, 1]) / 100).astype(np.float32)
"""The weight of each place in the last maps. A view's rim is mostly background."""

_BOTTLENECK = ("dw_start", "pw_exp", "dw_mid", "pw_proj")
_BOTTLENECKS_A_STAGE = 6
_EPSILON = 1e-5
_SMALL_KERNEL = 20_000  # weights; the early and depthwise layers are few, and suffer most from rounding
_WIDEST_LEVEL = 2.7  # in standard deviations, at which 16 levels round a filter best


class Layer(NamedTuple):
    """A convolution, with its BatchNorm folded in and, unless it is `linear`, a ReLU."""

    name: str
    kernel: Floats
    bias: Floats
    stride: int = 1
    linear: bool = False
    shortcut: int = 0
    """If not 0, the input of that many layers, this one included, is added to its output."""

    @property
    def groups(self) -> int:
        return len(self.kernel) if self.kernel.shape[1] == 1 else 1


def layers_of(weights: dict[str, Floats]) -> list[Layer]:
    """From timm's layout. The last is the head, which takes pooled maps."""

    def folded(name: str, conv: str, norm: str, stride: int = 1, linear: bool = False) -> Layer:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        return Layer(name, weights[f"{conv}.weight"] * gain[:, None, None, None], bias, stride, linear)

    def plain(name: str, stride: int = 1) -> Layer:
        return folded(name, f"{name}.conv", f"{name}.bn1", stride)

    layers = [folded("stem", "conv_stem", "bn1", 2)]
    layers += [plain(f"blocks.{stage}.{number}", 2 - number) for stage in (0, 1) for number in (0, 1)]
    for stage in (2, 3):
        for number in range(_BOTTLENECKS_A_STAGE):
            start = len(layers)
            for part in _BOTTLENECK:
                if f"{(name := f'blocks.{stage}.{number}.{part}')}.conv.weight" in weights:
                    stride, linear = (
                        2 if (number, part) == (0, "dw_mid") else 1,
                        part in ("dw_start", "pw_proj"),
                    )
                    layers.append(folded(name, f"{name}.conv", f"{name}.bn", stride, linear))
            layers[-1] = layers[-1]._replace(shortcut=len(layers) - start if number else 0)
    return [*layers, plain("blocks.4.0"), folded("head", "conv_head", "norm_head")]


def in_16_levels(kernel: Floats) -> tuple[Floats, Floats]:
    """Levels from -7.5 to 7.5, and a scale a filter. The head is half of the weights, and needs no more."""
    scale = _WIDEST_LEVEL * kernel.std(axis=(1, 2, 3), keepdims=True).clip(1e-12) / 7.5
    return np.floor(kernel / scale).clip(-8, 7) + 0.5, scale


def to_onnx(layers: Sequence[Layer]) -> onnx.ModelProto:
    """From an insect's views, in BGR bytes, to the mean over them of the head and of `TEXTURE_LAYER`."""
    views = helper.make_tensor_value_info("views", TensorProto.UINT8, [VIEWS, VIEW_SIDE, VIEW_SIDE, 3])
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, [HEAD_WIDTH + TEXTURE_WIDTH])
    empty = helper.make_graph([], "features", [views], [features])
    graph = OnnxGraph(helper.make_model(empty, opset_imports=[helper.make_opsetid("", OPSET)]))

    def convolved(maps: str, layer: Layer, kernel: str) -> str:
        shape = {
            "strides": [layer.stride] * 2,
            "pads": [layer.kernel.shape[2] // 2] * 4,
            "group": layer.groups,
        }
        maps = graph.add("Conv", [maps, kernel, graph.constant(layer.bias)], **shape)
        return maps if layer.linear else graph.add("Relu", [maps])

    def pooled(maps: str) -> str:
        weighted = graph.add("Mul", [maps, graph.constant(POOLING * POOLING.size)])
        return graph.add("GlobalAveragePool", [weighted])

    def by_channel(values: Any) -> str:
        return graph.constant(np.array(values, np.float32)[::-1].reshape(1, 3, 1, 1))

    pixels = graph.add("Transpose", [_floats(graph, "views")], perm=[0, 3, 1, 2])
    pixels = graph.add("Sub", [pixels, by_channel(255 * np.array(IMAGENET_MEAN))])
    maps = [graph.add("Mul", [pixels, by_channel(1 / 255 / np.array(IMAGENET_DEVIATION))])]
    stem, *body, head = layers
    for layer in (stem._replace(kernel=stem.kernel[:, ::-1]), *body):  # it was trained on RGB
        output = convolved(maps[-1], layer, _in_bytes(graph, layer.kernel))
        maps.append(graph.add("Add", [maps[-layer.shortcut], output]) if layer.shortcut else output)
        if layer.name == TEXTURE_LAYER:
            texture = pooled(output)
    top = convolved(pooled(maps[-1]), head, _in_half_bytes(graph, head.kernel))
    joined = graph.add("Concat", [top, texture], axis=1)
    graph.nodes.append(helper.make_node("ReduceMean", [joined], ["features"], axes=[0, 2, 3], keepdims=0))
    return graph.to_model()


def _in_bytes(graph: OnnxGraph, kernel: Floats) -> str:
    """With a scale a filter, to keep the file small. Engines expand them on loading."""
    if kernel.size < _SMALL_KERNEL:
        return _floats(graph, graph.constant(kernel.astype(np.float16)))
    scale = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / 127
    levels = _floats(graph, graph.constant(np.round(kernel / scale).astype(np.int8)))
    return graph.add("Mul", [levels, graph.constant(scale)])


def _in_half_bytes(graph: OnnxGraph, kernel: Floats) -> str:
    """The first half of the filters in the high halves. This opset has no type of four bits."""
    levels, scale = in_16_levels(kernel)
    first, second = np.split(levels + 7.5, 2)
    sixteen, middle = graph.constant(np.float32(16)), graph.constant(np.float32(7.5))
    packed = _floats(graph, graph.constant((16 * first + second).astype(np.uint8)))
    high = graph.add("Floor", [graph.add("Div", [packed, sixteen])])
    low = graph.add("Sub", [packed, graph.add("Mul", [high, sixteen])])
    unpacked = graph.add("Sub", [graph.add("Concat", [high, low], axis=0), middle])
    return graph.add("Mul", [unpacked, graph.constant(scale)])


def _floats(graph: OnnxGraph, tensor: str) -> str:
    return graph.add("Cast", [tensor], to=TensorProto.FLOAT)
