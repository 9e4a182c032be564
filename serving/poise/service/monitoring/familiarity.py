"""Are callers sending what the policy was trained on?"""

from operator import le

import numpy as np

from poise.policy import Policy
from poise.policy.spaces import FLOAT32_MAX, Array, Category

RECENT_STATES = 1000
MOST_FEATURES_SHOWN = 128  # each is four series in the metrics


class Familiarity:
    def __init__(self, policy: Policy) -> None:
        self._size = len(policy.metadata.features)
        self._is_small = 0 < self._size <= MOST_FEATURES_SHOWN
        self.training_moments: Array | None = None  # the means, then the deviations
        space = policy.space
        self._featured = None if isinstance(space.featured, slice) else space.featured
        low, high = (bound[space.featured] for bound in space.bounds)
        if seen := policy.metadata.seen:
            slack = np.subtract(seen["high"], seen["low"]) / 2
            is_text = [isinstance(leaf, Category) for leaf in space.leaves]
            sizes = [leaf.size for leaf in space.leaves]
            slack[np.repeat(is_text, sizes)[space.featured]] = np.inf  # texts have no order
            low = np.maximum(low, seen["low"] - slack)
            high = np.minimum(high, seen["high"] + slack)
            if self._is_small:
                moments = np.array([seen["mean"], seen["deviation"]], float)
                self.training_moments = moments.reshape(2, self._size)
        # Rounded as states are, so that one that lies on a bound is within it.
        self._low, self._high = np.clip([low, high], -FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)
        if self._is_small:
            self._lows = self._low.tolist()
            self._highs = self._high.tolist()
            self._recent = np.zeros((RECENT_STATES, self._size), np.float32)
        self._count = self._reported = 0

    def remember(self, states: Array) -> None:
        if self._is_small and len(states) == 1:
            self._recent[self._count % RECENT_STATES] = self._features(states).ravel()
            self._count += 1
        elif self._is_small:
            latest = self._features(states[-RECENT_STATES:]).reshape(-1, self._size)
            self._recent[(self._count + np.arange(len(latest))) % RECENT_STATES] = latest
            self._count += len(latest)

    def check(self, states: Array) -> dict[int, int]:
        """How many of these states are unfamiliar in each column, for those where any is."""
        if not self._size or not len(states):
            return {}
        states = self._features(states)
        if self._is_small and len(states) == 1:  # plain Python is much quicker for one state
            row = states.ravel().tolist()
            if all(map(le, self._lows, row)) and all(map(le, row, self._highs)):
                return {}
        rows = states.reshape(len(states), -1)
        outside = (rows < self._low) | (rows > self._high)  # a missing number is neither
        if not outside.any():
            return {}
        return {column: n for column, n in enumerate(outside.sum(0).tolist()) if n}

    def news(self) -> list[float]:
        """The features' recent means, then their deviations, if more states have come."""
        if self._reported == self._count:
            return []
        self._reported = self._count
        rows = np.ma.masked_invalid(self._recent[: self._count].astype(float))
        return [*rows.mean(0).filled(np.nan).tolist(), *rows.std(0).filled(np.nan).tolist()]

    def _features(self, states: Array) -> Array:
        """Without the pixels of pictures."""
        return states if self._featured is None else states[:, self._featured]
