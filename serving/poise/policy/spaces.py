"""State spaces: from a state, as an environment or a person gives it, to the network's input.

Training and serving both encode through here, so they cannot disagree. A space is built from the
plain description in a policy's metadata, which spares the service from importing Gymnasium.
"""

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import chain, cycle
from operator import iadd, le
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poise.errors import RequestError

Array = NDArray[Any]
Json = dict[str, Any]

FLOAT32_MAX = float(np.finfo(np.float32).max)
_NUMPY = (np.ndarray, np.generic)


class Space(ABC):
    description: Json
    leaves: list["Leaf"]
    input_shape: tuple[int, ...]
    input_dtype: type[np.generic] = np.float32

    @staticmethod
    def from_description(description: Json, path: str = "") -> "Space":
        kind = Group if "spaces" in description else Leaf
        return kind(description, path)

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
            raise _bad(f"{where} must have shape [{wanted}], got {list(inputs.shape)}")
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
            leaf.label + _subscript(index)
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
        if self.size > 64 and isinstance(state, np.ndarray) and state.shape == self.input_shape:
            return self.accept(state[None], "state")
        return super().encode(state)

    def encode_batch(self, states: Sequence[Any]) -> Array:
        numbers = self._unnest(states)
        return self._pack(numbers) if self._are_fine(numbers) else super().encode_batch(states)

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
        if columns.dtype == np.uint8 and self._most == [255] and self._least == [0]:
            return
        if columns.dtype.kind in "biuf":
            fine = (columns >= np.array(self._least)) & (columns <= np.array(self._most))
            if self.whole and columns.dtype.kind == "f":
                fine &= columns == np.floor(columns)
            if np.count_nonzero(fine) == fine.size:
                return
        for row in columns:
            self.flatten(row.reshape(self.shape), where)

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
            return math.hypot(*numbers) <= FLOAT32_MAX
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
            raise _bad(
                f"{where}{_subscript(index)} must have shape {list(wanted)}, got "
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
        raise _bad(f"{where}{_subscript(index)} must be {wanted}, got {shown(value)}")


class Group(Space):
    """A Tuple or a Dict: its leaves, in Gymnasium's order, as one vector."""

    def __init__(self, description: Json, path: str = "") -> None:
        self.description = description
        self.named = description["type"] == "Dict"
        members = description["spaces"]
        self.members: list[tuple[Any, str, Space]] = []
        for key, member in members.items() if self.named else enumerate(members):
            step = f".{key}" if self.named else f"[{key}]"
            self.members.append((key, step, Space.from_description(member, path + step)))
        self.leaves = [leaf for _, _, member in self.members for leaf in member.leaves]
        self.input_shape = (sum(leaf.size for leaf in self.leaves),)

    def flatten(self, value: Any, where: str) -> list[Any]:
        if self.named:
            self._check_keys(value, where)
        elif not isinstance(value, list | tuple | np.ndarray) or len(value) != len(self.members):
            raise _bad(f"{where} must be a list of {len(self.members)} items, got {shown(value)}")
        numbers = []
        for key, step, member in self.members:
            numbers += member.flatten(value[key], where + step)
        return numbers

    def nest(self, numbers: Iterator[float]) -> Any:
        values = {key: member.nest(numbers) for key, _, member in self.members}
        return values if self.named else list(values.values())

    def _check_keys(self, value: Any, where: str) -> None:
        keys = self.description["spaces"].keys()
        if not isinstance(value, (dict, Mapping)):  # the first is quicker to check
            problem = f"got {shown(value)}"
        elif value.keys() == keys:
            return
        elif unknown := [key for key in value if key not in keys]:
            problem = f"{shown(unknown[0])} is not one of them"
        else:
            problem = f"{next(key for key in keys if key not in value)!r} is missing"
        raise _bad(f"{where} must be an object with the keys {', '.join(keys)}; {problem}")


def shown(value: Any) -> str:
    """A caller's value for an error message: short, and spelt as in JSON."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return reprlib.repr(value)[:80]


def _bad(message: str) -> RequestError:
    return RequestError(message, "bad_state")


def _subscript(index: tuple[int, ...]) -> str:
    return "".join(f"[{i}]" for i in index)


def _shape_of(value: Any) -> list[int]:
    shape: list[int] = []
    while isinstance(value, list | tuple) and len(shape) < 8:
        shape.append(len(value))
        value = value[0] if value else None
    return shape
