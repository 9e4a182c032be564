"""Gymnasium's spaces as the plain data that a policy file holds."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from poise.errors import EnvError
from poise.policy.spaces import Array, Json

_LARGEST_EXACT_FLOAT32 = 2**24


def describe_states(space: gym.Space[Any]) -> Json:
    """A state space as plain data, from which `Space` is built."""
    if isinstance(space, spaces.Dict) and space and all(isinstance(k, str) for k in space.spaces):
        members = {key: describe_states(member) for key, member in space.spaces.items()}
        return {"type": "Dict", "order": [*members], "spaces": members}  # JSON keeps no order
    if isinstance(space, spaces.Tuple) and space:
        return {"type": "Tuple", "spaces": [describe_states(member) for member in space.spaces]}
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        kind, low, high = "Box", space.low, space.high
    elif isinstance(space, spaces.Discrete):
        kind, low, high = "Discrete", space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "MultiDiscrete", space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "MultiBinary", 0, 1
    else:
        raise EnvError(
            f"states of {space} are not supported; use Box, Discrete, MultiDiscrete, MultiBinary, "
            "or a Tuple or a Dict (with text keys) of those"
        )
    if "Discrete" in kind and np.abs([low, high]).max() > _LARGEST_EXACT_FLOAT32:
        raise EnvError(f"{space} has values beyond ±{_LARGEST_EXACT_FLOAT32:,}; use a Box")
    shape, dtype = [int(length) for length in space.shape or ()], str(space.dtype)
    return {"type": kind, "shape": shape, "dtype": dtype, "low": _plain(low), "high": _plain(high)}


def describe_actions(space: gym.Space[Any]) -> Json:
    if not isinstance(space, spaces.Discrete):
        raise EnvError(
            f"a DQN needs Discrete actions, and these are {space}; make them discrete with a "
            """wrapper, such as --set 'wrappers=[{name="DiscretizeAction", bins=9}]'"""
        )
    return {"n": int(space.n), "start": int(space.start)}


def _plain(bound: Array) -> Any:
    """One number if all are equal; null for infinity, which JSON lacks."""
    values = np.asarray(bound)
    values = values.astype(int) if values.dtype == bool else values
    if (values == values.flat[0]).all():
        values = np.asarray(values.flat[0])
    return np.where(np.isfinite(values), values.astype(object), None).tolist()  # type: ignore[call-overload]
