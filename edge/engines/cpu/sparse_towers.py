"""Running a YOLO head's box towers only at the cells whose score passes, in an OpenVINO graph.

The towers are a sixth of the network, and most cells need no box. Each map becomes a table with a row for
each cell that is needed, and each convolution a product of matrices, so those cells' boxes stay the same.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.arrays import Floats
from ..telemetry import import_openvino

Node = Any

_CELL_BY_CELL = (
    *("Add", "Convert", "Divide", "Exp", "FakeQuantize", "Maximum", "Minimum", "Multiply", "Relu"),
    *("Sigmoid", "Subtract"),
)
_ROWS_A_STEP = 64  # a table is lengthened to a multiple of this, since each new length costs a compilation


class _OtherHeadError(Exception):
    pass


def make_towers_sparse(network: Any) -> None:
    """Gives a network of one fixed shape a second input: the score that a cell must pass to get its box.

    A network with another kind of head is left as it is.
    """
    ops, last = import_openvino().opset13, _sources(network.get_results()[0])[0]
    if last.get_type_name() != "Concat" or (scores := _sources(last)[-1]).get_type_name() != "Sigmoid":
        return
    scoring = _ancestry(scores)
    own = [node for node in network.get_ordered_ops() if node.get_instance_id() not in scoring]
    flattenings = next((_sources(node) for node in own if _joins_levels(node)), [])
    floor = ops.parameter([1], np.float32)
    best = ops.convert(ops.reduce_max(scores, [0, 1]), np.float32)
    passes, start, maps = ops.convert(ops.greater(best, floor), np.float32), 0, []
    with suppress(_OtherHeadError, RuntimeError):  # OpenVINO refuses a node that does not fit
        for flattening in flattenings:
            end = _sources(flattening)[0]
            ancestry, (height, width) = _ancestry(end), _shape(end)[2:]
            tower = [node for node in own if node.get_instance_id() in ancestry and _is_map(node)]
            level = ops.slice(passes, [start], [start := start + height * width], [1])
            maps.append(_SparseTower(tower, ops.reshape(level, [1, 1, height, width], False)).as_map())
    if maps and len(maps) == len(flattenings) and start == _shape(scores)[2]:
        for flattening, sparse in zip(flattenings, maps, strict=True):
            flattening.input(0).replace_source_output(sparse.output(0))
        network.add_parameters([floor])
        network.validate_nodes_and_infer_types()


class _SparseTower:
    """A copy of a tower's nodes that works on tables. Rows are numbered from 1, and 0 is the padding."""

    def __init__(self, tower: list[Node], passes: Node) -> None:
        self._ops = ops = import_openvino().opset13
        self._height, self._width = _shape(passes)[2:]
        self._needed = [passes]  # by each 3 x 3 convolution, from the last to the first
        for _ in range(sum(map(_reads_neighbours, tower)) - 1):
            self._needed.append(ops.max_pool(self._needed[-1], *[[1, 1]] * 4, [3, 3]).output(0))
        self._rows: Node = None
        """Of each cell, in the latest table."""
        self._tables: dict[int, Node] = {}
        if not tower or not _reads_neighbours(tower[0]):
            raise _OtherHeadError
        for node in tower:
            if _shape(node)[2:] != _shape(passes)[2:]:
                raise _OtherHeadError
            self._last = self._product(node) if node.get_type_name() == "Convolution" else self._copy(node)
            self._tables[node.get_instance_id()] = self._last

    def as_map(self) -> Node:
        """With zeros at the cells that do not pass."""
        rows = self._ops.reshape(self._rows, [1, self._height, self._width], False)
        return self._ops.transpose(self._looked_up(self._last, rows), [0, 3, 1, 2])

    def _table(self, node: Node) -> Node:
        if node.get_instance_id() not in self._tables:  # a shortcut round a convolution
            raise _OtherHeadError
        return self._tables[node.get_instance_id()]

    def _copy(self, node: Node) -> Node:
        kind, sources = node.get_type_name(), _sources(node)
        cuts_channels = kind == "Slice" and len(sources) == 5 and _constant(sources[4]).tolist() == [1]
        if kind not in _CELL_BY_CELL and not cuts_channels:
            raise _OtherHeadError
        inputs = [self._table(source) if _is_map(source) else self._by_channel(source) for source in sources]
        factory = import_openvino().utils.node_factory.NodeFactory("opset13")
        return factory.create(kind, inputs, node.get_attributes())

    def _by_channel(self, node: Node) -> Node:
        values = _constant(node)
        return self._ops.constant(values.ravel() if _shape(node) else values, node.get_element_type())

    def _product(self, conv: Node) -> Node:
        ops, (source, kernel_node) = self._ops, _sources(conv)
        is_rounded, settings = kernel_node.get_type_name() != "Constant", conv.get_attributes()
        kernel = _constant(_grid(kernel_node)[0] if is_rounded else kernel_node)
        if kernel.shape[2:] not in ((1, 1), (3, 3)) or settings["dilations"] + settings["strides"] != [1] * 4:
            raise _OtherHeadError
        weights = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)))
        if not is_rounded:
            return ops.matmul(self._read(conv, source), weights, False, False)
        # INT8: the bytes are moved, and the padding is their zero point.
        (rounded, step, zero), (_, weight_steps, weight_zeros) = _grid(source), _grid(kernel_node)
        if weight_zeros.any() or step.size > 1 or kernel.dtype != np.int8:
            raise _OtherHeadError
        table = self._read(conv, rounded, zero.reshape(()).astype(rounded.get_element_type().to_dtype()))
        product = ops.matmul(
            ops.multiply(ops.convert(table, np.float32), step),
            ops.multiply(ops.convert(weights, np.float32), weight_steps),
            False,
            False,
        )
        # With a zero point it would multiply in floats, so that is taken off afterwards.
        return ops.add(product, (-step * zero * weight_steps * weights.sum(axis=0)).astype(np.float32))

    def _read(self, conv: Node, source: Node, padding: Floats | None = None) -> Node:
        """A row for each cell that the convolution must make, with all that it reads there."""
        if not _reads_neighbours(conv):
            return self._table(source)
        ops, cells = self._ops, self._height * self._width
        numbers = np.pad(np.arange(1, cells + 1, dtype=np.int32).reshape(self._height, self._width), 1)
        wanted = ops.convert(ops.reshape(self._needed.pop(), [-1], False), np.int32)
        chosen = ops.reshape(ops.non_zero(wanted), [-1], False)
        spare = ops.floor_mod(ops.negative(ops.shape_of(chosen)), np.array([_ROWS_A_STEP]))
        chosen = ops.pad(chosen, [0], spare, "constant")
        patches = ops.gather(sliding_window_view(numbers, (3, 3)).reshape(-1, 9), chosen, 0)
        if self._rows is None:
            table = ops.reshape(ops.transpose(source, [0, 2, 3, 1]), [cells, -1], False)
        else:
            table = self._table(source)
            patches = ops.gather(ops.pad(self._rows, [1], [0], "constant"), patches, 0)
        self._rows, self._tables = ops.multiply(ops.cum_sum(wanted, 0), wanted), {}
        return ops.reshape(self._looked_up(table, patches, padding), [-1, 9 * _shape(source)[1]], False)

    def _looked_up(self, table: Node, rows: Node, padding: Floats | None = None) -> Node:
        return self._ops.gather(self._ops.pad(table, [1, 0], [0, 0], "constant", padding), rows, 0)


