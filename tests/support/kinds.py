"""Untrained policies with each kind of action, of state and of memory."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from poise.environments.spaces import describe_states
from policies import untrained

PAIR = spaces.Box(-1, 1, (2,))
ACTIONS = {
    "multi": spaces.MultiDiscrete([2, 4, 3], start=[1, -2, 0]),
    "binary": spaces.MultiBinary([2, 2]),
    "box": spaces.Box(np.float32([0.1, -0.3]), np.float32([0.7, 0.3])),
    "scalar": spaces.Box(0.1, 1 / 3, (), np.float64),
    "count": spaces.Box(0, 4, (), np.int32),
    "nested": spaces.Dict(
        gear=spaces.Discrete(3, start=5),
        rest=spaces.Tuple([spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (2,), bool)]),
    ),
}
CHOICE_NAMES = ["off", "on", "back", "slow", "stop", "go", "red", "amber", "green"]
NAMES = [*ACTIONS, "named", "table", "sight", "recall", "diary"]


def table(skies=("rain", "sun"), note=True):
    """A state with a number that may be missing, a text, and a part that is left out."""
    members = {
        "age": describe_states(spaces.Box(0, 99, ())) | {"missing": True},
        "sky": {"type": "Text", "categories": [*skies]},
    }
    if note:
        members["note"] = {"type": "Unused", "was": "Text"}
    return {"type": "Dict", "order": [*members], "spaces": members}


def write(folder, only=None):
    sight = describe_states(spaces.Dict(eye=spaces.Box(0, 255, (8, 8, 3), "uint8"), speed=PAIR))
    sight["spaces"]["eye"]["picture"] = True
    seen = {"low": [20, 0], "high": [60, 0], "mean": [40, 0], "deviation": [9, 0]}
    recipes = {name: {"states": PAIR, "actions": space} for name, space in ACTIONS.items()}
    recipes["multi"]["names"] = CHOICE_NAMES
    recipes |= {
        "named": {"states": PAIR, "features": ["x", "y"], "start": 3, "names": ["stay", "go"]},
        "table": {"states": table(), "seen": seen},
        "sight": {"states": sight},
        "recall": {"states": PAIR, "actions": ACTIONS["nested"], "history": 2},
        "diary": {"states": table(), "actions": 3, "history": 3},
    }
    names = [only] if only else recipes
    return {name: untrained(folder / f"{name}.onnx", **recipes[name]) for name in names}


class Strict(gym.Env):
    """It takes only what its space contains, and every number of an action changes the reward."""

    observation_space = PAIR

    def __init__(self, kind="nested"):
        self.action_space = ACTIONS[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._state(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        numbers = spaces.flatten(self.action_space, action)
        self.steps += 1
        reward = float(numbers @ np.arange(len(numbers)))
        return self._state(), reward, self.steps == 6, False, {}

    def _state(self):
        return self.np_random.uniform(-1, 1, 2).astype("f")


def top_gear(state, action_mask):
    return {"gear": 7, "rest": [[1], [True, True]]}
