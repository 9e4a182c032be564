"""ε-greedy exploration. With `explore_hold`, it is εz-greedy (Dabney et al., arXiv 2006.01782)."""

import numpy as np

from poise.policy.actions import Actions
from poise.policy.spaces import Array
from poise_training.levels import coarse_mask
from poise_training.seeds import Purpose, rng_for
from poise_training.settings import Fitted, Settings
from poise_training.state import Stateful

_NUDGED = 0.3  # the share of a Box's choices
_NUDGE = 0.15  # the deviation, as a share of its range


def epsilon_at(settings: Settings, progress: float, episodes: int) -> float:
    """`progress` is the share of the schedule that is spent."""
    start = settings.epsilon_start
    end = min(settings.epsilon_end, start)
    if settings.epsilon_decay is not None:
        return max(end, start * settings.epsilon_decay**episodes)
    if progress >= settings.epsilon_fraction:
        return end
    return start + (end - start) * progress / settings.epsilon_fraction


class Explorer(Stateful):
    saved = ("rng", "held", "holds_left")

    def __init__(self, actions: Actions, settings: Fitted) -> None:
        self.actions = actions
        self._is_coarse = coarse_mask(actions)
        self._last_choices = np.array(actions.sizes) - 1
        are_levels = [block.ordered for block in actions.blocks for _ in range(block.branches)]
        self._reach = self._last_choices * _NUDGE * are_levels
        self.longest_hold = settings.explore_hold
        self.rng = rng_for(settings.seed, Purpose.EXPLORING)
        self.held = np.zeros((settings.envs, actions.branches), int)
        self.holds_left = np.zeros((settings.envs, actions.branches), int)

    def choose(
        self, greedy: Array | None, masks: Array | None, epsilon: float, coarse: bool = False
    ) -> Array:
        """With no greedy choices to go by, all are random."""
        branches = self.actions.branches
        draws = self.rng.random((len(self.held), branches + self.actions.width))
        exploring = draws[:, :branches] < (1 if greedy is None else epsilon)
        random = self.actions.best(draws[:, branches:] + coarse * self._is_coarse, masks)
        if self.longest_hold > 1:
            random, exploring = self._hold(random, exploring, masks)
        return random if greedy is None else np.where(exploring, random, greedy)

    def nudge(self, greedy: Array, masks: Array | None) -> Array:
        """Some of a Box's levels move a little. A random level says little about the best one."""
        if not self._reach.any():
            return greedy
        moves = self.rng.normal(size=greedy.shape) * self._reach
        moves *= self.rng.random(greedy.shape) < _NUDGED
        nudged: Array = np.clip(greedy + np.rint(moves).astype(int), 0, self._last_choices)
        return (
            nudged
            if masks is None
            else np.where(self.actions.allows(masks, nudged), nudged, greedy)
        )

    def let_go(self, copies: Array) -> None:
        self.holds_left[copies] = 0

    def _hold(self, random: Array, exploring: Array, masks: Array | None) -> tuple[Array, Array]:
        """Heavy-tailed repeats reach places that single random steps cancel out before."""
        holding = self.holds_left > 0
        if masks is not None:
            holding &= self.actions.allows(masks, self.held)
        lengths = np.minimum(self.rng.zipf(2, holding.shape), self.longest_hold)
        self.holds_left = np.where(holding, self.holds_left, lengths * exploring) - 1
        self.held = np.where(holding, self.held, random)
        return self.held, holding | exploring
