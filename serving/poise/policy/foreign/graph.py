"""How an ONNX graph ends. onnxruntime shows no nodes, and a plain install has no `onnx`."""

from collections.abc import Iterator
from typing import NamedTuple

_GRAPH = 7  # the numbers of fields in onnx.proto: of a model,
_NODE = 1  # of a graph,
_INPUT, _OUTPUT, _OPERATOR = 1, 2, 4  # and of a node
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}

_SQUASHING = {"Tanh", "Clip"}
_RESCALING = {"Add", "Sub", "Mul", "Div", "Min", "Max", "Neg", "Cast", "Identity"}
_RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}


class _Node(NamedTuple):
    operator: str
    inputs: list[str]


def last_squashing(content: bytes, output: str) -> str | None:
    """The operator that holds an output within bounds, if no layer comes after it."""
    makers = dict(_nodes(memoryview(content)))
    names = [output]
    while names:
        operator, inputs = makers.pop(names.pop(), _Node("", []))
        if operator in _SQUASHING:
            return operator
        if operator in _RESCALING:
            names += inputs
        elif operator in _RESHAPING:
            names += inputs[:1]
    return None


def _nodes(model: memoryview) -> Iterator[tuple[str, _Node]]:
    """Each under the names of its outputs."""
    for graph in _fields(model, _GRAPH):
        for node in _fields(graph, _NODE):
            made = _Node("".join(_texts(node, _OPERATOR)), _texts(node, _INPUT))
            yield from ((name, made) for name in _texts(node, _OUTPUT))


def _texts(message: memoryview, number: int) -> list[str]:
    return [str(field, errors="replace") for field in _fields(message, number)]


def _fields(message: memoryview, number: int) -> Iterator[memoryview]:
    """The texts or messages with this number, in a protocol buffer."""
    while message:
        key, message = _varint(message)
        field, kind = divmod(key, 8)
        if kind == _VARINT:
            _, message = _varint(message)
            continue
        size, message = _varint(message) if kind == _SIZED else (_FIXED_BYTES[kind], message)
        if field == number:
            yield message[:size]
        message = message[size:]


def _varint(data: memoryview) -> tuple[int, memoryview]:
    length = 1 + next(i for i, byte in enumerate(data) if byte < 0x80)
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[:length])), data[length:]
