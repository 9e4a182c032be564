"""95% intervals that hold however often one looks: confidence sequences.

They put the normal mixture boundary of Howard et al. (arXiv 1810.08240) in the place of 1.96. With
an estimated variance, that holds for the running mean of independent units, even as it drifts
(Waudby-Smith et al., arXiv 2103.06476). Which episodes count must not depend on their returns.
"""

import math

import numpy as np

from poise import stats
from poise.policy.spaces import Array
from poise.stats import Estimate, Sample

_ALPHA = 0.05
_PRIOR_EPISODES = 20  # the boundary is closest at about eight times this


def boundary(size: float) -> float:
    """In standard errors, for a mean of so many units."""
    ratio = size / _PRIOR_EPISODES
    return math.sqrt((1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(_ALPHA)))


def mean_of(returns: Array, units: Array) -> Estimate:
    return stats.mean_of(returns, units, boundary(max(1, len(returns))))


class Sides:
    """The two sides of a trial. It assumes that each unit's side was drawn at random."""

    def __init__(self, returns: Array, units: Array, are_candidates: Array) -> None:
        self._returns = returns
        self.ours = Sample.of(returns[are_candidates], units[are_candidates])
        self.theirs = Sample.of(returns[~are_candidates], units[~are_candidates])
        self._counts = len(self.ours.totals), len(self.theirs.totals)

    def difference(self) -> Estimate:
        """Newcombe's hybrid of the sides' score intervals (Statist. Med. 17, 1998).

        Either side might yet meet a return as extreme as any that the other has.
        """
        count = len(self._returns)
        if min(self._counts) < 2:
            return Estimate.unknown(count, "a side has too few episodes, or too few groups")
        if np.ptp(self._returns) == 0:
            return Estimate.unknown(count, "every episode has had the same return")
        z = boundary(self._size)
        our_below, our_above = self.ours.margins(z, possible=self.theirs)
        their_below, their_above = self.theirs.margins(z, possible=self.ours)
        gain = self.ours.mean - self.theirs.mean
        low = gain - math.hypot(our_below, their_above)
        high = gain + math.hypot(our_above, their_below)
        return Estimate(gain, [low, high], count)

    def episodes_needed(self, difference: Estimate) -> int | None:
        """How many more would leave 0 outside, if the mean stayed. None, if no number would."""
        if difference.mean is None or difference.interval is None:
            return None
        low, high = difference.interval
        margin = difference.mean - low if difference.mean > 0 else high - difference.mean
        error = margin / boundary(self._size)
        for growth in np.geomspace(1, 1000, 200):
            if boundary(self._size * growth) * error / math.sqrt(growth) < abs(difference.mean):
                return int(float(f"{difference.count * (growth - 1):.2g}"))
        return None

    def is_plainly_worse(self) -> bool:
        """By more than a return's deviation, and beyond what drawing the sides could do by chance.

        That is Pitman's randomisation test (J. R. Statist. Soc. Suppl. 4, 1937). It needs few
        units, but it only shows that the sides differ: enough to stop a trial, and no claim.
        """
        if not min(self._counts):
            return False
        both = Sample(*map(np.concatenate, zip(self.ours, self.theirs, strict=True)))
        loss = both.deviations(self.theirs).mean() - both.deviations(self.ours).mean()
        error = both.deviations(both).std(ddof=1) / math.sqrt(self._size)
        is_large = self.theirs.mean - self.ours.mean > self._returns.std()
        return bool(is_large and loss > boundary(sum(self._counts)) * error)

    @property
    def _size(self) -> float:
        """Of one sample that would have the difference's standard error."""
        return math.prod(self._counts) / sum(self._counts)
