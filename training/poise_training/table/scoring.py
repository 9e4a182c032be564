"""What the judge is handed in place of a simulator's episodes."""

import numpy as np

from poise.environments.episodes import Played
from poise.policy.spaces import Array
from poise_training.problem import Values
from poise_training.run.judge import Report
from poise_training.table.estimate import Estimator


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
