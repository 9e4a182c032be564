"""What the loop is handed for a table: its experience, and its scores."""

import numpy as np

from poise.environments.episodes import Played
from poise.policy.spaces import Array
from poise_training.problem import Values
from poise_training.replay import Replay
from poise_training.run.history import Episode
from poise_training.run.judge import Report
from poise_training.state import Stateful
from poise_training.table import models
from poise_training.table.estimate import Estimator


class Recital(Stateful):
    """The replay is full from the start, so a step only counts."""

    saved = ("steps",)
    epsilon = 0.0

    def __init__(self, replay: Replay) -> None:
        self.steps = 0
        self.rounds = 0
        self._replay = replay

    def advance(self, values: Values | None, progress: float) -> list[Episode]:
        self.steps += 1
        self.rounds += 1
        return []

    def typical_reward(self) -> float:
        return models.typical_reward(self._replay)

    def can_pause(self) -> bool:
        return True


class HeldOut:
    """Every score is from the same held-out episodes."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator

    def select(self, values: Values, budget: float) -> Played:
        return self.play_off(values)

    def play_off(self, values: Values, horizon: int | None = None) -> Played:
        returns: Array = (
            self._estimator.returns(values) if self._estimator.can_score else np.zeros(1)
        )
        return Played(returns, steps=0, cut_short=0)

    def confirm(self, values: Values, steps: int, goal: float) -> None:
        """No table confirms a goal."""

    def report(self, values: Values) -> Report:
        return Report(self.play_off(values), extremes=None)
