"""A mean with its 95% interval, the verdict that follows from it, and their wording.

The interval is Wilson's score interval (JASA 22, 1927), carried over from clicks to any values: it
judges each mean by the variance that the values would have if it were the true one. So it is wider
on the side of rare, large values. It assumes that the units are independent, and that those not yet
seen are like those that were. No method can allow for an outcome that has never been met.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from poise.policy.spaces import Array, Json

ONE_LOOK = 1.959964  # the normal quantile of a 95% interval

_FEW = {1: 12.706, 2: 4.303, 3: 3.183}  # Student's quantiles, where Wallace's bound is loose
_FEWEST_EQUAL = 3  # differences, to take an environment for one with no chance in it


class Verdict(StrEnum):
    BETTER = "clearly better"
    WORSE = "clearly worse"
    ALIKE = "not clearly different"
    UNDECIDED = "cannot tell"


@dataclass(frozen=True)
class Estimate:
    mean: float | None
    interval: list[float] | None
    count: int
    is_constant: bool = False  # all the values were the same, which gives no interval
    doubt: str = "there are too few episodes"  # why there is no verdict, if there is none

    @classmethod
    def unknown(cls, count: int, doubt: str) -> "Estimate":
        return cls(None, None, count, doubt=doubt)

    @property
    def verdict(self) -> Verdict:
        """On a difference: the policy's return, less its rival's."""
        if self.interval:
            low, high = self.interval
        elif self.is_constant and self.mean is not None and self.count >= _FEWEST_EQUAL:
            low = high = self.mean
        elif self.is_constant and self.mean == 0:
            return Verdict.ALIKE
        else:
            return Verdict.UNDECIDED
        if low > 0:
            return Verdict.BETTER
        return Verdict.WORSE if high < 0 else Verdict.ALIKE

    def __str__(self) -> str:
        if self.mean is None:
            return ""
        if self.interval:
            low, high = self.interval
            return f"{self.mean:.6g} (95% interval {low:.6g} to {high:.6g})"
        return f"{self.mean:.6g}" + (" (they were all the same)" if self.is_constant else "")

    def conclusion(self, subject: str) -> str:
        """A difference and its verdict, in words."""
        if self.verdict == Verdict.UNDECIDED:
            return f"Poise cannot tell whether the {subject} is better: {self.doubt}."
        return f"Difference: {self}. The {subject} is {self.verdict}."

    def figures(self) -> Json:
        """A difference and its verdict, as data."""
        is_known = self.verdict != Verdict.UNDECIDED
        return {
            "difference": self.mean if is_known else None,
            "difference_interval": (self.interval or [self.mean] * 2) if is_known else None,
            "verdict": self.verdict,
        }


class Sample(NamedTuple):
    """Independent units: episodes, or groups of them. The mean is that of an episode."""

    totals: Array
    sizes: Array

    @classmethod
    def of(cls, values: Array, groups: Array | None = None) -> "Sample":
        if groups is None:
            return cls(np.asarray(values, float), np.ones(len(values)))
        _, units = np.unique(groups, return_inverse=True)
        return cls(np.bincount(units, values), np.bincount(units))

    @property
    def mean(self) -> float:
        return float(self.totals.sum() / self.sizes.sum())

    def deviations(self, units: "Sample") -> Array:
        """How far each of the units would pull this mean, by the delta method for a ratio."""
        return np.asarray((units.totals - self.mean * units.sizes) / self.sizes.mean())

    def margins(self, z: float, possible: "Sample | None" = None) -> tuple[float, float]:
        """How far below and above the mean the truth may lie. `possible` units were not drawn."""
        own = self.deviations(self)
        met = own if possible is None else np.append(own, self.deviations(possible))
        shrink = _student(z, _freedom(own)) ** 2 / len(own)
        variance = float(own.var(ddof=1))
        return _wilson(variance, _reach(-met), shrink), _wilson(variance, _reach(met), shrink)


def mean_of(
    values: Array, groups: Array | None = None, z: float = ONE_LOOK, possible: Sample | None = None
) -> Estimate:
    """Values with the same entry in `groups` may depend on each other."""
    if not len(values):
        return Estimate(None, None, 0)
    sample = Sample.of(values, groups)
    if len(sample.totals) < 2:
        return Estimate(sample.mean, None, len(values))
    if np.ptp(values) == 0 and possible is None:
        return Estimate(float(values[0]), None, len(values), is_constant=True)
    below, above = sample.margins(z, possible)
    return Estimate(sample.mean, [sample.mean - below, sample.mean + above], len(values))


def margin(values: Array) -> float:
    """Half of Student's 95% interval. It steers training, and is never shown as a claim."""
    if len(values) < 2:
        return math.inf
    freedom = len(values) - 1
    return (
        _FEW.get(freedom, _student(ONE_LOOK, freedom))
        * float(values.std(ddof=1))
        / math.sqrt(len(values))
    )


def _student(z: float, freedom: float) -> float:
    """The t quantile with the tail of `z`, by Wallace's bound (Ann. Math. Statist. 30, 1959)."""
    return math.sqrt(freedom * math.expm1(z**2 / (freedom - 0.5)))


def _freedom(deviations: Array) -> float:
    """Satterthwaite's (Biometrics Bull. 2, 1946): low, if a few values make up the variance."""
    squares = np.square(deviations)
    most = len(squares) - 1
    unsteadiness = squares.var()
    if not unsteadiness:
        return most
    return min(most, float(2 * len(squares) * squares.mean() ** 2 / unsteadiness))


def _reach(deviations: Array) -> float:
    """The size of those above 0, each weighed by its part in the variance."""
    above = deviations.clip(min=0)
    return float((above**3).sum() / (above**2).sum()) if above.any() else 0


def _wilson(variance: float, reach: float, shrink: float) -> float:
    """The shift d at which d² = shrink × the variance, were it made by values `reach` away.

    That variance is (1 - d / reach) × (variance + d × reach). The answer is at least Student's.
    """
    student = math.sqrt(shrink * variance)
    if reach <= 0:
        return student
    slope = shrink * (reach - variance / reach)
    root = math.sqrt(slope**2 + 4 * (1 + shrink) * shrink * variance)
    return max(student, float(slope + root) / (2 * (1 + shrink)))
