"""Three ways to learn from a table. All give weights for the same network."""

import numpy as np

from poise_training.agent.learner import Learner
from poise_training.agent.network import seeded_network
from poise_training.problem import Values
from poise_training.replay import Replay
from poise_training.replay.samplers import Weighted
from poise_training.run import process
from poise_training.run.export import Exporter
from poise_training.run.judge import Candidate, Judge
from poise_training.run.loop import Trainer
from poise_training.settings import Fitted
from poise_training.table import caution
from poise_training.table.estimate import Estimator
from poise_training.table.experience import Recital
from poise_training.table.scoring import HeldOut

_ROWS_FOR_CAUTION = 20_000


class Learners:
    def __init__(self, estimator: Estimator, settings: Fitted) -> None:
        self.estimator = estimator
        self.settings = settings
        table = estimator.table
        self.sample = table.spread(_ROWS_FOR_CAUTION)
        self.probabilities = estimator.logger.probabilities(self.sample)
        self._caution = settings.caution * caution.caution_for(table, self.probabilities)
        self._brief = settings.but(steps=max(1, settings.steps // 3), action_gap=0)
        self._runner = Exporter(table.problem, settings).runner

    def values_of(self, candidate: Candidate) -> Values:
        """As it would be served."""
        return self._runner(candidate.weights)

    def q_learning(self) -> Trainer:
        """It plans ahead, but each value rests on the next, so a distant cost may be lost."""
        replay = self.estimator.split.replay(self.settings)
        self._unconfound(replay)
        return self._trainer(replay, self.settings, self._caution)

    def monte_carlo(self) -> Trainer | None:
        """One step of improvement, on whole returns (Brandfonbrener et al., arXiv 2106.08909)."""
        replay = self.estimator.split.replay_of_returns(self._brief)
        if replay is None:
            return None
        return self._trainer(replay, self._brief, self._caution)

    def imitation(self) -> Trainer:
        replay = self.estimator.split.replay(self._brief)
        return self._trainer(replay, self._brief, caution.IMITATION)

    def _unconfound(self, replay: Replay) -> None:
        """Probabilities may follow what the state does not show, such as the date of a rollout.

        Stabilised weights (Robins et al., Epidemiology 11, 2000) undo that, and are otherwise 1.
        """
        table = self.estimator.table
        if table.is_one_step and table.probabilities is not None and np.ptp(table.probabilities):
            weights = self.estimator.logger.likelihoods(np.arange(len(table))) / table.probabilities
            replay.sampler = Weighted(replay.sampler.rng, weights / weights.mean())

    def _trainer(self, replay: Replay, settings: Fitted, caution: float) -> Trainer:
        problem = self.estimator.table.problem
        device = process.device_for(problem, settings)
        learner = Learner(seeded_network(problem, settings), settings, device)
        learner.caution = caution
        judge = Judge(HeldOut(self.estimator), self._runner, settings)
        return Trainer(Recital(replay), replay, learner, judge, settings)


def finished(trainer: Trainer) -> Trainer:
    """At the end of its budget, with no evaluations."""
    trainer.judge.due = trainer.settings.steps + 1
    for _ in trainer.rounds():
        pass
    trainer.check_finite()
    return trainer
