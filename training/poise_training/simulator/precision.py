"""A network's input is float32. Refuse a feature whose values would merge in it."""

from typing import Any

import numpy as np

from poise.errors import EnvError
from poise.policy.spaces import Array, Space

_LARGEST_EXACT_FLOAT32 = 2**24


def check(space: Space, states: list[Any], names: list[str] | None) -> None:
    names = names or space.feature_names()
    if not names:
        return
    items = [space.root.flatten(state, "state") for state in states]
    exact = np.array(items, float)[:, space.featured]
    for name, column in zip(names, exact.T, strict=True):
        values = column[~np.isnan(column)]
        rounded = values.astype(np.float32)
        if (values != rounded).any() and merges(values, rounded):
            raise EnvError(
                f"the feature {name} has values from {values.min():.12g} to {values.max():.12g} "
                "that float32, with its 7 digits, cannot tell apart; subtract an origin from it, "
                "such as the start time, or make an id a Discrete"
            )


def merges(exact: Array, rounded: Array) -> bool:
    size, spread = np.abs(exact).max(), exact.std()
    if spread <= 1e-12 * size:  # a constant, but for float64's own rounding
        return False
    is_blurred = np.abs(exact - rounded).max() > spread / 10
    loses_values = len(np.unique(rounded)) < 0.9 * len(np.unique(exact))
    return bool(is_blurred or (size > _LARGEST_EXACT_FLOAT32 and loses_values))
