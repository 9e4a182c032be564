"""Has the world changed? It has if one version's returns have jumped, far beyond their noise."""

import numpy as np

from poise.policy.spaces import Array
from poise_training.outcomes import sequence
from poise_training.outcomes.log import Log

_FEWEST = 20  # episodes before a change, and after it
_LEAST_ERRORS = 6.0
_LEAST_DEVIATIONS = 1.0  # of one episode's return; a milder drift leaves old episodes of use


def latest_change(log: Log) -> int:
    """The place in the log from which episodes are of today's world; 0, if all are."""
    places = [0]
    for version in log.versions():
        starts, totals, _ = log.returns_of_version(version)
        look = sequence.of_mean(totals).narrowest()  # or the short ones would seem a change
        are_used = ~np.isnan(totals) & (np.arange(len(totals)) < (look.episodes if look else 0))
        if first := last_jump(totals[are_used]):
            places.append(int(starts[are_used][first]))
    return max(places)


def last_jump(returns: Array) -> int:
    """By binary segmentation: where the last level begins."""
    start = 0
    while jump := _largest_jump(returns[start:]):
        start += jump
    return start


def _largest_jump(returns: Array) -> int:
    count = len(returns)
    if count < 2 * _FEWEST:
        return 0
    centred = returns - returns.mean()
    before = np.arange(_FEWEST, count - _FEWEST + 1)
    weights = before * (count - before) / count
    jumps = centred.cumsum()[before - 1] / weights
    explained = jumps**2 * weights
    best = explained.argmax()
    variance = max(np.square(centred).sum() - explained[best], 0) / (count - 2)
    is_sure = explained[best] > _LEAST_ERRORS**2 * variance
    is_large = jumps[best] ** 2 > _LEAST_DEVIATIONS**2 * variance
    return int(before[best]) if is_sure and is_large and np.ptp(returns) else 0
