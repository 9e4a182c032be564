"""Environments that only the benchmarks use."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def blind_cartpole():
    """CartPole without its velocities."""
    positions = spaces.Box(-5, 5, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda s: s[::2], positions)


class Dials(gym.Env):
    """Set each of some dials to what the state shows."""

    observation_space = spaces.Box(0, 1, (4,))

    def __init__(self, branches):
        self.action_space = spaces.Box(0, 1, (branches,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.shown = 0, self.np_random.random(4)
        return self.shown, {}

    def step(self, action):
        reward = -np.abs(action - np.resize(self.shown, len(action))).mean()
        self.age, self.shown = self.age + 1, self.np_random.random(4)
        return self.shown, reward, False, self.age == 50, {}
