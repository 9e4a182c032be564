"""What a table's held-out episodes say of a policy, against the decisions that they hold.

A claim weighs each decision's surprise: the return that really followed it, less a model's guess at
that. A poor model only adds noise, so a late cost cannot hide.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poise.policy.spaces import Array, Json
from poise.stats import ONE_LOOK, Estimate, Sample, Verdict, mean_of
from poise_training.problem import Values
from poise_training.replay import Batch
from poise_training.table import balance, models
from poise_training.table.split import Split, had_time_to_end
from poise_training.table.table import sums_onward

_FEWEST_EFFECTIVE = 30  # episodes, or groups
_MOST_UNTRIED = 0.1  # of the decisions of a policy that is kept
_MOST_UNFINISHED = 0.05
_LEAST_ESTIMATED_PROBABILITY = 0.003
_ROWS_FOR_BALANCE = 50_000
_WAITING = Estimate.unknown(
    0, "the log's episodes may still get rewards; if none takes so long, shorten --reward-window"
)
_UNTRIED = "it takes actions that the table seldom or never shows"


@dataclass(frozen=True)
class Finding:
    gain: Estimate
    agreement: float | None = None  # the share of the decisions that the policy would also take
    logged_return: float | None = None

    def figures(self) -> Json:
        seen = {"agreement": self.agreement, "logged_return": self.logged_return}
        return {"episodes": self.gain.count} | seen | self.gain.figures()

    def summary(self) -> str:
        conclusion = self.gain.conclusion("policy")
        if self.gain.verdict == Verdict.UNDECIDED:
            conclusion += " A trial can."
        if self.agreement is None:
            return conclusion
        return (
            f"In {self.gain.count:,} episodes that it never learnt from, the policy agrees with "
            f"{self.agreement:.1%} of the decisions. "
            f"Their mean return is {self.logged_return:.6g}.\n{conclusion}"
        )


class Steps(NamedTuple):
    """A row for each decision that is scored."""

    weights: Array  # 1 / probability where the policy agrees, else 0
    guesses: Array  # at the return from there on, after the policy's action


class Logger:
    """What is known of whoever wrote the table. Its models are fitted when first needed."""

    def __init__(self, split: Split) -> None:
        self.table = split.table
        self.replay = split.replay(models.SETTINGS)
        self._split = split

    def probabilities(self, rows: Array) -> Array:
        if self.table.probabilities is not None:
            return np.asarray(self.table.probabilities[rows])
        return np.maximum(self.likelihoods(rows), _LEAST_ESTIMATED_PROBABILITY)

    def likelihoods(self, rows: Array) -> Array:
        """Of the logged actions, as far as the state shows."""
        return models.by_row(self._behaviour, self.replay, rows)

    @cached_property
    def values(self) -> Values:
        """The return after each action, if the logger then goes on."""
        replay = self._split.replay_of_returns(models.SETTINGS)
        if replay is None:
            return lambda inputs: np.zeros((len(inputs), self.table.problem.actions.width))
        return models.regression(self.table.problem, replay)

    @cached_property
    def misfit(self) -> str | None:
        rows = self.table.spread(_ROWS_FOR_BALANCE)
        return balance.misfit(self.table, rows, self.probabilities(rows))

    @cached_property
    def _behaviour(self) -> Callable[[Batch], Array]:
        return models.behaviour(self.table.problem, self._split.replay(models.SETTINGS))


class Estimator:
    def __init__(self, split: Split, logger: Logger | None = None) -> None:
        self.split = split
        self.table = table = split.table
        self.logger = logger or Logger(split)
        self._rows = table.rows_of(split.held_out)
        self._lengths = table.lengths[split.held_out]
        self._starts = self._lengths.cumsum() - self._lengths
        self._units = table.keys[split.held_out]
        self._tame = self.logger.replay.returns[self._rows, 0]  # as training sees the rewards
        self._tame_onward = sums_onward(self._tame, self._lengths)
        self._onward = sums_onward(table.rewards[self._rows], self._lengths)
        self.returns = self._onward[self._starts]
        self.can_score = len(np.unique(self._units)) > 1

    def steps(self, values: Values, critic: Values | None = None) -> Steps:
        """Of the policy that takes the best by `values`. The guesses are by `critic`, if given."""
        actions, guess = self.table.problem.actions, critic or self.logger.values

        def measure(batch: Batch) -> Array:
            choices = actions.best(values(batch.states), batch.masks)
            guesses = np.take_along_axis(guess(batch.states), choices + actions.offsets, 1)
            return np.column_stack([(choices == batch.actions).all(1), guesses.mean(1, float)])

        agrees, guesses = models.by_row(measure, self.logger.replay, self._rows).T
        return Steps(agrees / self._probabilities, guesses)

    def finding(self, values: Values) -> Finding:
        count, table = len(self._lengths), self.table
        if table.waiting is not None and table.waiting[self._rows].any():
            is_closed = ~table.waiting[table.starts] & np.isin(table.keys, self._units)
            closed = Estimator(self.split.scoring(is_closed), self.logger)
            return closed.finding(values) if closed.can_score else Finding(_WAITING)
        if not self.can_score:
            return Finding(Estimate.unknown(count, "the table has too few finished episodes"))
        if not table.rewards.any():
            return Finding(Estimate.unknown(count, "all the table's rewards are 0"))
        steps = self.steps(values)
        agreement = float(np.mean(steps.weights > 0))
        if agreement == 1 and (self._probabilities > 0.5).all():
            gain = Estimate(0, None, count, is_constant=True)
        elif doubt := self.logger.misfit or self._censoring():
            gain = Estimate.unknown(count, doubt)
        else:
            gain = self.doubly_robust(steps)
        return Finding(gain, agreement, float(self.returns.mean()))

    def doubly_robust(self, steps: Steps) -> Estimate:
        """The gain, with per-decision importance weights (Jiang and Li, arXiv 1511.03722).

        It assumes that the probabilities are right. Where they are estimated, it also assumes that
        whoever chose the actions saw nothing but the state. The weights must keep enough effective
        samples (Kish's), and what they never reach may have had any return (Manski's bounds).
        """
        count = len(self._lengths)
        weights = _running_products(steps.weights, self._lengths)
        before = np.roll(weights, 1)
        before[self._starts] = 1
        final = weights[self._starts + self._lengths - 1]
        by_unit = Sample.of(final, self._units).totals
        if by_unit.sum() ** 2 <= _FEWEST_EFFECTIVE * np.square(by_unit).sum():
            what = "decisions" if self.table.is_one_step else "whole episodes"
            return Estimate.unknown(count, f"too few of the table's {what} go as it would")

        surprises = self._onward - steps.guesses.clip(self._onward.min(), self._onward.max())
        gains = self._by_episode((weights - before) * surprises)
        # The heaviest weight and the largest surprise may yet meet in one episode.
        extremes = (weights.max() - 1) * np.array([surprises.min(), surprises.max()])
        gain = mean_of(gains, self._units, possible=Sample.of(extremes))
        assert gain.interval
        if not (unreached := _shortfall(mean_of(final, self._units))):
            return gain
        reach = unreached * float(np.ptp(self.returns))
        gain = replace(gain, interval=[gain.interval[0] - reach, gain.interval[1] + reach])
        return Estimate.unknown(count, _UNTRIED) if gain.verdict == Verdict.ALIKE else gain

    def first_order(self, steps: Steps) -> Array:
        """Each episode's gain, to first order (Kakade and Langford, ICML 2002).

        It is exact for one step, and otherwise assumes that the policy meets states like the log's.
        So it may choose a policy, and supports no claim.
        """
        return self._by_episode((steps.weights - 1) * (self._tame_onward - steps.guesses))

    def bootstrapped(self, values: Values) -> Array:
        """The same, with the policy's own values for all but the next reward.

        That has far less noise, and misses whatever those values miss, such as a late cost.
        """
        steps = self.steps(values, critic=values)
        later = np.roll(steps.guesses, -1)
        later[self._starts + self._lengths - 1] = 0
        return self._by_episode((steps.weights - 1) * (self._tame + later - steps.guesses))

    def is_supported(self, steps: Steps) -> bool:
        """Whether the table tried nearly all that the policy does, so the weights average 1."""
        weights = mean_of(steps.weights, self._units.repeat(self._lengths))
        return _shortfall(weights) <= _MOST_UNTRIED

    def mean_of(self, gains: Array, z: float = ONE_LOOK) -> Estimate:
        return mean_of(gains, self._units, z)

    @cached_property
    def _probabilities(self) -> Array:
        return self.logger.probabilities(self._rows)

    def _censoring(self) -> str | None:
        table = self.table
        unfinished = 1 - table.finished[had_time_to_end(table)].mean()
        if unfinished > _MOST_UNFINISHED and not table.has_one_length:
            return f"{unfinished:.0%} of the episodes are unfinished, and may be the long ones"
        return None

    def _by_episode(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts, dtype=float)


def _running_products(weights: Array, lengths: Array) -> Array:
    """From each episode's start to each of its rows."""
    with np.errstate(divide="ignore"):
        logarithms = sums_onward(np.log(weights)[::-1], lengths[::-1])[::-1]
    return np.asarray(np.exp(np.minimum(logarithms, 100)))


def _shortfall(weights: Estimate) -> float:
    """By how much the weights' mean is clearly below 1."""
    highest = weights.interval[1] if weights.interval else weights.mean or 0
    return max(0, 1 - highest)
