"""A ring with a row for each step of all the environments, and n-step returns summed as they come.

A slot holds a state and the action taken in it. Its `span` is the number of rewards in its return,
so the state to bootstrap from lies `span` rows on. An episode's final state has a span of 0: it is
no transition, and is never sampled. A return that ends before an exploring action is that of
Watkins's Q(λ) (Watkins, Learning from Delayed Rewards, 1989).
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poise.policy.spaces import Array
from poise.policy.window import Window
from poise_training.problem import Problem
from poise_training.replay.packing import Packing
from poise_training.replay.samplers import Prioritized, Sampler, Uniform
from poise_training.replay.states import States
from poise_training.seeds import Purpose, rng_for
from poise_training.settings import Fitted
from poise_training.state import Stateful

_BY_ROW = ("actions", "returns", "discounts", "spans", "masks")


class Transitions(NamedTuple):
    """One step of each environment."""

    actions: Array  # [envs, branches]
    rewards: Array
    terminated: Array
    next_states: Array
    next_masks: Array | None
    real: Array  # false for a reset
    joins: Array  # whether the returns of earlier steps take this reward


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
    saved = ("states", "sampler", *_BY_ROW, "row", "open")

    def __init__(
        self,
        states: States,
        sampler: Sampler,
        gamma: float,
        n_step: int = 1,
        branches: int = 1,
        mask_width: int = 0,
        spare_rows: int = 0,
        window: Window | None = None,
    ) -> None:
        """`spare_rows` are out of use before they are overwritten, so a file needs no copy.

        With a `window`, it takes and gives windows, and keeps only the latest state of each.
        """
        self.window = window
        self.states = states
        self.sampler = sampler
        self.gamma = gamma
        self.rows = states.rows
        self.envs = states.envs
        self.actions = np.zeros((self.rows, self.envs, branches), np.int32)
        self.returns = np.zeros((self.rows, self.envs), np.float32)
        self.discounts = np.zeros((self.rows, self.envs), np.float32)
        self.spans = np.zeros((self.rows, self.envs), np.int8)
        self.masks = np.zeros((self.rows, self.envs, mask_width), bool)
        self.row = 0  # holds the states that are waiting for an action
        self.open = np.zeros(self.envs, int)  # how many earlier returns may still grow
        self._lead = spare_rows + states.depth
        self._back = np.arange(1, n_step)

    def begin(self, states: Array, masks: Array | None) -> None:
        """Every environment starts an episode. Those under way count as truncated."""
        no = np.zeros(self.envs, bool)
        actions = np.zeros_like(self.actions[0])
        self.add(Transitions(actions, np.zeros(self.envs), no, states, masks, real=no, joins=no))

    def add(self, step: Transitions) -> None:
        row = self.row
        discounts = np.where(step.terminated, 0, self.gamma)
        self.actions[row] = step.actions
        self.returns[row] = step.rewards
        self.discounts[row] = discounts
        self.spans[row] = step.real
        self.sampler.admit(row * self.envs, self.spans[row])
        if len(self._back):
            self._extend_returns(step, discounts)

        expiring = (row + self._lead) % self.rows
        self.spans[expiring] = 0
        self.sampler.admit(expiring * self.envs, self.spans[expiring])
        self.row = (row + 1) % self.rows
        states = self.window.latest(step.next_states) if self.window else step.next_states
        self.states.put(self.row * self.envs, states, step.real)
        if step.next_masks is not None:
            self.masks[self.row] = step.next_masks

    def sample(self, size: int, progress: float = 0) -> Batch:
        spans = self.spans.ravel()[: self.states.used]
        return self.batch(*self.sampler.draw(size, spans, progress))

    def batch(self, slots: Array, weights: Array | None = None) -> Batch:
        ahead = slots + np.multiply(self.spans.take(slots), self.envs, dtype=int)
        masks = self.masks.reshape(self.spans.size, -1) if self.masks.size else None
        return Batch(
            slots,
            self._inputs(slots),
            None if masks is None else masks.take(slots, 0),
            self._choices(slots).astype(np.int64),
            self.returns.take(slots),
            self.discounts.take(slots),
            self._inputs(ahead),
            None if masks is None else masks.take(ahead, 0, mode="wrap"),
            weights,
        )

    def visited(self, numbers: int = 10**7) -> Array:
        """The states that were acted in; or as many, evenly spread, as hold so many numbers."""
        most = max(8, numbers // (self.states.frames[0].size * self.states.depth))
        slots = np.flatnonzero(self.spans.ravel()[: self.states.used])
        return self._inputs(slots[:: max(1, -(-len(slots) // most))])

    def get_state(self) -> dict[str, Any]:
        state = super().get_state()
        used = self.states.used // self.envs
        return state | {name: state[name][:used].clone() for name in _BY_ROW}

    def _choices(self, slots: Array) -> Array:
        return self.actions.reshape(self.spans.size, -1).take(slots, 0, mode="wrap")

    def _inputs(self, slots: Array) -> Array:
        window = self.window
        if window is None:
            return self.states.take(slots)
        known = np.minimum(self.states.ages.take(slots, mode="wrap"), window.history)
        steps = slots[:, None] - np.arange(window.history + 1) * self.envs
        actions = window.actions.numbers(self._choices(steps[:, 1:]))
        return window.rows(self.states.take(steps), actions, known)

    def _extend_returns(self, step: Transitions, discounts: Array) -> None:
        self.open *= step.joins
        earlier = self.row - self._back
        growing = self._back[:, None] <= self.open
        so_far = self.discounts[earlier]
        self.returns[earlier] += so_far * (step.rewards * growing)
        self.discounts[earlier] = np.where(growing, so_far * discounts, so_far)
        self.spans[earlier] += growing
        self.open += step.real


def replay_for(problem: Problem, settings: Fitted, file: Path) -> Replay:
    """On disk, it has spare rows for one checkpoint interval."""
    envs, space, stack = settings.envs, problem.states, problem.stack
    spare = settings.rounds_per_checkpoint + 1 if settings.replay_on_disk else 0
    in_use = max(math.ceil(settings.replay_size / envs), settings.n_step + 2)
    rows = in_use + spare + (stack.depth if stack else 1) + problem.history
    has_pixels = not space.is_image and any(leaf.is_bytes for leaf in space.leaves)
    packing = Packing(space) if has_pixels else None
    states = States(
        rows,
        envs,
        space.input_shape,
        space.input_dtype,
        stack,
        file if spare else None,
        packing,
        problem.history,
    )

    rng = rng_for(settings.seed, Purpose.SAMPLING)
    sampler: Sampler = Uniform(rng)
    if settings.prioritized:
        sampler = Prioritized(rng, rows * envs, settings.priority_alpha, settings.priority_beta)
    branches = problem.actions.branches
    mask_width = problem.actions.width if problem.masked else 0
    return Replay(
        states,
        sampler,
        settings.gamma,
        settings.n_step,
        branches,
        mask_width,
        spare,
        problem.window,
    )
