"""Copies whose states are windows, for a policy with `history`."""

from collections.abc import Mapping, Sequence
from typing import Any

from poise.environments.copies import Copies, Step
from poise.policy.spaces import Array
from poise.policy.window import Window


class Remembering:
    def __init__(self, copies: Copies, window: Window) -> None:
        self.count = copies.count
        self.in_lockstep = copies.in_lockstep
        self._copies = copies
        self._window = window

    def reset(self, seeds: Sequence[int]) -> Step:
        step = self._copies.reset(seeds)
        self._last = step._replace(states=self._window.opening(step.states))
        return self._last

    def step(self, actions: Any, moving: Array, restarts: Mapping[int, int] = {}) -> Step:
        window, last = self._window, self._last
        step = self._copies.step(actions, moving, restarts)
        rows = window.following(last.states, window.actions.numbers(actions), step.states)
        if self.in_lockstep:
            restarted = last.ended.nonzero()[0].tolist()
        else:
            restarted = [*restarts]
            rows[~moving] = last.states[~moving]
        if restarted:
            rows[restarted] = window.opening(step.states[restarted])
        self._last = step._replace(states=rows)
        return self._last

    def close(self) -> None:
        self._copies.close()
