"""The quick part of the calibration suite. `make bench` has the whole, on other seeds."""

import numpy as np
import pytest

import calibration
from poise_training.outcomes import sequence
from worlds import FACTORS, World


@pytest.mark.parametrize("units", FACTORS["units"])
@pytest.mark.parametrize("rewards", FACTORS["rewards"])
def test_a_trials_statistics_hold_however_often_one_looks(rewards, units):
    worlds = [
        World.drawn(seed)._replace(length=1, rewards=rewards, units=units) for seed in range(80)
    ]
    equal = [
        calibration.on_returns(world, seed, False, looks=12) for seed, world in enumerate(worlds)
    ]
    assert sum(each.claims for each in equal) <= 0.05 * len(equal)
    assert sum(each.holds is False for each in equal) <= 0.1 * len(equal)
    assert sum(each.is_kept for each in equal) >= 0.9 * len(equal)
    better = [calibration.on_returns(worlds[seed], seed, True, 200_000, 1) for seed in range(3)]
    assert all(each.claims and each.holds for each in better)


@pytest.mark.parametrize("rate", [0.1, 0.03])
def test_a_versions_interval_holds_at_every_look(rate):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(60):
        sizes = rng.lognormal(-0.5, size=3000) if rate < 0.1 else 1
        returns = (rng.random(3000) < rate) * sizes
        counts = np.geomspace(10, 3000, 25).astype(int)
        looks = [sequence.mean_of(returns[:count], np.arange(count)).interval for count in counts]
        misses += any(not low <= rate <= high for low, high in filter(None, looks))
    assert misses <= 6


def test_the_estimate_of_episodes_needed_is_about_right():
    rng = np.random.default_rng(1)
    are_candidates = np.arange(100_000) % 2 == 0
    returns = 1e9 + rng.normal(size=50_000).repeat(2) + 0.05 * are_candidates

    def sides(count):
        return sequence.Sides(returns[:count], np.arange(count), are_candidates[:count])

    needed = 4000 + sides(4000).episodes_needed(sides(4000).difference())
    verdicts = [sides(round(needed * share)).difference().verdict for share in (0.5, 1.1)]
    assert verdicts == ["not clearly different", "clearly better"]


@pytest.mark.parametrize("arrival", FACTORS["arrival"])
def test_through_a_log(arrival):
    world = World(1, "late", "0 or 1", "groups", "seasonal", arrival, "given")
    equal, better = (
        calibration.on_trial(calibration.worlds.trial(world, 0, is_better), looks=3)
        for is_better in (False, True)
    )
    assert equal.holds and better.holds and better.claims and not equal.claims


@pytest.mark.parametrize("better", [False, True])
def test_on_a_table(better, monkeypatch):
    monkeypatch.setattr("poise_training.table.models._UPDATES", (150, 150))
    world = World(1, "at once", "0 or 1", "independent", "drifting", "on time", "changing")
    outcome = calibration.on_table(calibration.worlds.table(world, 0, better), better, steps=150)
    assert outcome.holds and outcome.claims == better
