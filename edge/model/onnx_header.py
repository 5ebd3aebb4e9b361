"""An ONNX file's metadata, inputs and outputs, read with protobuf alone.

Importing `onnx` would double the time from a cold start to the first count. The numbers are the field
numbers of onnx.proto, which never change.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

_ELEMENT_TYPES = {1: "float32", 2: "uint8", 10: "float16"}
_PRECISIONS = {2: "int8", 3: "int8", 10: "fp16"}


@dataclass(frozen=True)
class Tensor:
    element_type: str | None
    """None for any type that no detector takes."""
    shape: list[int | None]


@dataclass(frozen=True)
class Header:
    metadata: dict[str, str]
    inputs: list[Tensor]
    outputs: list[Tensor]
    precision: str = "fp32"
    """Of the type in which most of the weights' bytes are."""


def read_onnx_header(path: Path) -> Header:
    """Of a file that is no whole ONNX model, an empty header."""
    try:
        model = _fields(path.read_bytes())
        graph = _fields(*model[7])
        weights, sizes = set(), Counter({"fp32": 0})
        for initializer in graph[5]:
            tensor = _fields(initializer)
            weights.update(tensor[8])
            sizes[_PRECISIONS.get(sum(tensor[2]), "fp32")] += len(initializer)
        return Header(
            {b"".join(entry[1]).decode(): b"".join(entry[2]).decode() for entry in map(_fields, model[14])},
            [_tensor(value) for value in graph[11] if weights.isdisjoint(_fields(value)[1])],
            [_tensor(value) for value in graph[12]],
            sizes.most_common(1)[0][0],
        )
    except (DecodeError, TypeError, ValueError):
        return Header({}, [], [])


def _tensor(value_info: bytes) -> Tensor:
    tensor_type = _fields(*_fields(*_fields(value_info)[2])[1])
    lengths = [sum(_fields(dimension)[1]) for dimension in _fields(*tensor_type[2])[1]]
    # An unknown length is a name, or -1, which reads as a huge number.
    return Tensor(_ELEMENT_TYPES.get(sum(tensor_type[1])), [n if 0 < n < 2**63 else None for n in lengths])


def _fields(*message: bytes) -> defaultdict[int, list[Any]]:
    """The values of each field, by its number."""
    fields = defaultdict(list)
    found: Any = UnknownFieldSet(Empty.FromString(b"".join(message)))  # its stubs lack iteration
    for field in found:
        fields[field.field_number].append(field.data)
    return fields
