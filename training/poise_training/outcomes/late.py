"""What rewards that come after the window may yet do to a trial.

As an insurer reserves for claims that are incurred but not reported (the additive method; Schmidt
and Zocher, Variance 2, 2008), each late reward predicts its like for episodes too young to have it.
"""

import numpy as np

from poise.policy.spaces import Array
from poise_training.outcomes.log import Episodes, LateRewards


def reach(late: LateRewards, counted: Episodes, logged: int) -> float:
    """How far they may move the difference. `logged` is the number of episodes in the log."""
    ours = _reserve(late, counted.only(counted.are_candidates))
    theirs = _reserve(late, counted.only(~counted.are_candidates))
    # Those of other episodes say nothing of the sides, so they may all fall on one.
    are_others = ~np.isin(late.starts, counted.starts)
    too_young = _younger(counted, late.delays[are_others]) / len(counted.ages)
    others = np.abs(late.amounts[are_others]) @ too_young / max(1, logged - len(counted.ages))
    return float(abs(ours - theirs) + others)


def _reserve(late: LateRewards, side: Episodes) -> float:
    """What is still to come, for its mean episode."""
    are_own = np.isin(late.starts, side.starts)
    count = len(side.ages)
    too_young = _younger(side, late.delays[are_own])
    return float(late.amounts[are_own] @ (too_young / (count - too_young)) / count)


def _younger(episodes: Episodes, delays: Array) -> Array:
    return np.sort(episodes.ages).searchsorted(delays)
