"""A ring with a row for each step of all the environments, and n-step returns summed as they come.

A slot holds a state and the action taken in it. Its `span` is the number of rewards in its return,
so the state to bootstrap from lies `span` rows on. An episode's final state has a span of 0: it is
no transition, and is never sampled.
"""

from typing import Any, NamedTuple

import numpy as np

from poise.policy.spaces import Array
from poise_training.replay.samplers import Sampler
from poise_training.replay.states import States
from poise_training.state import Stateful


class Batch(NamedTuple):
    slots: Array
    states: Array
    masks: Array | None
    actions: Array
    returns: Array
    discounts: Array  # of the next state's value; 0 where the episode terminated
    next_states: Array
    next_masks: Array | None
    weights: Array | None


class Replay(Stateful):
    saved = ("states", "sampler", "actions", "returns", "discounts", "spans", "masks", "row")

    def __init__(
        self,
        states: States,
        sampler: Sampler,
        gamma: float,
        n_step: int = 1,
        mask_width: int = 0,
        spare_rows: int = 0,
    ) -> None:
        """`spare_rows` are out of use before they are overwritten, so a file needs no copy."""
        self.states, self.sampler, self.gamma, self.n_step = states, sampler, gamma, n_step
        self.rows, self.envs = states.rows, states.envs
        self.actions = np.zeros((self.rows, self.envs), np.int32)
        self.returns = np.zeros((self.rows, self.envs), np.float32)
        self.discounts = np.zeros((self.rows, self.envs), np.float32)
        self.spans = np.zeros((self.rows, self.envs), np.int8)
        self.masks = np.zeros((self.rows, self.envs, mask_width), bool)
        self.row = 0  # holds the states that are waiting for an action
        self._lead = spare_rows + states.depth
        self._open = np.zeros(self.envs, int)  # how many earlier returns may still grow
        self._back = np.arange(1, n_step)

    def add(
        self,
        actions: Array,
        rewards: Array,
        terminated: Array,
        next_states: Array,
        next_masks: Array | None,
        real: Array,
        joins: Array,
    ) -> None:
        """`real` is false for a reset. Where `joins`, earlier steps' returns take this reward."""
        row, discounts = self.row, np.where(terminated, 0, self.gamma)
        self.actions[row], self.returns[row] = actions, rewards
        self.discounts[row], self.spans[row] = discounts, real
        self.sampler.admit(row * self.envs, self.spans[row])
        if self.n_step > 1:
            self._open *= joins
            earlier, growing = row - self._back, self._back[:, None] <= self._open
            so_far = self.discounts[earlier]
            self.returns[earlier] += so_far * (rewards * growing)
            self.discounts[earlier] = np.where(growing, so_far * discounts, so_far)
            self.spans[earlier] += growing
            self._open += real

        expiring = (row + self._lead) % self.rows
        self.spans[expiring] = 0
        self.sampler.admit(expiring * self.envs, self.spans[expiring])
        self.row = (row + 1) % self.rows
        self.states.put(self.row * self.envs, next_states, real)
        if next_masks is not None:
            self.masks[self.row] = next_masks

    def sample(self, size: int, progress: float = 0) -> Batch:
        spans = self.spans.ravel()[: self.states.used]
        slots, weights = self.sampler.draw(size, spans, progress)
        ahead = slots + np.multiply(spans.take(slots), self.envs, dtype=int)
        masks = self.masks.reshape(self.spans.size, -1) if self.masks.size else None
        return Batch(
            slots,
            self.states.take(slots),
            None if masks is None else masks.take(slots, 0),
            self.actions.take(slots).astype(np.int64),
            self.returns.take(slots),
            self.discounts.take(slots),
            self.states.take(ahead),
            None if masks is None else masks.take(ahead, 0, mode="wrap"),
            weights,
        )

    def visited(self, numbers: int = 10**7) -> Array:
        """The states that were acted in; or as many, evenly spread, as hold so many numbers."""
        most = max(8, numbers // (self.states.frames[0].size * self.states.depth))
        slots = np.flatnonzero(self.spans.ravel()[: self.states.used])
        return self.states.take(slots[:: max(1, -(-len(slots) // most))])

    def get_state(self) -> dict[str, Any]:
        state, rows = super().get_state(), self.states.used // self.envs
        arrays = ("actions", "returns", "discounts", "spans", "masks")
        return state | {name: state[name][:rows].clone() for name in arrays}
