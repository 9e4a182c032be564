"""Gymnasium's spaces as the plain data that a policy file holds."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from poise.errors import EnvError
from poise.policy.actions import LEVELS
from poise.policy.spaces import Array, Json

_LARGEST_EXACT_FLOAT32 = 2**24
_MOST_CHOICES = 1_000_000
_WIDEST_RANGE = 1e30  # a Box that is bounded only by its dtype is not bounded


def describe_states(space: gym.Space[Any]) -> Json:
    """What is no array of numbers is `Unused`, until someone has seen what it holds."""
    if isinstance(space, spaces.Dict) and space and all(isinstance(k, str) for k in space.spaces):
        members = {key: describe_states(member) for key, member in space.spaces.items()}
        return {"type": "Dict", "order": [*members], "spaces": members}  # JSON keeps no order
    if isinstance(space, spaces.Tuple) and space:
        return {"type": "Tuple", "spaces": [describe_states(member) for member in space.spaces]}
    low: Any
    high: Any
    if isinstance(space, spaces.Box) and space.low.size:
        kind, low, high = "Box", space.low, space.high
    elif isinstance(space, spaces.Discrete):
        kind, low, high = "Discrete", space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "MultiDiscrete", space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "MultiBinary", 0, 1
    else:
        return {"type": "Unused", "was": type(space).__name__}
    if "Discrete" in kind and np.abs([low, high]).max() > _LARGEST_EXACT_FLOAT32:
        raise EnvError(f"{space} has values beyond ±{_LARGEST_EXACT_FLOAT32:,}; use a Box")
    shape, dtype = [int(length) for length in space.shape or ()], str(space.dtype)
    return {"type": kind, "shape": shape, "dtype": dtype, "low": _plain(low), "high": _plain(high)}


def describe_actions(space: gym.Space[Any], levels: int = LEVELS) -> Json:
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    described = describe_states(space)
    if (choices := _add_levels(described, levels)) > _MOST_CHOICES:
        raise EnvError(f"its actions have {choices:,} choices, and the limit is {_MOST_CHOICES:,}")
    return described


def _add_levels(part: Json, levels: int) -> int:
    """Gives the number of choices, at most."""
    if "spaces" in part:
        members = part["spaces"]
        listed = members.values() if isinstance(members, dict) else members
        return sum(_add_levels(member, levels) for member in listed)
    if part["type"] == "Unused":
        raise EnvError(
            f"actions of a {part['was']} space are not supported; use Discrete, MultiDiscrete, "
            "MultiBinary, a bounded Box, or a Tuple or a Dict (with text keys) of those"
        )
    low, high = (
        np.broadcast_to(np.array(part[end], float), part["shape"]) for end in ("low", "high")
    )
    if not (high - low < _WIDEST_RANGE).all():
        raise EnvError(
            "a Box of actions needs bounds, as its levels are spread between them; give it some, "
            "or remove the wrapper that took them away"
        )
    if part["type"] != "Box":
        return int((high - low + 1).sum())
    part["levels"] = levels
    return levels * low.size


def _plain(bound: Array) -> Any:
    """One number if all are equal; null for infinity, which JSON lacks."""
    values = np.asarray(bound)
    values = values.astype(int) if values.dtype == bool else values
    if (values == values.flat[0]).all():
        values = np.asarray(values.flat[0])
    return np.where(np.isfinite(values), values.astype(object), None).tolist()  # type: ignore[call-overload]
