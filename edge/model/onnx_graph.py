"""An ONNX graph in a form that is easy to rewrite."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from ..core.arrays import Floats

OPSET = 17  # from 19 on, ONNX Runtime's CUDA provider hands Resize to the CPU
_READS_ONLY_SHAPE = ("Shape", "Size")


class OnnxGraph:
    """One input, one output. Nodes may be added in any order: `tidy` sorts them and drops the dead ones."""

    def __init__(self, model: onnx.ModelProto, min_opset: int = OPSET) -> None:
        self.opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        if self.opset < min_opset:
            model, self.opset = onnx.version_converter.convert_version(model, min_opset), min_opset
        graph = onnx.GraphProto()
        graph.CopyFrom(model.graph)
        self.constants: dict[str, Floats] = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        self.input = next(feed for feed in graph.input if feed.name not in self.constants)
        self.output = graph.output[0]
        self.nodes: list[NodeProto] = []
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            elif node.op_type == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]
            else:
                self.nodes.append(node)
        self._names = {*self.constants, *(name for node in self.nodes for name in node.output)}
        self.tidy()

    def add(self, kind: str, inputs: Sequence[str], **attributes: Any) -> str:
        """Append a node and return its output's name."""
        name = self.new_name(f"{inputs[0].partition('~')[0]}~{kind}")
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def reduce(self, kind: str, tensor: str, axes: list[int]) -> str:
        if self.opset < 18:
            return self.add(kind, [tensor], axes=axes)
        return self.add(kind, [tensor, self.constant(axes)])

    def constant(self, value: Any, hint: str = "constant") -> str:
        name = self.new_name(hint)
        self.constants[name] = np.asarray(value)
        return name

    def new_name(self, hint: str) -> str:
        name, number = hint, 0
        while name in self._names:
            number += 1
            name = f"{hint}.{number}"
        self._names.add(name)
        return name

    def producers(self) -> dict[str, NodeProto]:
        return {name: node for node in self.nodes for name in node.output}

    def readers(self, tensor: str) -> list[NodeProto]:
        return [node for node in self.nodes if tensor in node.input]

    def tidy(self) -> None:
        self.nodes = self._ancestry([self.output.name])

    def evaluate(self, tensor: str) -> Floats | None:
        """A tensor's value, or None if it depends on the input."""
        if tensor in self.constants:
            return self.constants[tensor]
        nodes = self._ancestry([tensor])
        if not nodes or any(self.input.name in node.input for node in nodes):
            return None
        from onnx.reference import ReferenceEvaluator

        part = helper.make_graph(nodes, "part", [], [helper.make_empty_tensor_value_info(tensor)])
        value: Floats = ReferenceEvaluator(part, opsets={"": self.opset}).run(None, dict(self.constants))[0]  # type: ignore[index]
        return value

    def pixel_tensors(self) -> set[str]:
        """The tensors that depend on the picture's content, and not only on its size."""
        tensors = {self.input.name}
        for node in self.nodes:
            if node.op_type not in _READS_ONLY_SHAPE and not tensors.isdisjoint(node.input):
                tensors.update(node.output)
        return tensors

    def body(self) -> list[NodeProto]:
        """The nodes from the pixels to the last learned convolutions. All else makes coordinates."""
        producers = self.producers()

        def averages_bins(conv: NodeProto) -> bool:
            # The mean of a side's distribution is written as a convolution.
            source = producers.get(conv.input[0])
            while source and source.op_type == "Transpose":
                source = producers.get(source.input[0])
            return source is not None and source.op_type in ("Softmax", "Exp")

        learned = [
            node.output[0] for node in self.nodes if node.op_type == "Conv" and not averages_bins(node)
        ]
        pixels = self.pixel_tensors()
        return [node for node in self._ancestry(learned) if node.output[0] in pixels]

    def to_model(self) -> onnx.ModelProto:
        self.tidy()
        used = {name for node in self.nodes for name in _all_inputs(node)}
        weights = [numpy_helper.from_array(v, name) for name, v in self.constants.items() if name in used]
        return helper.make_model_gen_version(
            helper.make_graph(self.nodes, "detector", [self.input], [self.output], weights),
            opset_imports=[helper.make_opsetid("", self.opset)],
            producer_name="pestwatch",
        )

    def _ancestry(self, tensors: Sequence[str]) -> list[NodeProto]:
        """The nodes that these tensors need, each after those that feed it."""
        producers, seen, ordered = self.producers(), set(), []
        stack = [(name, False) for name in reversed(tensors)]
        while stack:
            name, is_fed = stack.pop()
            node = producers.get(name)
            if node and is_fed:
                ordered.append(node)
            elif node and id(node) not in seen:
                seen.add(id(node))
                stack += [(name, True), *((source, False) for source in reversed([*_all_inputs(node)]))]
        return ordered


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def set_attribute(node: NodeProto, name: str, value: Any) -> None:
    others = [entry for entry in node.attribute if entry.name != name]
    del node.attribute[:]
    node.attribute.extend([*others, helper.make_attribute(name, value)])


def replace_input(node: NodeProto, old: str, new: str) -> None:
    node.input[:] = [new if name == old else name for name in node.input]


def _all_inputs(node: NodeProto) -> Iterator[str]:
    """Including what the branches of an If or the body of a Loop read."""
    yield from filter(None, node.input)
    for entry in node.attribute:
        for inner in entry.g.node:
            yield from _all_inputs(inner)
