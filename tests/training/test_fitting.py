"""What the defaults make of the budget, and of random play."""

from types import SimpleNamespace

import numpy as np
import pytest

from poise.environments.episodes import Played
from poise_training.agent.inputs import Pixels
from poise_training.settings import Settings
from poise_training.simulator.fitting import fit


def fitted(length=100, returns=(1, 2, 3, 4), categorical=(False,), retrains=False, **settings):
    random = Played(np.array(returns), length * len(returns), 0)
    states = SimpleNamespace(leaves=[SimpleNamespace(categorical=each) for each in categorical])
    simulator = SimpleNamespace(is_exclusive=False, problem=SimpleNamespace(states=states))
    return fit(Settings(**settings), simulator, random, retrains)


def test_the_scarcer_steps_are_the_more_each_is_learnt_from():
    paces = [fitted(steps=steps).update_every for steps in (100, 1000, 20_000, 150_000, 10**7)]
    assert paces == [1, 1, 8, 32, 32]
    assert [fitted(steps=steps, retrains=True).update_every for steps in (100, 10**7)] == [8, 32]


def test_exploring_lasts_longer_where_states_are_only_categories():
    kinds = ([True, True], [True, False])
    assert [fitted(categorical=each).epsilon_fraction for each in kinds] == [0.4, None]


def test_returns_are_longer_where_episodes_are():
    assert [fitted(length).n_step for length in (1, 30, 45, 1000)] == [2, 2, 5, 8]


@pytest.mark.parametrize(
    ("length", "returns", "gap"),
    [(100, [0, 0, 0, 1], 0.8), (5, [0, 0, 0, 1], 0), (100, [-1, 0, 1], 0)],
)
def test_q_values_stay_true_unless_rewards_are_rare_and_far(length, returns, gap):
    assert fitted(length, returns).action_gap == gap


def test_what_is_given_is_kept():
    given = {"update_every": 0.5, "n_step": 20, "action_gap": 0}
    assert fitted(returns=[0], **given).model_dump(include={*given}) == given


@pytest.mark.parametrize(("largest", "scale"), [(0, 1), (10, 1), (0.5, 2), (128, 1 / 128)])
def test_brightness_is_scaled_and_a_grids_codes_are_not(largest, scale):
    pixels = Pixels((1, 1, 2, 1))
    pixels.calibrate(np.array([[0, largest]]))
    assert pixels.scale == scale
