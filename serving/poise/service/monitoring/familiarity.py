"""Are callers sending what the policy was trained on?"""

from operator import le

import numpy as np

from poise.policy import Policy
from poise.policy.spaces import FLOAT32_MAX, Array

RECENT_STATES = 1000
MOST_FEATURES_SHOWN = 128  # each is four series in the metrics


class Familiarity:
    def __init__(self, policy: Policy) -> None:
        self._features, (low, high) = policy.metadata.features, policy.space.bounds
        if seen := policy.metadata.seen:
            slack = np.subtract(seen["high"], seen["low"]) / 2
            low, high = np.maximum(low, seen["low"] - slack), np.minimum(high, seen["high"] + slack)
        # Rounded as states are, so that one that lies on a bound is within it.
        self._low, self._high = np.clip([low, high], -FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)
        self._lows, self._highs = self._low.tolist(), self._high.tolist()
        self._is_small = 0 < len(self._features) <= MOST_FEATURES_SHOWN
        self._recent = np.zeros((RECENT_STATES * self._is_small, *policy.space.input_shape), "f")
        self._count = self._reported = 0

    def remember(self, states: Array) -> None:
        if self._is_small and len(states) == 1:
            self._recent[self._count % RECENT_STATES] = states
            self._count += 1
        elif self._is_small:
            latest = states[-RECENT_STATES:]
            self._recent[(self._count + np.arange(len(latest))) % RECENT_STATES] = latest
            self._count += len(latest)

    def check(self, states: Array) -> dict[str, int]:
        """How many of these states are unfamiliar in each feature, for those where any is."""
        if not self._features or not len(states):
            return {}
        if self._is_small and len(states) == 1:  # plain Python is much quicker for one state
            row = states.ravel().tolist()
            if all(map(le, self._lows, row)) and all(map(le, row, self._highs)):
                return {}
        rows = states.reshape(len(states), -1)
        columns = np.flatnonzero((rows < self._low) | (rows > self._high)) % rows.shape[1]
        return {self._features[i]: n for i, n in enumerate(np.bincount(columns).tolist()) if n}

    def news(self) -> tuple[list[str], list[float], list[float]] | None:
        """The features, with their recent means and deviations, if more states have come."""
        if self._reported == self._count:
            return None
        self._reported = self._count
        rows = self._recent[: self._count].reshape(-1, len(self._features))
        return self._features, rows.mean(0, float).tolist(), rows.std(0, float).tolist()
