"""Whole runs, against Q-values that are known exactly."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import toys
from poise import Policy
from poise_training import train
from poise_training.run import checkpoint
from runs import QUICK

LENGTH, GAMMA = 5, 0.9
BACK, ON, CASH_IN = range(3)


def outcome(state, action):
    """The next state, or None at the end, and the reward."""
    if action == CASH_IN:
        return None, 6.0 * state
    if action == ON and state == LENGTH - 1:
        return None, 1.0
    return max(0, state + (1 if action == ON else -1)), -1.0


def allowed(state):
    """Cashing in pays most at the far end, where it is forbidden."""
    return [True, True, state in (1, 2)]


class Chain(gym.Env):
    observation_space = spaces.Discrete(LENGTH)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(LENGTH))
        return self.state, {"action_mask": allowed(self.state)}

    def step(self, action):
        assert allowed(self.state)[action]
        following, reward = outcome(self.state, action)
        self.state = following or 0
        return self.state, reward, following is None, False, {"action_mask": allowed(self.state)}


def optimal_q():
    q = np.zeros((LENGTH, 3))
    for _ in range(200):
        for state, action in np.ndindex(q.shape):
            following, reward = outcome(state, action)
            onward = 0 if following is None else q[following][allowed(following)].max()
            q[state, action] = reward + GAMMA * onward
    return q


MASKS = np.array([allowed(state) for state in range(LENGTH)])
LEARNING = QUICK | {"gamma": GAMMA, "steps": 3000, "update_every": 3, "target_every": 10}
LEARNING |= {"learning_rate": 0.01, "epsilon_end": 0.5, "episode_limit": 50}


def learnt_q(folder, **settings):
    train(Chain, folder, **LEARNING | settings)
    policy = Policy.load(folder)
    return policy.decide(policy.space.encode_batch(range(LENGTH)), MASKS).q_values


@pytest.mark.parametrize(
    "settings", [{}, {"n_step": 1, "double": False, "muon": False}, {"prioritized": True}], ids=str
)
def test_the_optimal_q_values_are_learnt(tmp_path, settings):
    assert learnt_q(tmp_path, **settings)[MASKS] == pytest.approx(optimal_q()[MASKS], abs=0.25)


def test_advantage_learning_widens_the_gaps_by_its_factor(tmp_path):
    q = optimal_q()
    best = np.where(MASKS, q, -np.inf).max(1, keepdims=True)
    widened = best - 2 * (best - q)
    assert learnt_q(tmp_path, action_gap=0.5)[MASKS] == pytest.approx(widened[MASKS], abs=0.5)


def replay_of(folder):
    return checkpoint.load(folder).run.trainer["replay"]


def test_priorities_follow_the_td_errors(tmp_path):
    train(Chain, tmp_path, **LEARNING | {"prioritized": True, "steps": 600})
    sampler = replay_of(tmp_path)["sampler"]
    priorities = sampler["tree"]["leaves"].numpy()
    assert np.median(priorities[priorities > 0]) < 0.5 < sampler["highest"]


@pytest.mark.parametrize(("hold", "fewest", "most"), [(1, 0.45, 0.55), (20, 0.7, 0.9)])
def test_a_random_action_is_held(tmp_path, hold, fewest, most):
    settings = {"explore_hold": hold, "envs": 2, "warmup": 1500, "episode_limit": 5}
    train(lambda: toys.Treadmill(length=10**6), tmp_path, **QUICK | settings)
    actions = replay_of(tmp_path)["actions"].numpy()
    assert fewest < (actions[1:] == actions[:-1]).mean() < most
