"""Spaces that are one array of numbers."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import cycle
from operator import iadd, le
from typing import Any

import numpy as np

from poise.policy.spaces.base import FLOAT32_MAX, Array, Json, Space, bad_state, shown, subscript

_NUMPY = (np.ndarray, np.generic)
_FEW = 64  # up to this many numbers, plain Python is quicker than NumPy


class Leaf(Space):
    """A Box, Discrete, MultiDiscrete or MultiBinary: an array of numbers of one kind."""

    def __init__(self, description: Json, path: str = "") -> None:
        self.description, self.leaves = description, [self]
        self.label = path[1:] if path.startswith(".") else f"state{path}"
        self.shape: tuple[int, ...] = tuple(description["shape"])
        dtype = np.dtype(description["dtype"])
        self.whole = dtype.kind != "f"
        self.boolean = dtype.kind == "b" or description["type"] == "MultiBinary"
        self.categorical = description["type"] in ("Discrete", "MultiDiscrete")

        is_box = description["type"] == "Box"
        self.input_shape = self.shape if is_box else (math.prod(self.shape),)
        if is_box and not path and len(self.shape) > 1 and dtype.name in ("uint8", "bool"):
            self.input_dtype = np.uint8
        self.low = self._bound(description["low"], -np.inf)
        self.high = self._bound(description["high"], np.inf)

        # A Box's bounds are advice; a category or a byte that does not exist is an error.
        self._least, self._most = [-FLOAT32_MAX], [FLOAT32_MAX]
        if self.categorical:
            self._least, self._most = self.low.tolist(), self.high.tolist()
        elif self.boolean or self.is_image:
            self._least, self._most = [0], [1 if self.boolean else 255]
        self._types = {int, bool} if self.boolean else {int} if self.whole else {int, float}

    def encode(self, state: Any) -> Array:
        if self.size <= _FEW:
            return self._pack(self.flatten(state, "state"))
        if isinstance(state, np.ndarray) and state.shape == self.input_shape:
            return self.accept(state[None], "state")
        inputs = self._in_bulk([state])
        return super().encode(state) if inputs is None else inputs

    def encode_batch(self, states: Sequence[Any]) -> Array:
        inputs = self._in_bulk(states)
        return super().encode_batch(states) if inputs is None else inputs

    def flatten(self, value: Any, where: str) -> list[Any]:
        """First with no Python loop. If that leaves any doubt, number by number."""
        if type(value) is list:
            numbers = value if (len(value),) == self.shape else self._unnest([value])
        elif isinstance(value, _NUMPY) and value.shape == self.shape:
            numbers = value.ravel().tolist()
        else:
            numbers = [value] if self.shape in ((), (1,)) else []
        if self._are_fine(numbers):
            return numbers
        if (
            self.shape == (1,)
            and not isinstance(value, list | tuple)
            and not getattr(value, "ndim", 0)
        ):
            value = [value]
        return list(self._carefully(value, where))

    def nest(self, numbers: Iterator[float]) -> Any:
        values = np.fromiter(numbers, float, self.size).reshape(self.shape)
        return (values.astype(int) if self.whole else values).tolist()

    def check(self, columns: Array, where: str) -> None:
        """Raise for the first wrong number in an array of shape [batch, size]."""
        if not self._holds(columns):
            for row in columns:
                self.flatten(row.reshape(self.shape), where)

    def _holds(self, columns: Array) -> bool:
        if columns.size <= _FEW:
            return self._are_fine(columns.ravel().tolist())
        if columns.dtype.kind not in "biuf":
            return False
        if self.whole and columns.dtype.kind == "f" and (columns != np.floor(columns)).any():
            return False
        axis = 0 if len(self._least) > 1 else None
        return bool(np.all((self._least <= columns.min(axis)) & (columns.max(axis) <= self._most)))

    def _in_bulk(self, states: Sequence[Any]) -> Array | None:
        """Many numbers, with no Python loop; None if there is any doubt about them."""
        if len(numbers := self._unnest(states)) <= _FEW:
            return self._pack(numbers) if self._are_fine(numbers) else None
        try:
            if self.is_image:
                values: Array = np.frombuffer(bytearray(numbers), np.uint8)
            else:
                values = np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))
        except (TypeError, ValueError, OverflowError, struct.error):
            return None
        # Packing takes true and false for 1 and 0, so only those can be of the wrong type.
        suspects = np.flatnonzero((values == 0) | (values == 1))
        if len(suspects) < len(numbers) / 4:
            numbers = [numbers[i] for i in suspects.tolist()]
        if self._types.issuperset(map(type, numbers)) and self._holds(
            values.reshape(-1, self.size)
        ):
            return values.astype(self.input_dtype, copy=False).reshape(-1, *self.input_shape)
        return None

    def _bound(self, bound: Any, missing: float) -> Array:
        values = np.broadcast_to(np.array(bound, float), self.shape).ravel()
        return np.where(np.isnan(values), missing, values)

    def _unnest(self, values: Sequence[Any]) -> list[Any]:
        """What lies in lists of the right shape; nothing if they are not."""
        items = list(values)
        for length in self.shape:
            if set(map(type, items)) != {list} or set(map(len, items)) != {length}:
                return []
            items = reduce(iadd, items, [])
        return items

    def _are_fine(self, numbers: list[Any]) -> bool:
        if not numbers or not self._types.issuperset(map(type, numbers)):
            return False
        if not self.whole:
            try:
                return math.hypot(*numbers) <= FLOAT32_MAX
            except OverflowError:  # an integer too large for a float
                return False
        if len(self._least) == 1:
            distinct = set(numbers)
            return bool(self._least[0] <= min(distinct) and max(distinct) <= self._most[0])
        return all(map(le, cycle(self._least), numbers)) and all(
            map(le, numbers, cycle(self._most))
        )

    def _carefully(self, value: Any, where: str, index: tuple[int, ...] = ()) -> Iterator[Any]:
        if isinstance(value, _NUMPY):
            value = value.tolist()
        if len(index) == len(self.shape) and not (isinstance(value, list) and len(index) == 1):
            yield self._number(value, where, index)
            return
        wanted = self.shape[len(index) :]
        if not isinstance(value, list | tuple) or (len(value),) != wanted[:1]:
            got = _shape_of(value)
            raise bad_state(
                f"{where}{subscript(index)} must have shape {list(wanted)}, got "
                + (f"shape {got}" if got else shown(value))
            )
        for i, item in enumerate(value):
            yield from self._carefully(item, where, (*index, i))

    def _number(self, value: Any, where: str, index: tuple[int, ...]) -> Any:
        column = int(np.ravel_multi_index(index, self.shape)) if len(self._least) > 1 else 0
        least, most = self._least[column], self._most[column]
        is_number = type(value) in self._types or isinstance(value, float)
        if is_number and least <= value <= most and not (self.whole and value % 1):
            return int(value) if self.whole else value
        if self.boolean:
            wanted = "true, false, 0 or 1"
        elif most == FLOAT32_MAX:
            wanted = f"a {'whole' if self.whole else 'finite'} number within ±3.4e38"
        else:
            wanted = f"a whole number from {least:.0f} to {most:.0f}"
        raise bad_state(f"{where}{subscript(index)} must be {wanted}, got {shown(value)}")


def _shape_of(value: Any) -> list[int]:
    shape: list[int] = []
    while isinstance(value, list | tuple) and len(shape) < 8:
        shape.append(len(value))
        value = value[0] if value else None
    return shape
