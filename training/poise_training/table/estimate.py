"""What held-out episodes say of a policy, against the decisions that they hold.

It is the doubly robust estimate (Dudík et al., arXiv 1103.4601), applied to each step:
a critic's value for the first state, plus its TD errors where the log did as the policy would,
weighted by how seldom that was. For one step, it needs only the probabilities to be right. For
episodes, it also takes the policy to visit states like the log's.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from poise.policy.spaces import Array, Json
from poise.review.comparison import Verdict
from poise.review.confidence import in_words, margin
from poise_training.problem import Values
from poise_training.replay import Replay
from poise_training.settings import Settings
from poise_training.table import models
from poise_training.table.split import Split

_FEWEST_EPISODES = 10
_MOST_UNTRIED = 0.15  # the share of a policy's decisions that the log may plainly lack
_LEAST_PRECEDENT = 0.6  # of its departures from the usual; with enough tries, it averages 1
_SHIFT_ALLOWANCE = 0.25  # of a gain over episodes, as the policy's states are not quite the log's
_MOST_CHANGE_OF_LENGTH = 0.25
_LEAST_ESTIMATED_PROBABILITY = 0.003


@dataclass(frozen=True)
class Estimate:
    episodes: int
    agreement: float | None = None  # the share of their decisions that the policy would also take
    logged_return: float | None = None
    gain: float = 0
    margin: float = math.inf  # half of the 95% interval
    doubt: str | None = None  # why there is no interval
    is_promising: bool = False  # the gain is over a standard error, and rests on what was tried

    @property
    def verdict(self) -> Verdict:
        if self.doubt:
            return Verdict.UNDECIDED
        if abs(self.gain) > self.margin:
            return Verdict.BETTER if self.gain > 0 else Verdict.WORSE
        return Verdict.ALIKE

    def figures(self) -> Json:
        bounds = [self.gain - self.margin, self.gain + self.margin]
        return {
            "episodes": self.episodes,
            "agreement": self.agreement,
            "logged_return": self.logged_return,
            "difference": None if self.doubt else self.gain,
            "difference_interval": None if self.doubt else bounds,
            "verdict": self.verdict,
        }

    def summary(self) -> str:
        lines = []
        if self.agreement is not None:
            lines.append(
                f"In {self.episodes:,} episodes that it never learnt from, the policy agrees with "
                f"{self.agreement:.1%} of the decisions. "
                f"Their mean return is {self.logged_return:.6g}."
            )
        if self.doubt:
            lines.append(f"The table cannot tell what it would gain: {self.doubt}. A trial can.")
        else:
            gain = in_words(self.gain, self.figures()["difference_interval"])
            lines.append(f"Its gain over them: {gain}. The policy is {self.verdict}.")
        return "\n".join(lines)


class Steps(NamedTuple):
    """A row for each held-out decision."""

    agrees: Array
    is_usual: Array  # whether the logged action was likelier than all the others together
    weights: Array  # 1 / probability where it agrees, else 0
    values: Array  # the critic's, of the policy's action
    td_errors: Array  # of the logged action

    def untried(self) -> float:
        """The share of the policy's decisions that the log plainly lacks."""
        return max(0.0, 1 - float(self.weights.mean()) - margin(self.weights))

    def is_supported(self) -> bool:
        """Above all where the policy departs from what was usual, the log must have done so too."""
        departures = np.mean(self.is_usual & ~self.agrees)
        precedents = self.weights * ~self.is_usual
        has_precedents = precedents.mean() - margin(precedents) / 2 >= _LEAST_PRECEDENT * departures
        is_covered = self.agrees.any() and self.untried() <= _MOST_UNTRIED
        return bool(is_covered and (has_precedents or not departures))


