"""Memory: what a policy with `history` sees, as one row of numbers.

A window is the state, the earlier states from the latest back, the actions taken in those, and how
many of them there have been. Its first state and the lowest action pad an episode's start.
"""

import math

import numpy as np

from poise.policy.actions import Actions
from poise.policy.spaces import Array, Leaf, Space


class Window:
    def __init__(self, states: Space, actions: Actions, history: int) -> None:
        self.history = history
        self.states = states
        self.actions = actions
        count = Leaf({"type": "Discrete", "shape": [], "dtype": "int64", "low": 0, "high": history})
        self.leaves = [*states.leaves * (history + 1), *actions.space.leaves * history, count]
        self.size = sum(leaf.size for leaf in self.leaves)

    def rows(self, states: Array, actions: Array, known: Array) -> Array:
        """From states [batch, 1 + history, …] and actions' numbers [batch, history, branches].

        Only the first `known` earlier steps of each are read.
        """
        batch = len(states)
        latest = np.arange(batch)[:, None], np.minimum(np.arange(self.history + 1), known[:, None])
        taken = (np.arange(self.history) < known[:, None])[:, :, None]
        parts = states[latest], np.where(taken, actions, self.actions.space.bounds[0]), known
        columns = [part.reshape(batch, math.prod(part.shape[1:])) for part in parts]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def opening(self, states: Array) -> Array:
        """The windows at the start of episodes."""
        batch = len(states)
        no_actions = np.zeros((batch, self.history, self.actions.branches))
        return self.rows(states[:, None], no_actions, np.zeros(batch, int))

    def following(self, rows: Array, actions: Array, states: Array) -> Array:
        """The windows after these actions have led to these states."""
        batch, split = len(rows), self.states.size * (self.history + 1)
        earlier = rows[:, : split - self.states.size]
        taken = rows[:, split : -1 - self.actions.branches]
        return self.rows(
            np.hstack([states.reshape(batch, -1), earlier]).reshape(batch, self.history + 1, -1),
            np.hstack([actions, taken]).reshape(batch, self.history, -1),
            np.minimum(rows[:, -1].astype(int) + 1, self.history),
        )

    def latest(self, rows: Array) -> Array:
        """Each window's own state."""
        return rows[:, : self.states.size].reshape(-1, *self.states.input_shape)
