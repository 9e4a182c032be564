"""Score a way of acting, over episodes with given seeds."""

import math
from dataclasses import dataclass

import numpy as np

from poise.policy.spaces import Array
from poise_training.world.collector import Values, best_allowed
from poise_training.world.encoded import blaming_env
from poise_training.world.envs import Envs, seed_for
from poise_training.world.problem import Problem

_WIDTH = 8  # episodes played side by side; a native vector environment plays many more


@dataclass(frozen=True)
class Score:
    returns: Array
    steps: int
    cut: int  # episodes that had not ended at the limit
    extremes: Array | None  # rows that hold each feature's lowest and highest value

    @property
    def mean(self) -> float:
        return float(self.returns.mean())


class Evaluator:
    def __init__(self, problem: Problem, best_reward: float | None) -> None:
        self.problem, self.best_reward = problem, best_reward
        self._envs: dict[int, Envs] = {}

    def score(
        self,
        values: Values,
        seeds: tuple[int, ...],
        episodes: int,
        budget: float = math.inf,
        goal: float | None = None,
    ) -> Score:
        """Play `episodes`, or fewer once `budget` steps are spent or `goal` is out of reach."""
        native_width = 1000 if budget == math.inf else 64
        width = min(episodes, native_width if self.problem.native else _WIDTH)
        if width not in self._envs:
            self._envs[width] = Envs(self.problem, width)
        slack = math.inf  # how far below perfect the returns may add up to
        if goal is not None and self.best_reward is not None:
            slack = (self.best_reward * self.problem.limit - goal) * episodes

        waves: list[Score] = []
        for played in range(0, episodes, width):
            with blaming_env("in an evaluation"):
                seed = seed_for(*seeds, played)
                wave, slack = self._play(values, self._envs[width], seed, episodes - played, slack)
            waves.append(wave)
            budget -= wave.steps
            if budget <= 0 or slack < 0:
                break
        extremes = [wave.extremes for wave in waves if wave.extremes is not None]
        return Score(
            np.concatenate([wave.returns for wave in waves]),
            sum(wave.steps for wave in waves),
            sum(wave.cut for wave in waves),
            np.concatenate(extremes) if extremes else None,
        )

    def close(self) -> None:
        while self._envs:
            self._envs.popitem()[1].close()

    def _play(
        self, values: Values, envs: Envs, seed: int, wanted: int, slack: float
    ) -> tuple[Score, float]:
        step = envs.reset(seed)
        playing, returns = np.arange(envs.count) < wanted, np.zeros(envs.count)
        extremes = None if self.problem.space.is_image else np.stack([step.states] * 2)
        left, steps = min(wanted, envs.count), 0
        for _ in range(self.problem.limit):
            step = envs.step(best_allowed(values(step.states), step.masks), playing)
            np.add(returns, step.rewards, out=returns, where=playing)
            steps += left
            if extremes is not None:
                np.minimum(extremes[0], step.states, out=extremes[0])
                np.maximum(extremes[1], step.states, out=extremes[1])
            if np.count_nonzero(ending := step.ended & playing):
                playing &= ~ending
                left = int(np.count_nonzero(playing))
                slack -= ((self.best_reward or 0) * self.problem.limit - returns[ending]).sum()
                if not left or slack < 0:
                    left = 0
                    break
        rows = None if extremes is None else np.stack([extremes[0].min(0), extremes[1].max(0)])
        return Score(returns[:wanted], steps, left, rows), slack
