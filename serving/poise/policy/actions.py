"""Action spaces. An action is one choice in each of its branches.

A Discrete is one branch. An array has one for each element, and a Tuple or a Dict has its leaves'.
Q-values and masks list the branches' choices end to end, as columns.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from poise.policy.spaces import Array, Json


class Block(NamedTuple):
    """Neighbouring branches of one size, which one array operation can treat together."""

    columns: slice
    branches: int
    size: int


class Actions:
    def __init__(self, description: Json) -> None:
        self.description = description
        self.sizes = [description["n"]]
        self.branches = len(self.sizes)
        self.width = sum(self.sizes)
        self.offsets: Array = np.cumsum([0, *self.sizes[:-1]])  # each branch's first column
        self.blocks = list(_blocks(self.sizes))

    def best(self, values: Array, masks: Array | None = None) -> Array:
        """The allowed choices of highest value, as [batch, branches]."""
        if masks is not None:
            values = np.where(masks, values, -np.inf)
        best: Array = values.argmax(1, keepdims=True)
        return best

    def leaves_a_choice(self, masks: Array) -> Array:
        """For each mask, whether every branch has an allowed choice."""
        return np.asarray(np.logical_or.reduceat(masks, self.offsets, axis=-1).all(axis=-1))

    def allows(self, masks: Array, choices: Array) -> Array:
        """For each choice, whether its row's mask allows it."""
        return np.take_along_axis(masks, choices + self.offsets, axis=-1)

    def to_env(self, choices: Array) -> list[Any]:
        """Each row as `env.step` takes it."""
        actions: list[Any] = (choices[:, 0] + self.description["start"]).tolist()
        return actions

    def choices_of(self, action: Any) -> Array:
        """The inverse of `to_env`, for one action. ValueError if there is no such action."""
        known = range(self.description["start"], self.description["start"] + self.width)
        if np.ndim(action) or action not in known:
            raise ValueError(f"{action!r}, which is not in {known}")
        return np.array([int(action) - known.start])

    def names(self) -> list[str]:
        """A name for each column."""
        return [str(self.description["start"] + choice) for choice in range(self.width)]


def _blocks(sizes: list[int]) -> Iterator[Block]:
    start = 0
    for size, alike in groupby(sizes):
        branches = len(list(alike))
        yield Block(slice(start, start + branches * size), branches, size)
        start += branches * size
