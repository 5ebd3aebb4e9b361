"""From a source's graph to ours, in any precision."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import onnx
from onnx import TensorProto, helper

from ..edge.core.arrays import Image
from ..edge.model.decode import OutputLayout
from ..edge.model.description import Model
from ..edge.model.fp16 import QDQ_OPSET, halve
from ..edge.model.manifest import MANIFEST_KEY
from ..edge.model.onnx_graph import OPSET, OnnxGraph
from .int8 import Target, quantize
from .rewrites import simplify, take_bytes

Precision = Literal["fp32", "fp16", "int8"]


def convert(
    proto: onnx.ModelProto,
    model: Model,
    precision: Precision = "fp32",
    target: Target = "cpu",
    calibration: Iterable[Image] = (),
    float_share: float = 0.0,
) -> onnx.ModelProto:
    """An FP32 graph, which `model` describes, as one that takes bytes and carries its manifest. Unproved."""
    graph = OnnxGraph(proto, QDQ_OPSET if (precision, target) == ("int8", "tensorrt") else OPSET)
    simplify(graph)
    if not model.takes_bytes:
        take_bytes(graph)
    if model.fixed_shape is None and model.output_layout is OutputLayout.CHANNELS:
        shape = [model.fixed_batch or "batch", 4 + len(model.manifest.classes), "anchors"]
        graph.output = helper.make_tensor_value_info(graph.output.name, TensorProto.FLOAT, shape)
    if precision == "int8":
        quantize(graph, target, calibration, replace(model, input_type="uint8"), float_share)
    if precision == "fp16" or (precision, target) == ("int8", "tensorrt"):
        halve(graph)
    converted = graph.to_model()
    manifest = replace(
        model.manifest,
        precision=precision,
        target=target if precision == "int8" else "",
        output=model.output_layout.name.lower(),
    )
    helper.set_model_props(converted, {MANIFEST_KEY: manifest.to_json()})
    return converted
