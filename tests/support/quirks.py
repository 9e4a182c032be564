"""Environments with the habits, and the traps, of those that people write."""

import multiprocessing
import os
import random
import sys
import time
from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from toys import Cue

DRAWS = {
    "numpy": lambda: np.random.randint(2),
    "random": lambda: random.randrange(2),
    "torch": lambda: int(sys.modules["torch"].randint(2, ())),
}


class Unseeded(Cue):
    """Its cues come from a global generator."""

    def __init__(self, source="numpy"):
        super().__init__()
        self.draw = DRAWS[source]

    def _next(self):
        self.cue = self.draw()
        return self.show(self.cue)

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + self.draw(), *rest


class Exits(Cue):
    steps = 0

    def step(self, action):
        Exits.steps += 1
        if Exits.steps > 300:
            sys.exit()
        return super().step(action)


class Doomed(Cue):
    """It fails, or its whole process does, in the first episode that one seed trains on."""

    def __init__(self, first_episode, crashes=False):
        super().__init__()
        self.fatal, self.crashes = first_episode, crashes

    def reset(self, *, seed=None, options=None):
        if seed == self.fatal:
            if self.crashes:
                os._exit(9)
            raise ZeroDivisionError("the model broke")
        return super().reset(seed=seed)


class MaskInState(Cue):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(3, start=1)
        self.observation_space = spaces.Dict(
            observation=self.observation_space, action_mask=spaces.MultiBinary(3)
        )

    def _next(self):
        return {"observation": super()._next(), "action_mask": np.int8([1, 1, 0])}


class NoOptions(Cue):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class Particular(Cue):
    """It wants NumPy's integer and Python's at once, and shows no state at the end."""

    def step(self, action):
        assert isinstance(action, int)
        state, reward, ended, *rest = super().step(action.item())
        return None if ended else state, [reward], ended, *rest


class Shown(Cue):
    """The state in another library's container."""

    def __init__(self, container):
        import pandas
        import torch

        super().__init__()
        self.show = {
            "tensor": lambda cue: torch.tensor([float(cue), 7]),
            "series": lambda cue: pandas.Series({"cue": cue, "other": 7.0}),
            "deque": lambda cue: deque([cue, 7]),
            "booleans": lambda cue: np.array([cue, 1], bool),
            "mixed": lambda cue: [cue == 1, 7.0],
        }[container]


class Licensed(Cue):
    """Only one can exist at a time."""

    taken = False

    def __init__(self):
        if Licensed.taken:
            raise RuntimeError("the licence is taken")
        Licensed.taken = True
        super().__init__()

    def close(self):
        Licensed.taken = False


class Slow(Cue):
    """It starts a process of its own, and leaves its own id in the working folder."""

    def __init__(self):
        super().__init__()
        Path(f"{os.getpid()}.pid").touch()
        if multiprocessing.parent_process():
            (child := multiprocessing.Process(target=time.sleep, args=[0])).start()
            child.join()

    def step(self, action):
        deadline = time.perf_counter() + 0.001
        while time.perf_counter() < deadline:
            pass
        return super().step(action)


class Lottery(gym.Env):
    """One step, whose mean reward is 0 whatever is chosen."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.np_random.normal() * (1 if action else -1), True, False, {}


class Pension(gym.Env):
    """Action 0 pays 1 now, and action 1 pays 3 at the end. No time limit is declared."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, years=1200):
        self.years = years

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.year = self.paid_in = 0
        return [0.0], {}

    def step(self, action):
        self.year += 1
        self.paid_in += action
        retires = self.year == self.years
        return [float(self.year)], 1 - action + 3 * self.paid_in * retires, retires, False, {}


class Tightrope(gym.Env):
    """The right action is the state, which changes halfway. Some wrong ones in a row are a fall."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)
    steps = 0

    def __init__(self, length=1600, slips=6):
        self.length, self.slips = length, slips

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = self.slipped = 0
        return 0, {}

    def step(self, action):
        Tightrope.steps += 1
        right = action == self._half()
        self.age += 1
        self.slipped = 0 if right else self.slipped + 1
        return self._half(), float(right), self.slipped == self.slips, self.age == self.length, {}

    def _half(self):
        return int(self.age >= self.length / 2)


def always_0(state, action_mask):
    return 0


def always_1(state, action_mask):
    return 1


def walk(state, action_mask):
    return state


def exits(state, action_mask):
    sys.exit(0)


gym.register("NoOptions-v0", NoOptions, max_episode_steps=9)
