"""The interval holds however often one looks, and whenever the episodes end."""

import numpy as np
import pytest

from poise_training.improving.change import last_jump
from poise_training.outcomes import sequence
from trials import WORLDS, simulated_looks


@pytest.mark.parametrize("world", WORLDS)
def test_equal_policies_are_seldom_told_apart(world):
    trials = [list(simulated_looks(world, seed, episodes=1500, every=100)) for seed in range(40)]
    assert sum(any(look.low > 0 for look in looks) for looks in trials) <= 2
    assert all(trials)


def test_a_look_at_what_has_reported_so_far_would_be_fooled():
    """So the worlds above are a test."""
    looks = [simulated_looks("sooner", seed, 1500, 100, by_end=True) for seed in range(10)]
    assert sum(any(look.low > 0 for look in each) for each in looks) > 5


def test_the_interval_holds_the_truth_and_the_estimate_of_episodes_needed_is_about_right():
    rng = np.random.default_rng(1)
    are_candidates = rng.random(40_000) < 0.1
    returns = 1e9 + rng.normal(size=40_000) + 0.1 * are_candidates
    looks = sequence.of_difference(returns, are_candidates)
    assert (looks.low < 0.1).all() and (looks.high > 0.1).all()
    early = sequence.of_difference(returns[:1000], are_candidates[:1000]).narrowest()
    margin = early.high - early.mean
    needed = early._replace(mean=0.1, low=0.1 - margin).episodes_needed()
    assert 1000 + needed == pytest.approx(
        looks.episodes[(looks.high - looks.mean < 0.1).argmax()], rel=0.2
    )


def test_episodes_that_never_end_widen_it_or_leave_no_interval():
    returns = np.random.default_rng(2).normal(size=4000)
    whole = sequence.of_mean(returns).narrowest()
    returns[::20] = np.nan
    some = sequence.of_mean(returns).narrowest()
    assert some.low < whole.low - 0.05 and some.high > whole.high + 0.05
    returns[::5] = np.nan
    assert sequence.of_mean(returns).narrowest() is None


def test_a_jump_is_found_and_noise_or_a_mild_drift_is_none():
    rng = np.random.default_rng(3)
    noise = rng.normal(size=3000)
    places = np.arange(3000)
    assert last_jump(noise - 5 * (places >= 700) + 3 * (places >= 2900)) == pytest.approx(
        2900, abs=3
    )
    assert last_jump(noise + 0.5 * (places >= 700)) == last_jump(np.full(99, 0.1)) == 0
    assert not any(last_jump(rng.lognormal(size=2000)) for _ in range(50))
    assert not any(last_jump(1.0 * (rng.random(2000) < 0.01)) for _ in range(50))
