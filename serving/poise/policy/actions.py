"""Action spaces. An action is one choice in each of its branches.

A Discrete is one branch. An array has one for each element, and a Tuple or a Dict has its leaves'.
A Box's choices are evenly spaced levels. Q-values and masks list all the choices end to end.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from poise.policy.action_form import ActionForm, with_few_digits
from poise.policy.spaces import Array, Json, Leaf

LEVELS = 33  # of a Box, by default; an odd number has the middle of the range


class Block(NamedTuple):
    """Neighbouring branches of one kind, which one array operation can treat together."""

    columns: slice
    branches: int
    size: int
    ordered: bool  # its choices are levels, so neighbours are alike


class Actions(ActionForm):
    def __init__(self, description: Json) -> None:
        super().__init__(description)
        self.description = description
        self.levels = [levels for leaf in self.space.leaves for levels in _levels(leaf)]
        self.sizes = [len(levels) for levels in self.levels]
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

    def chosen(self, choices: Array) -> Array:
        """As `Decisions.actions` has them."""
        if not self.is_discrete:
            return self._written[choices + self.offsets]  # type: ignore[no-any-return]
        start = self.description["start"]
        return (choices + start if start else choices)[:, 0]

    def to_env(self, choices: Array) -> list[Any]:
        """Each row as `env.step` takes it."""
        if self.is_discrete:
            return self.to_json(self.chosen(choices))
        return self.from_numbers(self.numbers(choices))

    def choices_of(self, action: Any) -> Array:
        """The nearest choices to one action. A Box's bounds are not enforced."""
        return self.nearest(self.space.encode(action))[0]  # type: ignore[no-any-return]

    def nearest(self, encoded: Array) -> Array:
        """The choices, as [batch, branches], for actions that `space` has encoded."""
        pairs = zip(self._borders, encoded.reshape(-1, self.branches).T, strict=True)
        return np.stack([borders.searchsorted(numbers) for borders, numbers in pairs], axis=1)

    def labels(self) -> list[tuple[str, str]]:
        """Each column's branch, and what it stands for."""
        branches = np.repeat(self.branch_names(), self.sizes).tolist()
        values = (str(value).removesuffix(".0") for value in self._short.tolist())
        return list(zip(branches, values, strict=True))

    def names(self) -> list[str]:
        """A name for each column."""
        if self.is_discrete:
            return [str(value) for value in self.values or map(int, self._values)]
        return [f"{branch}={value}" for branch, value in self.labels()]

    @cached_property
    def _short(self) -> Array:
        return np.concatenate([with_few_digits(levels) for levels in self.levels])

    @cached_property
    def _written(self) -> Array:
        """Read as a double, a float32's 0.1 is below a bound of 0.1, so it keeps its digits."""
        low, high = (np.repeat(bound, self.sizes) for bound in self.space.bounds)
        return np.clip(self._short, low, high)

    @cached_property
    def _borders(self) -> list[Array]:
        """Half-way between each branch's neighbouring values."""
        return [levels[:-1] + np.diff(levels.astype(float)) / 2 for levels in self.levels]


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
