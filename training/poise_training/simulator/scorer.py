"""Scores from a simulator. Each purpose has its own seeds, and a bounded share of the run."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from poise.environments import global_random
from poise.environments.copies import Copies, Step
from poise.environments.episodes import PATIENCE, Limit, Played, Player
from poise.policy.spaces import Array
from poise_training.problem import Values
from poise_training.run.judge import Report
from poise_training.seeds import Purpose, rng_for, seed_for
from poise_training.settings import Settings
from poise_training.simulator.probe import Simulator

_SIDE_BY_SIDE = 8
_SIDE_BY_SIDE_IN_A_VECTOR = 64, 1000  # with a budget, and without


class Effort(NamedTuple):
    episodes: int  # the most
    budget: float  # in steps
    patience: int  # how long to wait for an episode with no time limit to end
    horizon: int | None = None  # or where to cut it


class _OutOfReach(Exception):
    """The episodes that are left cannot make up for those that have ended."""


class Scorer:
    def __init__(self, simulator: Simulator, settings: Settings) -> None:
        self.simulator = simulator
        self.settings = settings
        self._scored = simulator.for_scores()
        self._copies: dict[int, Copies] = {}
        self._long_wait = int(np.clip(settings.steps // 2, 10_000, PATIENCE))
        self._short_wait = int(np.clip(settings.steps // 10, 5_000, PATIENCE))

    @property
    def has_lone_copy(self) -> bool:
        """Then training borrows it, so that only one ever exists."""
        is_lone = self.simulator.is_exclusive or self.settings.envs == 1
        return is_lone and not self._scored.vector_spec

    def baseline(self) -> Played:
        """Of random play."""
        rng = rng_for(self.settings.seed, Purpose.BASELINE)
        width = self.simulator.problem.actions.width
        most = self.settings.final_episodes or 1000
        effort = Effort(most, self.settings.steps / 50, self._long_wait)
        return self._play(lambda rows: rng.random((len(rows), width)), effort, Purpose.BASELINE)

    def select(self, values: Values, budget: float) -> Played:
        """Always on the same seeds, so that two evaluations differ by their policies."""
        chosen = self.settings.eval_episodes
        effort = Effort(chosen or 1000, math.inf if chosen else budget, self._short_wait)
        return self._play(values, effort, Purpose.SELECTION)

    def play_off(self, values: Values, horizon: int | None = None) -> Played:
        most = 2 * (self.settings.final_episodes or 1000)
        effort = Effort(most, self.settings.steps / 25, self._long_wait, horizon)
        return self._play(values, effort, Purpose.PLAYOFF)

    def confirm(self, values: Values, steps: int, goal: float) -> Played | None:
        """None as soon as the goal is out of reach."""
        effort = self._final_effort(self.settings.confirm_episodes)
        try:
            on_end = self._giving_up(goal, effort)
            return self._play(values, effort, Purpose.CONFIRMATION, steps, on_end=on_end)
        except _OutOfReach:
            return None

    def report(self, values: Values) -> Report:
        extremes = None if self.simulator.problem.states.is_image else _Extremes()
        hooks = {"watch": extremes.widen} if extremes else {}
        played = self._play(values, self._final_effort(), Purpose.REPORT, **hooks)
        return Report(played, extremes.rows() if extremes else None)

    def copies(self, count: int) -> Copies:
        if count not in self._copies:
            self._copies[count] = self._scored.copies(count)
        return self._copies[count]

    def close(self) -> None:
        while self._copies:
            self._copies.popitem()[1].close()

    def _final_effort(self, episodes: int | None = None) -> Effort:
        chosen = episodes or self.settings.final_episodes
        share = 0.1 if self.settings.goal is None else 0.2  # a goal needs a narrow interval
        budget = math.inf if chosen else share * self.settings.steps
        return Effort(chosen or 2000, budget, self._long_wait)

    def _giving_up(self, goal: float, effort: Effort) -> Callable[[Array], None]:
        best_reward, limit = self.settings.best_reward, self._limit(effort)
        if best_reward is None or limit.patience:
            return lambda _returns: None
        best_return = max(best_reward * limit.steps, best_reward)
        slack = (best_return - goal) * effort.episodes

        def on_end(returns: Array) -> None:
            nonlocal slack
            slack -= (best_return - returns).sum()
            if slack < 0:
                raise _OutOfReach

        return on_end

    def _limit(self, effort: Effort) -> Limit:
        chosen = effort.horizon or self.settings.episode_limit
        return Limit.of(chosen, self.simulator.time_limit, effort.patience)

    def _width(self, effort: Effort) -> int:
        if self._scored.vector_spec:
            return min(effort.episodes, _SIDE_BY_SIDE_IN_A_VECTOR[effort.budget == math.inf])
        return 1 if self.has_lone_copy else _SIDE_BY_SIDE

    def _play(
        self, values: Values, effort: Effort, *purpose: int, **hooks: Callable[..., None]
    ) -> Played:
        best = self.simulator.problem.actions.best
        first = seed_for(self.settings.seed, *purpose)
        with global_random.preserved():  # training's own episodes may be drawing from them
            copies = self.copies(self._width(effort))
            player = Player(copies, lambda step: best(values(step.states), step.masks), **hooks)
            seeds = range(first, first + effort.episodes)
            return player.play(seeds, self._limit(effort), effort.budget)


class _Extremes:
    """Each feature's lowest and highest value. The final policy goes where exploring may not."""

    def __init__(self) -> None:
        self._lows: dict[int, Array] = {}  # for each width of wave
        self._highs: dict[int, Array] = {}

    def widen(self, step: Step, _moving: Array) -> None:
        states, width = step.states, len(step.states)
        self._lows[width] = np.fmin(self._lows.get(width, states), states)
        self._highs[width] = np.fmax(self._highs.get(width, states), states)

    def rows(self) -> Array:
        return np.concatenate([*self._lows.values(), *self._highs.values()])