class Estimator:
    def __init__(self, split: Split, settings: Settings) -> None:
        self.table = table = split.table
        self.settings = settings.but(gamma=1, clip_rewards=False)  # a return is a plain sum
        self.split = split
        self._replay = split.replay(self.settings)
        self._rows = split.held_out_rows()
        self._lengths = table.lengths[split.held_out]
        self._starts = self._lengths.cumsum() - self._lengths
        self.can_score = len(self._lengths) >= (2 if self._must_answer else _FEWEST_EPISODES)
        self.probabilities: Array = np.zeros(0)  # of the held-out decisions
        if table.probabilities is not None or self.can_score:
            self.probabilities = self.probabilities_of(self._rows)

    def probabilities_of(self, rows: Array) -> Array:
        """As logged, or else by a model of whoever wrote the table."""
        if self.table.probabilities is not None:
            return np.asarray(self.table.probabilities[rows])
        estimated = models.behaviour(self.table.problem, self._replay, self.settings, rows)
        return np.maximum(estimated, _LEAST_ESTIMATED_PROBABILITY)

    def returns(self, values: Values) -> Array:
        """For each episode, with the policy as its own critic. Enough to compare its versions."""
        steps = self._steps(self.rule_of(values), values, self._replay)
        if steps.untried() > _MOST_UNTRIED:  # its values are then only its own hopes
            return np.full(
                len(self._lengths), self._by_episode(self.table.rewards[self._rows]).min()
            )
        return self._returns(steps)

    def estimate(self, rule: models.Rule) -> Estimate:
        if not self.can_score:
            return Estimate(len(self._lengths), doubt="it has too few finished episodes")
        if not self.table.rewards.any():
            return Estimate(len(self._lengths), doubt="all its rewards are 0")
        steps, gains = self._gains(rule, self._replay)
        returns = self._by_episode(self.table.rewards[self._rows])
        logged = float(returns.mean())
        found = Estimate(len(gains), float(steps.agrees.mean()), logged, float(gains.mean()))
        untried = steps.untried()
        half = math.hypot(margin(gains), self._one_more_error(steps))

        is_supported = steps.is_supported()
        found = replace(found, is_promising=is_supported and found.gain > half / 2)

        if not (is_supported or self._must_answer):
            return replace(found, doubt="the policy takes actions that it seldom or never shows")
        half += untried * float(np.ptp(returns))
        if self.table.is_one_step:
            return replace(found, margin=half)
        found = replace(found, margin=half + _SHIFT_ALLOWANCE * abs(found.gain))
        if self._changes_length(rule):
            return replace(found, doubt="the policy's episodes would be of another length")
        return found

    def rule_of(self, values: Values) -> models.Rule:
        return lambda inputs, masks: self.table.problem.actions.best(values(inputs), masks)

    @property
    def _must_answer(self) -> bool:
        return self.table.is_one_step and self.table.probabilities is not None

    def _gains(self, rule: models.Rule, replay: Replay) -> tuple[Steps, Array]:
        critic = models.critic(self.table.problem, replay, self.settings, rule)
        steps = self._steps(rule, critic, replay)
        return steps, self._returns(steps) - self._by_episode(replay.returns[self._rows, 0])

    def _steps(self, rule: models.Rule, critic: Values, replay: Replay) -> Steps:
        offsets = self.table.problem.actions.offsets
        parts = []
        for rows in models.in_parts(self._rows):
            batch = replay.batch(rows)
            q, choices = critic(batch.states), rule(batch.states, batch.masks)
            own = np.take_along_axis(q, choices + offsets, 1).mean(1, float)
            logged = np.take_along_axis(q, batch.actions + offsets, 1).mean(1, float)
            parts.append(((choices == batch.actions).all(1), own, logged))
        agrees, own, logged = map(np.concatenate, zip(*parts, strict=True))
        onward = np.roll(own, -1) * (replay.discounts[self._rows, 0] > 0)
        td_errors = replay.returns[self._rows, 0] + onward - logged
        return Steps(agrees, self.probabilities > 0.5, agrees / self.probabilities, own, td_errors)

    def _returns(self, steps: Steps) -> Array:
        """The weights are made to average 1, so that a constant error of the critic cancels."""
        returns: Array = steps.values[self._starts]
        if not steps.agrees.any():
            return returns
        usual = np.average(steps.td_errors, weights=steps.weights)
        corrections = usual + (steps.td_errors - usual) * steps.weights / steps.weights.mean()
        return np.add(returns, self._by_episode(corrections))

    def _one_more_error(self, steps: Steps) -> float:
        """A few heavy rows may all have missed a rare reward, so allow for two that had not."""
        heavy = np.average(steps.weights, weights=steps.weights) if steps.agrees.any() else math.inf
        weight = min(float(heavy), len(steps.weights)) - 1
        largest = max(np.abs(steps.td_errors).max(), np.ptp(self.table.rewards) * self._must_answer)
        return float(2 * weight * largest / len(self._lengths))

    def _changes_length(self, rule: models.Rule) -> bool:
        """The same estimate, with a reward of 1 for each step."""
        if np.ptp(self._lengths) == 0:
            return False
        counting = self.split.replay(self.settings)
        counting.returns = np.ones_like(counting.returns)
        change = self._gains(rule, counting)[1].mean()
        return bool(abs(change) > _MOST_CHANGE_OF_LENGTH * self._lengths.mean())

    def _by_episode(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts, dtype=float)
