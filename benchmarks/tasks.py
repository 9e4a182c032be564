"""Environments that only the benchmarks use, and the suite of other people's."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

FIRST_EPISODE = 10**6  # the seed of a score's first episode
MOMENTS = (0.025, 0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 0.7, 1)  # of scores, as shares of the time


class Task(NamedTuple):
    env: str
    steps: int  # Poise's budget, which takes it about the seconds
    args: dict | None = None
    seconds: int = 20
    episodes: int = 30
    moments: tuple = MOMENTS
    rivals: tuple = ("PPO", "DQN")


TUNED_ON = {
    "LunarLander": Task("LunarLander-v3", 75_000),
    "MountainCar": Task("MountainCar-v0", 150_000),
    "Pendulum": Task("Pendulum-v1", 60_000, rivals=("PPO", "SAC")),
    "Flappy Bird": Task(
        "flappy_bird_gymnasium:FlappyBird-v0",
        150_000,
        {"use_lidar": False, "max_episode_steps": 1000},
    ),
    "DoorKey-5x5": Task("minigrid:MiniGrid-DoorKey-5x5-v0", 28_000, episodes=20),
    "highway-fast": Task(
        "highway_env:highway-fast-v0", 1300, seconds=60, episodes=15, moments=(0.3, 1)
    ),
}
HELD_OUT = {
    "Acrobot": Task("Acrobot-v1", 70_000, episodes=20),
    "LunarLanderContinuous": Task(
        "LunarLanderContinuous-v3", 60_000, episodes=20, rivals=("PPO", "SAC")
    ),
    "Taxi": Task("Taxi-v4", 100_000),
    "KeyCorridorS3R1": Task("minigrid:MiniGrid-KeyCorridorS3R1-v0", 28_000, episodes=20),
    "LavaGapS7": Task("minigrid:MiniGrid-LavaGapS7-v0", 28_000, episodes=20),
    "mobile-small": Task("mobile_env:mobile-small-central-v0", 4500, episodes=6, rivals=("PPO",)),
}
SUITE = TUNED_ON | HELD_OUT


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
