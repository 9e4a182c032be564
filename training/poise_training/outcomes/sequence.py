"""95% intervals that hold however often one looks: confidence sequences.

The boundary is the normal mixture of Howard et al. (arXiv 1810.08240), with an estimated variance.
Episodes count in the order in which they began, since those that end early report first. A look
is at the first so many. Those among them with no return yet might be like the best or the worst.
"""

import math
from typing import NamedTuple

import numpy as np

from poise.policy.spaces import Array

FEWEST = 20  # returns on each side, for a variance to go by
MOST_UNKNOWN = 0.1  # of each side's episodes

_ALPHA = 0.05
_PRIOR_EPISODES = 20  # the boundary is closest at about eight times this
_MOST_LOOKS = 2000


class Sequence(NamedTuple):
    """A row for each look at which there is an interval."""

    episodes: Array  # that had begun
    mean: Array
    low: Array
    high: Array
    error: Array  # the standard error
    size: Array  # of one sample with that error

    def narrowest(self) -> "Look | None":
        """All hold at once, so any may be chosen. It is the last, but for episodes under way."""
        if not len(self.mean):
            return None
        doubt = self.high - self.low - 2 * boundary(self.size) * self.error
        usual_error = self.error[-1] * np.sqrt(self.size[-1] / self.size)
        widths = doubt + 2 * boundary(self.size) * usual_error  # a calm stretch is no better look
        place = len(widths) - 1 - int(widths[::-1].argmin())
        return Look(*(column[place].item() for column in self))


class Look(NamedTuple):
    episodes: int
    mean: float
    low: float
    high: float
    error: float
    size: float

    def episodes_needed(self) -> int | None:
        """How many more would leave 0 outside, if the mean stayed. None, if no number would."""
        growth = np.geomspace(1, 1000, 200)
        margin = boundary(self.size) * self.error
        nearest = self.low + margin if self.mean > 0 else margin - self.high
        is_enough = boundary(self.size * growth) * self.error / np.sqrt(growth) < nearest
        if not is_enough.any():
            return None
        return int(float(f"{self.episodes * (growth[is_enough.argmax()] - 1):.2g}"))


def boundary(size: Array | float) -> Array:
    """In standard errors, where a single look would have 1.96."""
    ratio = np.asarray(size) / _PRIOR_EPISODES
    return np.asarray(np.sqrt((1 + 1 / ratio) * (np.log1p(ratio) - 2 * math.log(_ALPHA))))


def of_mean(returns: Array) -> Sequence:
    """An unknown return is NaN."""
    looks = _looks(returns)
    own = _running(returns, np.ones(len(returns), bool), looks)
    error = np.sqrt(own.variance / own.size)
    margin = boundary(own.size) * error
    columns = looks, own.mean, own.least - margin, own.most + margin, error, own.size
    return Sequence(*(column[own.is_enough] for column in columns))


def of_difference(returns: Array, are_candidates: Array) -> Sequence:
    """The candidate's mean, less the other side's."""
    looks = _looks(returns)
    ours = _running(returns, are_candidates, looks)
    theirs = _running(returns, ~are_candidates, looks)
    # A small side may not have met a rare reward yet, which the large one shows.
    pooled = (ours.size * ours.variance + theirs.size * theirs.variance) / (ours.size + theirs.size)
    error = np.sqrt(sum(np.maximum(side.variance, pooled) / side.size for side in (ours, theirs)))
    size = 1 / (1 / ours.size + 1 / theirs.size)
    margin = boundary(size) * error
    low = ours.least - theirs.most - margin
    high = ours.most - theirs.least + margin
    columns = looks, ours.mean - theirs.mean, low, high, error, size
    return Sequence(*(column[ours.is_enough & theirs.is_enough] for column in columns))


class _Running(NamedTuple):
    size: Array  # how many returns are known, but at least 2
    mean: Array
    variance: Array
    least: Array  # that the mean could be, with the unknown ones
    most: Array
    is_enough: Array


def _looks(returns: Array) -> Array:
    return np.unique(np.linspace(0, len(returns), _MOST_LOOKS + 1).astype(int))[1:]


def _running(returns: Array, are_own: Array, looks: Array) -> _Running:
    def so_far(values: Array) -> Array:
        return np.asarray(values.cumsum()[looks - 1])

    is_known = are_own & ~np.isnan(returns)
    known = so_far(is_known)
    unknown_share = 1 - known / np.maximum(so_far(are_own), 1)
    count = np.maximum(known, 2)
    origin = returns[is_known.argmax()] if is_known.any() else 0  # keeps the squares small
    values = np.where(is_known, returns - origin, 0)
    mean = so_far(values) / count
    variance = np.maximum(so_far(values**2) - count * mean**2, 0) / (count - 1)
    mean += origin
    worst, best = _extremes(returns)
    least = mean + unknown_share * np.minimum(worst - mean, 0)
    most = mean + unknown_share * np.maximum(best - mean, 0)
    is_enough = (known >= FEWEST) & (unknown_share <= MOST_UNKNOWN)
    return _Running(count, mean, variance, least, most, is_enough)


def _extremes(returns: Array) -> tuple[float, float]:
    """The means of as many of the worst returns, and of the best, as may be unknown."""
    ranked = np.sort(returns[~np.isnan(returns)])
    count = math.ceil(MOST_UNKNOWN * len(ranked))
    return (ranked[:count].mean(), ranked[-count:].mean()) if count else (0, 0)