def _grid(restored: Node) -> tuple[Node, Floats, Floats]:
    """The whole numbers behind a node that dequantises, their steps and their zero points."""
    if restored.get_type_name() != "Multiply":
        raise _OtherHeadError
    centred, steps = _sources(restored)
    converted, *zeros = _sources(centred) if centred.get_type_name() == "Subtract" else [centred]
    if converted.get_type_name() != "Convert":
        raise _OtherHeadError
    return (
        _sources(converted)[0],
        _constant(steps).ravel(),
        _constant(*zeros).ravel() if zeros else np.zeros(1),
    )


def _constant(node: Node) -> Floats:
    """The stored values that a node reshapes or converts."""
    while node.get_type_name() in ("Convert", "Reshape"):
        node = _sources(node)[0]
    if node.get_type_name() != "Constant":
        raise _OtherHeadError
    values: Floats = node.get_data()
    return values


def _joins_levels(node: Node) -> bool:
    return node.get_type_name() == "Concat" and all(
        part.get_type_name() == "Reshape" and _is_map(_sources(part)[0]) for part in _sources(node)
    )


def _reads_neighbours(node: Node) -> bool:
    return node.get_type_name() == "Convolution" and _shape(_sources(node)[1])[2:] == (3, 3)


def _is_map(node: Node) -> bool:
    shape = _shape(node)
    return len(shape) == 4 and shape[0] == 1 and shape[2:] != (1, 1)


def _shape(node: Node) -> tuple[int, ...]:
    shape = node.get_output_partial_shape(0)
    return tuple(shape.to_shape()) if shape.is_static else ()


def _sources(node: Node) -> list[Node]:
    return [value.get_node() for value in node.input_values()]


def _ancestry(node: Node) -> set[int]:
    seen, stack = set(), [node]
    while stack:
        if (number := (node := stack.pop()).get_instance_id()) not in seen:
            seen.add(number)
            stack += _sources(node)
    return seen
