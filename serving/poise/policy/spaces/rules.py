"""Which numbers may stand in each column of a state.

`are_plainly_right` passes the usual small state quickly. All else is for `first_wrong` to judge,
and for `explain` to put in words.
"""

import math
import struct
from contextlib import suppress
from itertools import cycle
from operator import contains, le
from typing import Any

import numpy as np

from poise.arrays import plain
from poise.policy.spaces.leaf import Leaf
from poise.policy.spaces.values import FLOAT32_MAX, Array, shown, subscript

_FEW = 64  # up to this many numbers, plain Python is quicker than NumPy


class Rules:
    def __init__(self, leaves: list[Leaf], dtype: type[np.generic]) -> None:
        def by_column(values: list[Any], kind: Any) -> Array:
            """One value, where all columns agree: NumPy is quicker with that."""
            spread = [np.broadcast_to(x, leaf.size) for x, leaf in zip(values, leaves, strict=True)]
            columns = np.concatenate(spread).astype(kind)
            return np.array(columns[0]) if (columns == columns[0]).all() else columns

        self._leaves = leaves
        self._size = sum(leaf.size for leaf in leaves)
        self._takes_bytes = dtype is np.uint8
        self._least = by_column([leaf.limits[0] for leaf in leaves], dtype)
        self._most = by_column([leaf.limits[1] for leaf in leaves], dtype)
        self._fractional = by_column([not leaf.whole for leaf in leaves], bool)
        self._has_whole = not self._fractional.all()
        self._gappy = by_column([leaf.may_be_missing for leaf in leaves], bool)
        self._has_gaps = self._gappy.any()
        self._boolean = by_column([leaf.boolean for leaf in leaves], bool).ravel().tolist()
        if self._size <= _FEW:
            self._lows = np.broadcast_to(self._least, self._size).tolist()
            self._highs = np.broadcast_to(self._most, self._size).tolist()
            self._types = [_types_for(leaf) for leaf in leaves for _ in range(leaf.size)]

    def are_plainly_right(self, items: list[Any]) -> bool:
        """For one flattened state."""
        return (
            self._size <= _FEW
            and all(map(contains, self._types, map(type, items)))
            and all(map(le, self._lows, items))
            and all(map(le, items, self._highs))
        )

    def first_wrong(self, rows: Array) -> int | None:
        """Its place among all the numbers of an array of shape [batch, size]."""
        right = (self._least <= rows) & (rows <= self._most)
        if self._has_whole and rows.dtype.kind == "f":
            right &= (np.floor(rows) == rows) | self._fractional
        if self._has_gaps:
            right |= np.isnan(rows) & self._gappy
        return None if np.count_nonzero(right) == right.size else int(right.argmin())

    def explain(self, column: int, value: Any, key: str | None = None) -> str:
        """The words that follow the state's name. `key` is the number's, if it was given by one."""
        for leaf in self._leaves:
            if column < leaf.size:
                break
            column -= leaf.size
        least, most = (np.broadcast_to(limit, leaf.size)[column] for limit in leaf.limits)
        if leaf.boolean:
            wanted = "true, false, 0 or 1"
        elif most == FLOAT32_MAX:
            wanted = f"a {'whole' if leaf.whole else 'finite'} number within ±3.4e38"
        else:
            wanted = f"a whole number from {least:.0f} to {most:.0f}"
        if leaf.may_be_missing:
            wanted += ", or null"
        place = leaf.path + subscript(np.unravel_index(column, leaf.shape))
        place = place if key is None else f".{key}"
        return f"{place} must be {wanted}, got {shown(plain(value))}"

    def rows(self, items: list[Any]) -> Array:
        """Flattened states as an array. Null becomes NaN, and what is no number infinity."""
        values = self._packed(items)
        if values is None or (self._boolean != [True] and _has_booleans(items, values)):
            values = np.array(list(map(_number, items, cycle(self._boolean))), float)
        return values.reshape(-1, self._size)

    def _packed(self, items: list[Any]) -> Array | None:
        if self._takes_bytes:
            with suppress(TypeError, ValueError):
                return np.frombuffer(bytearray(items), np.uint8)
        try:
            return np.frombuffer(struct.pack(f"{len(items)}d", *items))
        except struct.error:
            return None


def _types_for(leaf: Leaf) -> set[type]:
    return {int, bool} if leaf.boolean else {int} if leaf.whole else {int, float}


def _has_booleans(items: list[Any], values: Array) -> bool:
    """Packing takes true and false for 1 and 0, so only those can be either."""
    if len(items) > _FEW:
        suspects = np.flatnonzero((values == 0) | (values == 1))
        if len(suspects) < len(items) / 4:
            items = [items[i] for i in suspects.tolist()]
    return bool in set(map(type, items))


def _number(item: Any, may_be_boolean: bool) -> float:
    if type(item) is bool:
        return item if may_be_boolean else math.inf
    if type(item) not in (int, float):
        item = plain(item)
    if item is None:
        return math.nan
    return item if type(item) in (int, float) and not abs(item) > FLOAT32_MAX else math.inf
