"""Simulated trials of equal policies, with an episode at each tick: how often is one promoted?"""

import numpy as np

from measure import row
from poise_training.outcomes import sequence


def _normal(rng, count, is_candidate):
    return rng.normal(size=count), np.zeros(count)


def _skewed(rng, count, is_candidate):
    return -rng.lognormal(sigma=1.5, size=count), np.zeros(count)


def _rare(rng, count, is_candidate):
    return -1.0 * (rng.random(count) < 0.02), np.zeros(count)


def _late(rng, count, is_candidate):
    """Bad news comes last."""
    returns = rng.normal(size=count)
    return returns, 100 * np.exp(-returns / 2)


def _sooner(rng, count, is_candidate):
    """The candidate's good episodes end soonest, and the other side's last."""
    returns = rng.normal(size=count)
    return returns, np.where((returns > 0) == is_candidate, 5, 100 if is_candidate else 400)


WORLDS = {each.__name__[1:]: each for each in (_normal, _skewed, _rare, _late, _sooner)}


def simulated_looks(world, seed, episodes=3000, every=20, share=0.1, by_end=False):
    """With `by_end`, the episodes under way are passed over, as a naive count would."""
    rng = np.random.default_rng(seed)
    are_candidates = rng.random(episodes) < share
    ours, theirs = (WORLDS[world](rng, episodes, side) for side in (True, False))
    returns, delays = np.where(are_candidates, ours, theirs)
    ends = np.arange(episodes) + delays
    for now in range(every, episodes + 1, every):
        known = np.where(ends[:now] < now, returns[:now], np.nan)
        are_used = ends[:now] < now if by_end else np.ones(now, bool)
        looks = sequence.of_difference(known[are_used], are_candidates[:now][are_used])
        if look := looks.narrowest():
            yield look


def equal_trials():
    for world in WORLDS:
        trials = (simulated_looks(world, seed) for seed in range(1000, 1400))
        promoted = sum(any(look.low > 0 for look in looks) for looks in trials)
        row(f"Equal policies promoted, of 400 trials: {world}", promoted, "", "", "")
