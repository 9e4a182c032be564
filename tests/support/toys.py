"""Environments so small that the right answer is known."""

import multiprocessing
import os
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Treadmill(gym.Env):
    """One state and a reward of 1, for five steps."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, terminates=False, fault=None, after=300, pause=0, length=5):
        self.length = length
        self.terminates, self.fault, self.left, self.pause = terminates, fault, after, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age, self.left = self.age + 1, self.left - 1
        fault, over = self.fault if self.left < 0 else None, self.age == self.length
        if self.pause:
            time.sleep(self.pause)
        if fault == "exception":
            raise ZeroDivisionError("the model broke")
        state = np.float32([np.nan if fault == "state" else 0])
        reward = np.nan if fault == "reward" else 1.0
        return state, reward, over and self.terminates, over and not self.terminates, {}


class Counter(gym.Env):
    """The state is the age and the length of the episode, in one array that is reused."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.float32([0, self.np_random.integers(2, 4)])
        return self.state, {}

    def step(self, action):
        self.state[0] += 1
        return self.state, float(self.state[0]), False, self.state[0] == self.state[1], {}


def _picture(cue, shape, dtype, bright):
    picture = np.zeros(shape, dtype)
    picture[cue * 4 : cue * 4 + 3, 2:5] = bright
    return picture


CUES = {
    "float64": (spaces.Box(-np.inf, np.inf, (2,), np.float64), lambda c: np.array([c, 7.0])),
    "scalar": (spaces.Box(0, 1, ()), lambda c: np.array(c, np.float32)),
    "matrix": (spaces.Box(0, 1, (3, 5)), lambda c: np.full((3, 5), c, np.float32)),
    "thousand": (spaces.Box(0, 2000, (1,)), lambda c: np.float32([1000 + c / 2])),
    "tiny": (spaces.Box(-1, 1, (1,)), lambda c: np.float32([c * 1e-6])),
    "discrete": (spaces.Discrete(19, start=2), lambda c: [2, 20][c]),
    "multi": (spaces.MultiDiscrete([3, 4], start=[1, -2]), lambda c: np.array([2, c - 2])),
    "binary": (spaces.MultiBinary(3), lambda c: np.int8([1, c, 0])),
    "tuple": (
        spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))]),
        lambda c: (c, np.ones(2, "f")),
    ),
    "dict": (
        spaces.Dict(z=spaces.Discrete(2), a=spaces.Dict(b=spaces.Box(0, 9, ()))),
        lambda c: {"a": {"b": np.array(3 * c, "f")}, "z": 1},
    ),
    "pixels": (spaces.Box(0, 255, (8, 8, 3), np.uint8), lambda c: _picture(c, (8, 8, 3), "B", 255)),
    "booleans": (spaces.Box(0, 1, (10, 10, 4), bool), lambda c: _picture(c, (10, 10, 4), bool, 1)),
}


class Cue(gym.Env):
    """The state shows which of the actions 1 and 2 pays. Action 3 pays more, but is masked."""

    def __init__(self, kind="float64", pay=1.0, masked=False):
        self.observation_space, self.show = CUES[kind]
        self.action_space, self.pay = spaces.Discrete(3 if masked else 2, start=1), pay
        if masked:
            self.action_masks = lambda: [True, True, False]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self._next(), {}

    def step(self, action):
        assert action in (1, 2)
        self.age += 1
        reward = self.pay * (action == self.cue + 1)
        return self._next(), reward, self.age == 4, False, {}

    def _next(self):
        self.cue = int(self.np_random.integers(2))
        return self.show(self.cue)


class Crashing(gym.Wrapper):
    """Kills one child process, if it finds the file `crash`."""

    def step(self, action):
        with suppress(FileNotFoundError):
            if multiprocessing.parent_process():
                Path("crash").unlink()
                os._exit(9)
        return super().step(action)


def follow_the_pole(state, action_mask):
    return int(state[2] + state[3] / 2 + state[1] / 20 + state[0] / 50 > 0)


gym.register("Cue-v0", Cue)


class Dial(gym.Env):
    """Set the dial, from 0 to 1, to what the state shows."""

    observation_space = action_space = spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.random(1, np.float32)
        return self.shown, {}

    def step(self, action):
        return self.shown, -abs(action - self.shown), True, False, {}


def follow_the_dial(state, action_mask):
    return state


class Echo(Cue):
    """What pays is the cue of two steps ago, or with `own` the opposite of the last action."""

    def __init__(self, kind="discrete", own=False):
        super().__init__(kind)
        self.own = own

    def reset(self, *, seed=None, options=None):
        self.cues, self.last = [], None
        return super().reset(seed=seed)

    def step(self, action):
        self.cues.append(self.cue)
        if self.own:
            reward = self.last not in (None, action)
        else:
            reward = len(self.cues) > 2 and action == self.cues[-3] + 1
        self.last = action
        return self._next(), float(reward), len(self.cues) == 6, False, {}


class Shows(Cue):
    """The cue, in a state of any space."""

    def __init__(self, space, show):
        super().__init__()
        self.observation_space = space
        self.show = lambda cue: show(cue, self.np_random)
