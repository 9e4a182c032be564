"""Which policy to keep. That may rest on weaker evidence than a claim does."""

from typing import NamedTuple

import numpy as np

from poise.policy.spaces import Array
from poise.stats import Estimate, Verdict
from poise_training.problem import Values
from poise_training.run.judge import Candidate
from poise_training.run.result import Cause
from poise_training.table import caution
from poise_training.table.estimate import Estimator
from poise_training.table.learners import Learners, finished

_FEWEST_EPISODES = 10  # held out


class Choice(NamedTuple):
    candidate: Candidate
    cause: Cause | None = None  # why Q-learning showed no gain
    imitates: bool = False


def choose(learners: Learners, learnt: Candidate) -> Choice:
    """Q-learning's policy, if it shows a gain. Else whole returns may teach one, or it imitates."""
    estimator = learners.estimator
    cause = _objection(estimator, learners.values_of(learnt))
    if cause is None:
        return Choice(learnt)
    if estimator.can_score and estimator.logger.misfit:
        cause = Cause("biased table", "the table is no fair sample of its decisions", "a trial")
    on_returns = None if estimator.table.is_one_step else learners.monte_carlo()
    second = finished(on_returns).latest() if on_returns else learnt
    likelihoods = estimator.logger.likelihoods(learners.sample)
    if not caution.has_habit(estimator.table, likelihoods):  # a coin cannot be imitated
        return Choice(second, cause)
    imitator = finished(learners.imitation()).latest()
    if on_returns and estimator.can_score:
        steps = estimator.steps(learners.values_of(second))
        lead = estimator.first_order(steps) - _gains(learners, imitator)
        if estimator.is_supported(steps) and estimator.mean_of(lead).verdict == Verdict.BETTER:
            return Choice(second)
    return Choice(imitator, cause, imitates=True)


def better_of(learners: Learners, first: Candidate, second: Candidate) -> Candidate:
    if not learners.estimator.can_score:
        return first
    return max(first, second, key=lambda each: _gains(learners, each).mean())


def gain_in_all_rows(estimator: Estimator, values: Values) -> Estimate:
    """Give or take a standard error. Whole returns are too noisy for the held-out ones alone."""
    everything = estimator.split.scoring(np.ones_like(estimator.split.learnt))
    wider = Estimator(everything, estimator.logger)
    if not wider.can_score:
        return Estimate(None, None, 0)
    return wider.mean_of(wider.first_order(wider.steps(values)), z=1)


def _objection(estimator: Estimator, values: Values) -> Cause | None:
    """Held-out rows show whether it fits noise, and real returns whether it misses a late cost."""
    if not estimator.can_score or len(estimator.returns) < _FEWEST_EPISODES:
        return Cause("small table", "too few episodes are finished", "a table with more outcomes")
    steps = estimator.steps(values)
    if not estimator.is_supported(steps):
        return Cause(
            "untried actions",
            "what looked better is too unlike the log to be checked",
            "logging some random actions as well",
        )
    gain = estimator.mean_of(estimator.bootstrapped(values), z=1)
    if gain.verdict == Verdict.BETTER and not estimator.table.is_one_step:
        gain = gain_in_all_rows(estimator, values)
    if gain.verdict == Verdict.BETTER:
        return None
    return Cause(
        "no gain",
        "what it learnt showed no gain, so the logged decisions may be as good as these columns "
        "allow",
        "more rows, or more columns that bear on the reward",
    )


def _gains(learners: Learners, candidate: Candidate) -> Array:
    estimator = learners.estimator
    return estimator.first_order(estimator.steps(learners.values_of(candidate)))
