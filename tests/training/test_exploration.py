"""How often an action is random, and for how long."""

import numpy as np
import pytest

from poise.policy.actions import Actions
from poise_training.settings import Settings
from poise_training.simulator.exploration import Explorer, Schedule, Seen

COPIES = 4096
GREEDY = np.zeros((COPIES, 1), int)
ALWAYS, NEVER = np.ones(COPIES), np.zeros(COPIES)
NEAR = 0.04  # five standard errors of a share of the copies, or more


def fitted(**settings):
    return Settings(**settings).fitted(envs=COPIES, warmup=0, checkpoint_every=1)


def explorer_with(**settings):
    return Explorer(Actions({"n": 4, "start": 0}), fitted(**settings))


def only(*allowed):
    return np.tile(np.isin(range(4), allowed), (COPIES, 1))


def shares(choices):
    return np.bincount(choices.ravel(), minlength=4) / COPIES


@pytest.mark.parametrize(
    ("settings", "progress", "episodes", "expected"),
    [
        ({}, 0, 9, 0.8),
        ({}, 0.25, 9, 0.5),
        ({}, 0.75, 9, 0.2),
        ({"epsilon_fraction": 0}, 0, 0, 0.2),
        ({"epsilon_start": 0.1}, 1, 9, 0.1),
        ({"epsilon_decay": 0.75}, 1, 2, 0.45),
        ({"epsilon_decay": 0.75}, 0, 9, 0.2),
    ],
)
def test_epsilon(settings, progress, episodes, expected):
    usual = {"epsilon_start": 0.8, "epsilon_end": 0.2, "epsilon_fraction": 0.5}
    epsilons = Schedule(fitted(**usual | settings)).epsilons(progress, Seen(episodes=episodes))
    assert epsilons == pytest.approx(expected)


@pytest.mark.parametrize(("longest", "wariest"), [(40, 0.02), (41, 0.0005)])
def test_copies_range_from_bold_to_wary_and_never_pass_the_start(longest, wariest):
    seen = Seen(rewards=50, longest_episode=longest)
    floors = Schedule(fitted()).epsilons(1, seen)
    assert (floors[0], floors[-1]) == pytest.approx((0.4, wariest), rel=0.01)
    assert np.median(floors) == pytest.approx((0.4 * wariest) ** 0.5, rel=0.01)
    assert Schedule(fitted(epsilon_start=0.2)).epsilons(1, seen).max() == 0.2


@pytest.mark.parametrize(
    ("progress", "steps", "rewards", "expected"),
    [(0.01, 1000, 999, 0.75), (0.15, 100, 99, 0.5), (0.9, 10**5, 10, 0.8), (0.01, 4000, 50, 0)],
)
def test_by_default_epsilon_falls_quickly_but_waits_for_rewards(progress, steps, rewards, expected):
    epsilons = Schedule(fitted(epsilon_end=0)).epsilons(progress, Seen(steps, 0, rewards))
    assert epsilons == pytest.approx(expected)


def test_each_copy_explores_at_its_own_rate():
    is_bold = np.arange(COPIES) % 2 == 1
    chosen = explorer_with().choose(GREEDY, only(3), is_bold * 1.0)
    assert np.array_equal(chosen[:, 0] == 3, is_bold)


def test_by_default_a_third_of_the_copies_hold():
    explorer = explorer_with()
    explorer.choose(GREEDY, only(3), ALWAYS)
    still_held = shares(explorer.choose(GREEDY, None, NEVER))[3]
    assert still_held == pytest.approx((1 - 6 / np.pi**2) / 3, abs=NEAR)


@pytest.mark.parametrize("hold", [1, 5])
@pytest.mark.parametrize(
    ("greedy", "masks", "expected"),
    [
        (GREEDY, None, [0.7, 0.1, 0.1, 0.1]),
        (GREEDY, only(0, 2), [0.8, 0, 0.2, 0]),
        (None, only(1, 3), [0, 0.5, 0, 0.5]),
    ],
)
def test_epsilon_is_spread_evenly_over_the_allowed_actions(hold, greedy, masks, expected):
    chosen = explorer_with(explore_hold=hold).choose(greedy, masks, ALWAYS * 0.4)
    assert shares(chosen) == pytest.approx(expected, abs=NEAR)


@pytest.mark.parametrize("longest", [1, 2, 3])
def test_holds_last_as_zipfs_law_says_up_to_the_longest(longest):
    explorer = explorer_with(explore_hold=longest)
    explorer.choose(GREEDY, only(3), ALWAYS)
    still_held = [shares(explorer.choose(GREEDY, None, NEVER))[3] for _ in range(3)]
    once = 6 / np.pi**2
    expected = [1 - once, 1 - once - once / 4][: longest - 1]
    assert still_held[: longest - 1] == pytest.approx(expected, abs=NEAR)
    assert not any(still_held[longest - 1 :])


def test_a_hold_ends_with_its_episode_or_when_it_is_forbidden():
    explorer, odd = explorer_with(explore_hold=9), np.arange(COPIES) % 2 == 1
    explorer.choose(GREEDY, only(3), ALWAYS)
    explorer.let_go(odd)
    chosen = explorer.choose(GREEDY, only(0, 3), NEVER)
    assert chosen[~odd].any() and not chosen[odd].any()
    assert not explorer.choose(GREEDY, only(0, 1), NEVER).any()


def test_the_seed_decides_the_choices():
    first, again, other = (
        explorer_with(seed=s).choose(None, None, ALWAYS).tolist() for s in (1, 1, 2)
    )
    assert first == again != other
