"""A whole state's space."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from poise.policy.spaces.group import Group, build_part
from poise.policy.spaces.leaf import Leaf
from poise.policy.spaces.rules import Rules
from poise.policy.spaces.text import Category
from poise.policy.spaces.values import Array, Json, bad_state, subscript


def build_space(description: Json, features: Sequence[str] = ()) -> "Space":
    """With `features`, a vector may also be given as an object with those names."""
    return Space(description, features=features)


class Space:
    """In messages, a state is called `name`, and one of a batch `name`s[i]."""

    def __init__(
        self, description: Json, name: str = "state", features: Sequence[str] = ()
    ) -> None:
        self.description = description
        self.root = build_part(description)
        self.leaves = self.root.leaves
        self.size = sum(leaf.size for leaf in self.leaves)
        self.is_image = self.leaves[0].is_image
        self.has_categories = any(isinstance(leaf, Category) for leaf in self.leaves)
        is_box = description["type"] == "Box"
        self.input_shape: tuple[int, ...] = self.leaves[0].shape if is_box else (self.size,)
        self.input_dtype: type[np.generic] = np.uint8 if self.is_image else np.float32
        self._name = name
        self._rules = Rules(self.leaves, self.input_dtype)
        self._array_shape = self.root.shape if isinstance(self.root, Leaf) else None
        self._batch_shape = (-1, *self.input_shape)
        ends = np.cumsum([leaf.size for leaf in self.leaves]).tolist()
        self._ends = dict(zip(self.leaves, ends, strict=True))
        self.by_name = self._by_name(features)

    def encode(self, state: Any) -> Array:
        """One state, checked, as a batch of one."""
        if type(state) is np.ndarray and self._fits(state):
            return self._checked(state.reshape(1, -1), None, is_batch=False)
        items = self._flatten(state, self._name)
        if self._rules.are_plainly_right(items):
            return np.array(items, self.input_dtype).reshape(self._batch_shape)
        return self._checked(self._rules.rows(items), items, False, [state])

    def encode_batch(self, states: Sequence[Any]) -> Array:
        items = self.root.unnest(states) if isinstance(self.root, Leaf) else []
        if self.by_name and dict in map(type, items[: len(states)]):
            items = []
        if not items:
            for i, state in enumerate(states):
                items += self._flatten(state, f"{self._name}s[{i}]")
        return self._checked(self._rules.rows(items), items, True, states)

    def encode_arrays(self, states: Sequence[Any]) -> Array:
        """An environment's states, which are mostly arrays already. Errors name one `state`."""
        with suppress(LookupError, TypeError, ValueError, RuntimeError):
            return self._checked(self.root.gather(states), None, is_batch=False)
        return np.concatenate([self.encode(state) for state in states])

    def accept(self, inputs: Array) -> Array:
        """Check a batch that is already laid out as the network's input."""
        if inputs.shape[1:] != self.input_shape:
            wanted = ", ".join(["batch", *map(str, self.input_shape)])
            raise bad_state(f"{self._name} must have shape [{wanted}], got {list(inputs.shape)}")
        return self._checked(inputs.reshape(-1, self.size), None, is_batch=len(inputs) > 1)

    def decode(self, row: Array) -> Any:
        """One row of input as the JSON that encodes to it."""
        return self.root.nest(iter(row.ravel().tolist()))

    def example(self) -> Any:
        return self.decode(np.clip(0, *self.bounds))

    def columns(self, leaf: Leaf) -> slice:
        return slice(self._ends[leaf] - leaf.size, self._ends[leaf])

    @cached_property
    def featured(self) -> Array | slice:
        """The columns that `feature_names` names: all but the pictures'."""
        is_named = [not leaf.is_picture for leaf in self.leaves]
        sizes = [leaf.size for leaf in self.leaves]
        return slice(None) if all(is_named) else np.repeat(is_named, sizes).nonzero()[0]

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        lows = np.concatenate([leaf.low for leaf in self.leaves])
        highs = np.concatenate([leaf.high for leaf in self.leaves])
        return lows, highs

    @cached_property
    def containers(self) -> int:
        """The most lists and objects in the JSON of one state."""
        return max(_containers(self.example()), 1 if self.by_name else 0)

    @property
    def layout(self) -> list[Any]:
        """Equal for spaces that take the same states. A Box's bounds are no part of it."""
        return [
            (leaf.label, leaf.shape, leaf.whole, leaf.may_be_missing, _categories(leaf))
            for leaf in self.leaves
        ]

    def feature_names(self) -> list[str]:
        """A name for each column, in order. A picture's pixels have none."""
        return [
            leaf.label + subscript(index)
            for leaf in self.leaves
            if not leaf.is_picture
            for index in np.ndindex(() if leaf.size == 1 else leaf.shape)
        ]

    def _by_name(self, features: Sequence[str]) -> Group | None:
        """The state as an object of single numbers, where it is no object already."""
        is_object = self.description["type"] == "Dict"
        if is_object or len({*features}) != self.size or [*features] == self.feature_names():
            return None
        number: Json = {"type": "Box", "shape": [], "dtype": "float32", "low": None, "high": None}
        singles = [
            leaf.description if isinstance(leaf, Category) else number
            for leaf in self.leaves
            for _ in range(leaf.size)
        ]
        return Group({"type": "Dict", "spaces": dict(zip(features, singles, strict=True))})

    def _flatten(self, state: Any, where: str) -> list[Any]:
        if self.by_name and type(state) is dict:
            return self.by_name.flatten(state, where)
        return self.root.flatten(state, where)

    def _fits(self, array: Array) -> bool:
        return array.shape == self._array_shape and array.dtype.kind in "biuf"

    def _checked(
        self, rows: Array, items: list[Any] | None, is_batch: bool, states: Sequence[Any] = ()
    ) -> Array:
        """`states` are what the caller wrote, if not the array itself, and `items` their parts."""
        place = self._rules.first_wrong(rows)
        if place is None:
            return rows.astype(self.input_dtype, order="C").reshape(self._batch_shape)
        row, column = divmod(place, self.size)
        which = f"{self._name}s[{row}]" if is_batch else self._name
        value = rows[row, column] if items is None else items[place]
        key = None
        if self.by_name and items and type(states[row]) is dict:
            key = self.by_name.needed[column]
        raise bad_state(which + self._rules.explain(column, value, key))


def _containers(value: Any) -> int:
    items = value.values() if type(value) is dict else value
    return 1 + sum(map(_containers, items)) if type(value) in (dict, list) else 0


def _categories(leaf: Leaf) -> Any:
    """Any text may be sent for a text, so which ones are known is no part of a layout."""
    return "text" if isinstance(leaf, Category) else leaf.categorical and leaf.description
