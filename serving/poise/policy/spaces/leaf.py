"""The parts of a state that are one array of numbers."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from poise.arrays import plain
from poise.policy.spaces.values import FLOAT32_MAX, Array, Json, bad_state, shown, subscript


class Leaf:
    """A Box, Discrete, MultiDiscrete or MultiBinary: an array of numbers of one kind."""

    def __init__(self, description: Json, path: str = "") -> None:
        kind = description["type"]
        dtype = np.dtype(description["dtype"])
        self.description = description
        self.path = path
        self.label = label_of(path)
        self.shape: tuple[int, ...] = tuple(description["shape"])
        self.size = math.prod(self.shape)
        self.whole = dtype.kind != "f"
        self.boolean = dtype.kind == "b" or kind == "MultiBinary"
        self.categorical = kind in ("Discrete", "MultiDiscrete")
        has_pixels = kind == "Box" and len(self.shape) > 1 and dtype.name in ("uint8", "bool")
        self.is_image = has_pixels and not path  # the whole state, which then stays bytes
        self.is_picture = self.is_image or "picture" in description  # its numbers have no names
        self.is_bytes = has_pixels and self.is_picture
        self.may_be_missing = "missing" in description
        self.low = self._bound(description["low"], -np.inf)
        self.high = self._bound(description["high"], np.inf)

    @property
    def leaves(self) -> list["Leaf"]:
        return [self]

    @property
    def outline(self) -> Any:
        """The keys and places of a state's parts, even of those that are left out."""
        return None

    @property
    def has_text(self) -> bool:
        """Whether a request may have text here."""
        return False

    @property
    def limits(self) -> tuple[Any, Any]:
        """A Box's bounds are advice; a category or a byte that does not exist is an error."""
        if self.categorical:
            return self.low, self.high
        if self.boolean:
            return 0, 1
        return (0, 255) if self.is_bytes else (-FLOAT32_MAX, FLOAT32_MAX)

    def flatten(self, value: Any, where: str) -> list[Any]:
        """What stands in each column. Only the shape is checked."""
        if type(value) is not list:
            value = plain(value)
            if self.shape in ((), (1,)) and not isinstance(value, (list, tuple)):
                return [value]
        if type(value) is list and (len(value),) == self.shape:
            return value
        return self.unnest([value]) or self._walk(value, where, ())

    def unnest(self, values: Sequence[Any]) -> list[Any]:
        """What lies in plain lists of the right shape, with no Python loop; else nothing."""
        items = list(values)
        for length in self.shape:
            if set(map(type, items)) != {list} or set(map(len, items)) != {length}:
                return []
            items = reduce(iadd, items, [])
        return items

    def gather(self, values: Sequence[Any]) -> Array:
        """An environment's arrays as [batch, size]. ValueError if they are anything else."""
        rows = np.array(values)
        if rows.dtype.kind not in "biuf" or rows.shape[1:] != self.shape:
            raise ValueError
        return rows.reshape(len(rows), -1)

    def nest(self, numbers: Iterator[float]) -> Any:
        """The inverse of `flatten`."""
        values = np.fromiter(numbers, float, self.size).reshape(self.shape)
        if not self.may_be_missing:
            return (values.astype(int) if self.whole else values).tolist()
        known = np.array(np.nan_to_num(values).astype(int) if self.whole else values, object)
        known[np.isnan(values)] = None
        return known.tolist()

    def _walk(self, value: Any, where: str, index: tuple[int, ...]) -> list[Any]:
        wanted = self.shape[len(index) :]
        if type(value) is not list:
            value = plain(value)
        if not isinstance(value, list | tuple) or (len(value),) != wanted[:1]:
            got = f"shape {_shape_of(value)}" if isinstance(value, list | tuple) else shown(value)
            raise bad_state(f"{where}{subscript(index)} must have shape {list(wanted)}, got {got}")
        if len(wanted) == 1:
            return list(value)
        numbers = []
        for i, item in enumerate(value):
            numbers += self._walk(item, where, (*index, i))
        return numbers

    def _bound(self, bound: Any, missing: float) -> Array:
        values = np.broadcast_to(np.array(bound, float), self.shape).ravel()
        return np.where(np.isnan(values), missing, values)


def label_of(path: str) -> str:
    return path[1:] if path.startswith(".") else f"state{path}"


def _shape_of(value: Any) -> list[int]:
    shape: list[int] = []
    while isinstance(value, list | tuple) and len(shape) < 8:
        shape.append(len(value))
        value = value[0] if value else None
    return shape
