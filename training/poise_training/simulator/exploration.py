"""ε-greedy exploration. With `explore_hold`, it is εz-greedy (Dabney et al., arXiv 2006.01782)."""

from typing import NamedTuple

import numpy as np

from poise.policy.actions import Actions
from poise.policy.spaces import Array
from poise_training.levels import coarse_mask
from poise_training.seeds import Purpose, rng_for
from poise_training.settings import Fitted
from poise_training.state import Stateful

_NUDGED = 0.3  # the share of a Box's choices
_NUDGE = 0.15  # the deviation, as a share of its range
_BOLDEST, _WARIEST = 0.4, 0.0005  # floors of ε
_SHORT_EPISODE, _WARIEST_WHILE_SHORT = 40, 0.02  # rarer random actions would only narrow the data
_LONGEST_HOLD = 100
_HOLDERS = 3  # one copy in so many
_FALLS_OVER = 4000, 0.3  # steps, or that share of a small budget
_ENOUGH_REWARDS = 50


class Seen(NamedTuple):
    """So far in training."""

    steps: int = 0
    episodes: int = 0
    rewards: int = 0  # other than 0
    longest_episode: int = 0


class Schedule:
    """Each copy's ε. Unless it is given, their floors differ, as in Ape-X (arXiv 1803.00933).

    Bold copies find what is hard to reach. Wary ones live to see the late states of a task in which
    one random action is fatal.
    """

    def __init__(self, settings: Fitted) -> None:
        self.settings = settings
        self._floors = self._down_to(_WARIEST)
        self._floors_while_short = self._down_to(_WARIEST_WHILE_SHORT)

    def epsilons(self, progress: float, seen: Seen) -> Array:
        """`progress` is the share of the schedule that is spent."""
        settings = self.settings
        start, fraction = settings.epsilon_start, settings.epsilon_fraction
        floors = self._floors if seen.longest_episode > _SHORT_EPISODE else self._floors_while_short
        if settings.epsilon_decay is not None:
            return np.maximum(floors, start * settings.epsilon_decay**seen.episodes)
        if fraction is None:
            by_time = max(seen.steps / _FALLS_OVER[0], progress / _FALLS_OVER[1])
            progress, fraction = min(by_time, seen.rewards / _ENOUGH_REWARDS), 1
        if progress >= fraction:
            return floors
        return start + (floors - start) * progress / fraction

    def _down_to(self, wariest: float) -> Array:
        settings = self.settings
        wariness = (np.arange(settings.envs) + 0.5) / settings.envs
        floors = _BOLDEST * (wariest / _BOLDEST) ** wariness
        if settings.epsilon_end is not None:
            floors[:] = settings.epsilon_end
        return np.minimum(floors, settings.epsilon_start)


class Explorer(Stateful):
    saved = ("rng", "held", "holds_left")

    def __init__(self, actions: Actions, settings: Fitted) -> None:
        self.actions = actions
        self._is_coarse = coarse_mask(actions)
        self._last_choices = np.array(actions.sizes) - 1
        are_levels = [block.ordered for block in actions.blocks for _ in range(block.branches)]
        self._reach = self._last_choices * _NUDGE * are_levels
        # Holds cross open ground, but waste steps in a maze, so by default only some copies hold.
        is_holder = np.arange(settings.envs)[:, None] % _HOLDERS == 1
        self._longest_holds = np.where(is_holder, _LONGEST_HOLD, 1)
        if settings.explore_hold:
            self._longest_holds[:] = settings.explore_hold
        self._ever_holds = self._longest_holds.max() > 1
        self.rng = rng_for(settings.seed, Purpose.EXPLORING)
        self.held = np.zeros((settings.envs, actions.branches), int)
        self.holds_left = np.zeros((settings.envs, actions.branches), int)

    def choose(
        self, greedy: Array | None, masks: Array | None, epsilons: Array, coarse: bool = False
    ) -> Array:
        """With no greedy choices to go by, all are random."""
        branches = self.actions.branches
        draws = self.rng.random((len(self.held), branches + self.actions.width))
        exploring = draws[:, :branches] < (1 if greedy is None else epsilons[:, None])
        random = self.actions.best(draws[:, branches:] + coarse * self._is_coarse, masks)
        if self._ever_holds:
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
        lengths = np.minimum(self.rng.zipf(2, holding.shape), self._longest_holds)
        self.holds_left = np.where(holding, self.holds_left, lengths * exploring) - 1
        self.held = np.where(holding, self.held, random)
        return self.held, holding | exploring
