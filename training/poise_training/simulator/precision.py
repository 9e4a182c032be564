"""A network's input is float32. Refuse a feature whose values would merge in it."""

from typing import Any

import numpy as np

from poise.errors import EnvError
from poise.policy.spaces import Array, Json

_LARGEST_EXACT_FLOAT32 = 2**24


def numbers(space: Json, state: Any) -> Array:
    """A state's columns as float64."""
    if "spaces" not in space:
        return np.array(state.tolist() if hasattr(state, "tolist") else state, float).ravel()
    members = space["spaces"]
    keyed = members.items() if isinstance(members, dict) else enumerate(members)
    return np.concatenate([numbers(member, state[key]) for key, member in keyed])


def check(states: list[Array], features: list[str]) -> None:
    if not states:
        return
    exact = np.array(states)
    rounded = exact.astype(np.float32)
    for column in np.flatnonzero((exact != rounded).any(0)):
        if _merges(exact[:, column], rounded[:, column]):
            low, high = exact[:, column].min(), exact[:, column].max()
            raise EnvError(
                f"the feature {features[column]} has values from {low:.12g} to {high:.12g} that "
                "float32, with its 7 digits, cannot tell apart; subtract an origin from it, such "
                "as the start time, or make an id a Discrete"
            )


def _merges(exact: Array, rounded: Array) -> bool:
    size, spread = np.abs(exact).max(), exact.std()
    if spread <= 1e-12 * size:  # a constant, but for float64's own rounding
        return False
    is_blurred = np.abs(exact - rounded).max() > spread / 10
    loses_values = len(np.unique(rounded)) < 0.9 * len(np.unique(exact))
    return bool(is_blurred or (size > _LARGEST_EXACT_FLOAT32 and loses_values))
