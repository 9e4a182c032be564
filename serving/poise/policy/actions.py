"""Action spaces. An action is one choice in each of its branches.

A Discrete is one branch. An array has one for each element, and a Tuple or a Dict has its leaves'.
A Box's choices are evenly spaced levels. Q-values and masks list all the choices end to end.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from poise.policy.spaces import Array, Group, Json, Leaf, Space
from poise.policy.spaces.values import subscript

LEVELS = 33  # of a Box, by default; an odd number has the middle of the range


class Block(NamedTuple):
    """Neighbouring branches of one kind, which one array operation can treat together."""

    columns: slice
    branches: int
    size: int
    ordered: bool  # its choices are levels, so neighbours are alike


class Actions:
    def __init__(self, description: Json) -> None:
        self.description = description
        self.is_discrete = "n" in description
        self.space = Space(_as_space(description), "action")
        self.levels = [levels for leaf in self.space.leaves for levels in _levels(leaf)]
        self.sizes = [len(levels) for levels in self.levels]
        self.branches = len(self.sizes)
        self.width = sum(self.sizes)
        self.offsets: Array = np.cumsum([0, *self.sizes[:-1]])  # each branch's first column
        ordered = [_is_box(leaf) for leaf in self.space.leaves for _ in range(leaf.size)]
        self.blocks = list(_blocks(self.sizes, ordered))
        self._values = np.concatenate(self.levels)

    def best(self, values: Array, masks: Array | None = None) -> Array:
        """The allowed choices of highest value, as [batch, branches]."""
        if masks is not None:
            values = np.where(masks, values, -np.inf)
        if self.branches == 1:
            return values.argmax(1, keepdims=True)  # type: ignore[no-any-return]
        parts = [values[:, b.columns].reshape(-1, b.branches, b.size) for b in self.blocks]
        return np.concatenate([part.argmax(2) for part in parts], axis=1)

    def leaves_a_choice(self, masks: Array) -> Array:
        """For each mask, whether every branch has an allowed choice."""
        return np.asarray(np.logical_or.reduceat(masks, self.offsets, axis=-1).all(axis=-1))

    def allows(self, masks: Array, choices: Array) -> Array:
        """For each choice, whether its row's mask allows it."""
        return np.take_along_axis(masks, choices + self.offsets, axis=-1)

    def numbers(self, choices: Array) -> Array:
        """What each choice stands for, as [batch, branches]."""
        numbers: Array = self._values[choices + self.offsets]
        return numbers

    def to_env(self, choices: Array) -> list[Any]:
        """Each row as `env.step` takes it."""
        if self.is_discrete:
            return (choices[:, 0] + self.description["start"]).tolist()  # type: ignore[no-any-return]
        return self.from_numbers(self.numbers(choices))

    def from_numbers(self, numbers: Array) -> list[Any]:
        """The same, from what the choices stand for."""
        return self._split(self.space.root, numbers)

    def choices_of(self, action: Any) -> Array:
        """The nearest choices to one action. A Box's bounds are not enforced."""
        numbers = self.space.encode(action).ravel()
        pairs = zip(self.levels, numbers, strict=True)
        return np.array([np.abs(levels - number).argmin() for levels, number in pairs])

    def branch_names(self) -> list[str]:
        return [
            leaf.path.removeprefix(".") + subscript(index) or "action"
            for leaf in self.space.leaves
            for index in np.ndindex(() if leaf.size == 1 else leaf.shape)
        ]

    def names(self) -> list[str]:
        """A name for each column."""
        if self.is_discrete:
            return [str(int(value)) for value in self._values]
        pairs = zip(self.branch_names(), self.levels, strict=True)
        return [f"{branch}={value:.6g}" for branch, levels in pairs for value in levels]

    def _split(self, part: Leaf | Group, numbers: Array) -> list[Any]:
        if isinstance(part, Leaf):
            own = numbers[:, self.space.columns(part)].astype(part.description["dtype"])
            if part.description["type"] == "Discrete":
                return own[:, 0].tolist()  # type: ignore[no-any-return]
            return [row.reshape(part.shape) for row in own]
        members = [self._split(member, numbers) for member in part.members.values()]
        rows = zip(*members, strict=True)
        return [dict(zip(part.members, row, strict=True)) if part.named else row for row in rows]


def _as_space(description: Json) -> Json:
    if "n" not in description:
        return description
    low, high = description["start"], description["start"] + description["n"] - 1
    return {"type": "Discrete", "shape": [], "dtype": "int64", "low": low, "high": high}


def _is_box(leaf: Leaf) -> bool:
    return "levels" in leaf.description


def _levels(leaf: Leaf) -> Iterator[Array]:
    """Each branch's values, as exact as the space's dtype holds them."""
    for low, high in zip(leaf.low, leaf.high, strict=True):
        count = leaf.description["levels"] if _is_box(leaf) else int(high - low) + 1
        if leaf.whole:
            yield np.linspace(low, high, min(count, int(high - low) + 1)).round()
        else:
            yield np.unique(np.linspace(low, high, count).astype(leaf.description["dtype"]))


def _blocks(sizes: list[int], ordered: list[bool]) -> Iterator[Block]:
    start = 0
    for (size, is_ordered), alike in groupby(zip(sizes, ordered, strict=True)):
        branches = len(list(alike))
        yield Block(slice(start, start + branches * size), branches, size, is_ordered)
        start += branches * size
