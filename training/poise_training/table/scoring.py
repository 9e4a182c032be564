"""What the judge is handed in place of a simulator's episodes."""

import numpy as np

from poise.environments.episodes import Played
from poise_training.problem import Values
from poise_training.run.judge import Report
from poise_training.table.estimate import Estimator


class HeldOut:
    """A rough score, which draws the run's curve."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator

    def select(self, values: Values, budget: float) -> Played:
        return self.play_off(values)

    def play_off(self, values: Values, horizon: int | None = None) -> Played:
        estimator, returns = self._estimator, np.zeros(1)
        if estimator.can_score:
            returns = estimator.returns + estimator.bootstrapped(values)
        return Played(returns, steps=0, cut_short=0)

    def confirm(self, values: Values, steps: int, goal: float) -> None:
        """No table confirms a goal."""

    def report(self, values: Values) -> Report:
        return Report(self.play_off(values), extremes=None)
