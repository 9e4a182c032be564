"""What every space can do, and how a wrong state is named."""

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from poise.errors import RequestError

if TYPE_CHECKING:
    from poise.policy.spaces.leaf import Leaf

Array = NDArray[Any]
Json = dict[str, Any]

FLOAT32_MAX = float(np.finfo(np.float32).max)


class Space(ABC):
    description: Json
    leaves: list["Leaf"]
    input_shape: tuple[int, ...]
    input_dtype: type[np.generic] = np.float32

    def encode(self, state: Any) -> Array:
        """One state, checked, as a batch of one."""
        return self._pack(self.flatten(state, "state"))

    def encode_batch(self, states: Sequence[Any]) -> Array:
        rows = (self.flatten(state, f"states[{i}]") for i, state in enumerate(states))
        return self._pack(list(chain.from_iterable(rows)))

    def accept(self, inputs: Array, where: str) -> Array:
        """Check a batch that is already laid out as the network's input."""
        if inputs.shape[1:] != self.input_shape:
            wanted = ", ".join(["batch", *map(str, self.input_shape)])
            raise bad_state(f"{where} must have shape [{wanted}], got {list(inputs.shape)}")
        if not len(inputs):
            return inputs.astype(self.input_dtype)
        columns, start = inputs.reshape(len(inputs), -1), 0
        for leaf in self.leaves:
            leaf.check(columns[:, start : start + leaf.size], where)
            start += leaf.size
        return inputs.astype(self.input_dtype, copy=False)

    def decode(self, row: Array) -> Any:
        """One row of input as the JSON that encodes to it."""
        return self.nest(iter(row.ravel().tolist()))

    def example(self) -> Any:
        return self.decode(np.clip(0, *self.bounds))

    @cached_property
    def size(self) -> int:
        return math.prod(self.input_shape)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        lows, highs = zip(*((leaf.low, leaf.high) for leaf in self.leaves), strict=True)
        return np.concatenate(lows), np.concatenate(highs)

    @property
    def layout(self) -> list[Any]:
        """Equal for spaces that take the same states. A Box's bounds are no part of it."""
        return [(x.label, x.shape, x.whole, x.categorical and x.description) for x in self.leaves]

    @property
    def is_image(self) -> bool:
        return self.input_dtype is np.uint8

    def feature_names(self) -> list[str]:
        """A name for each column, in order. An image's pixels have none."""
        if self.is_image:
            return []
        return [
            leaf.label + subscript(index)
            for leaf in self.leaves
            for index in np.ndindex(() if leaf.size == 1 else leaf.shape)
        ]

    def _pack(self, numbers: list[Any]) -> Array:
        if self.input_dtype is np.uint8:
            return np.frombuffer(bytearray(numbers), np.uint8).reshape(-1, *self.input_shape)
        return np.array(numbers, self.input_dtype).reshape(-1, *self.input_shape)

    @abstractmethod
    def flatten(self, value: Any, where: str) -> list[Any]:
        """The value's numbers in column order, or an error that names the wrong one."""

    @abstractmethod
    def nest(self, numbers: Iterator[float]) -> Any:
        """The inverse of `flatten`."""


def shown(value: Any) -> str:
    """A caller's value for an error message: short, and spelt as in JSON."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return reprlib.repr(value)[:80]


def bad_state(message: str) -> RequestError:
    return RequestError(message, "bad_state")


def subscript(index: tuple[int, ...]) -> str:
    return "".join(f"[{i}]" for i in index)
