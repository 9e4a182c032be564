"""The Open Inference Protocol's tensors, as JSON or as bytes after it."""

import math
from itertools import chain
from typing import Any

import numpy as np

from poise.errors import RequestError
from poise.policy.spaces import Array, Json, shown

TEXT = "BYTES"
DATATYPES = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    TEXT: np.dtype(object),
}
CODES = {"state": "bad_state", "action_mask": "bad_mask", "memory": "bad_memory"}  # by input

_LENGTH_BYTES = 4  # before each text, where they come as bytes
_KINDS = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


class Input:
    """Its shape is known before its data is read, so that a limit can refuse it."""

    def __init__(self, tensor: Json, longest_row: int) -> None:
        self._tensor = tensor
        self.name: str = tensor["name"]
        datatype = field(tensor, "datatype", str)
        if datatype not in DATATYPES:
            known = ", ".join(DATATYPES)
            raise RequestError(f"{self.name}'s datatype {shown(datatype)} is none of {known}")
        self._dtype = DATATYPES[datatype]
        self.is_text = datatype == TEXT
        self.shape = self._checked_shape(1 if self.is_text else longest_row)
        self.size: int = parameter(tensor, "binary_data_size", int, -1)  # negative for JSON

    def numbers(self, raw: memoryview) -> Array:
        count = math.prod(self.shape)
        if self.size < 0:
            kinds: set[type] = {bool, int} if self._dtype.kind == "b" else {int, float, type(None)}
            return np.array(self._data(count, kinds, "numbers"), float).reshape(self.shape)
        size = count * self._dtype.itemsize
        if not self.size == len(raw) == size:
            raise RequestError(f"{self.name} must have {size:,} bytes, for its shape")
        return np.frombuffer(raw, self._dtype).reshape(self.shape)

    def texts(self, raw: memoryview) -> list[bytes]:
        if self.size < 0:
            return [text.encode() for text in self._data(self.shape[0], {str}, "texts")]
        texts = []
        end = 0
        for _ in range(self.shape[0]):
            start = end + _LENGTH_BYTES
            end = start + int.from_bytes(raw[end:start], "little")
            texts.append(bytes(raw[start:end]))
        if not self.size == len(raw) == end:
            raise RequestError(f"{self.name} must be {len(texts):,} texts, each after its length")
        return texts

    def _checked_shape(self, longest_row: int) -> list[int]:
        shape: list[int] = field(self._tensor, "shape", list)
        are_lengths = len(shape) < 9 and set(map(type, shape)) == {int} and min(shape) >= 0
        if not are_lengths or not 0 < math.prod(shape[1:]) <= longest_row:
            wanted = f"[batch], for {TEXT}" if self.is_text else "the batch's, then a row's"
            raise RequestError(f"{self.name}'s shape must be {wanted}; got {shown(shape)}")
        return shape

    def _data(self, count: int, kinds: set[type], what: str) -> list[Any]:
        data: list[Any] = field(self._tensor, "data", list)
        while (types := set(map(type, data))) == {list} and len(set(map(len, data))) == 1:
            data = list(chain.from_iterable(data))
        if len(data) != count or not types <= kinds:
            problem = f"{self.name}'s data must be {count:,} {what}, got {shown(data)}"
            raise RequestError(problem, CODES[self.name])
        return data


def write(name: str, datatype: str, values: Any, as_bytes: bool) -> tuple[Json, bytes | None]:
    """An output, and the bytes that follow the JSON for it."""
    array = np.asarray(values, DATATYPES[datatype])
    about: Json = {"name": name, "datatype": datatype, "shape": array.shape}
    if not as_bytes:
        return about | {"data": array.ravel().tolist() if datatype == TEXT else array.ravel()}, None
    blob = b"".join(map(_with_length, array.flat)) if datatype == TEXT else array.tobytes()
    return about | {"parameters": {"binary_data_size": len(blob)}}, blob


def parameter(holder: Json, key: str, kind: type, default: Any) -> Any:
    if "parameters" not in holder:
        return default
    return field(field(holder, "parameters", dict, {}), key, kind, default)


def field(holder: Any, key: str, kind: type, default: Any = None) -> Any:
    if type(holder) is not dict:
        raise RequestError(f"expected an object with {key!r}, got {shown(holder)}")
    if type(value := holder.get(key)) is kind:
        return value
    if value is None and default is not None:
        return default
    raise RequestError(f"{key!r} must be {_KINDS[kind]}, got {shown(value)}")


def _with_length(text: str) -> bytes:
    encoded = text.encode()
    return len(encoded).to_bytes(_LENGTH_BYTES, "little") + encoded
