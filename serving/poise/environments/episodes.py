"""The one player of episodes, for training's scores, `poise evaluate` and `poise play`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from poise.environments.copies import Copies, Step
from poise.errors import EnvError
from poise.policy.spaces import Array

Actor = Callable[[Step], Any]  # gives an action for each copy

FIRST_LIMIT = 1000
PATIENCE = 100_000
_FEWEST_EPISODES = 4


@dataclass
class Limit:
    """Where episodes are cut.

    While there is `patience`, an episode that reaches the limit plays on alone, for up to so many
    steps. If it ends, the limit grows. If not, episodes are taken to be endless.
    """

    steps: int
    patience: int = 0

    @classmethod
    def of(cls, chosen: int | None, declared: int | None, patience: int | None = None) -> "Limit":
        """From `episode_limit`, and the environment's own time limit."""
        if chosen:
            return cls(chosen)
        if declared and declared <= PATIENCE:
            return cls(declared)
        return cls(FIRST_LIMIT, patience or PATIENCE)


@dataclass(frozen=True)
class Played:
    returns: Array
    steps: int
    cut_short: int  # episodes that had not ended at the limit
    limit: int = 0

    @property
    def mean(self) -> float:
        return float(self.returns.mean())


class Wave:
    """An episode in each of some copies, played side by side."""

    def __init__(self, player: "Player", seeds: range) -> None:
        self._player = player
        player.on_start()
        self._step = player.copies.reset(seeds)
        self._size = len(seeds)
        self._returns = np.zeros(len(self._step.ended))
        self._lengths = np.zeros(len(self._step.ended), int)
        self._unfinished = np.arange(len(self._step.ended)) < self._size
        player.watch(self._step, self._unfinished)

    @property
    def returns(self) -> Array:
        return self._returns[: self._size]

    @property
    def steps(self) -> int:
        return int(self._lengths.sum())

    @property
    def unfinished(self) -> int:
        return int(np.count_nonzero(self._unfinished))

    def play(self, limit: Limit) -> None:
        self._advance(self._unfinished.copy(), limit.steps)
        while self.unfinished and limit.patience > limit.steps:
            scout = int(self._unfinished.argmax())
            return_at_limit = self._returns[scout]
            self._advance(np.arange(len(self._returns)) == scout, limit.patience)
            if self._unfinished[scout]:
                self._returns[scout] = return_at_limit
                limit.patience = 0
            else:
                limit.steps = 2 * int(self._lengths[scout])
                self._advance(self._unfinished.copy(), limit.steps)

    def _advance(self, moving: Array, until: int) -> None:
        """Step these copies, which are all of one age, until each ends or is `until` steps old."""
        player = self._player
        age = int(self._lengths[moving].max(initial=0))
        left = np.count_nonzero(moving)
        while left and age < until:
            age += 1
            try:
                step = player.copies.step(player.actor(self._step), moving)
            except EnvError as error:
                raise EnvError(f"at step {age:,} of an episode: {error}") from error
            self._step = step
            np.add(self._returns, step.rewards, out=self._returns, where=moving)
            player.watch(step, moving)
            if np.count_nonzero(ending := step.ended & moving):
                moving &= ~ending
                self._unfinished &= ~ending
                self._lengths[ending] = age
                left = np.count_nonzero(moving)
                player.on_end(self._returns[ending])
        self._lengths[moving] = age


@dataclass
class Player:
    copies: Copies
    actor: Actor
    watch: Callable[[Step, Array], None] = lambda _step, _moving: None
    on_start: Callable[[], None] = lambda: None
    on_end: Callable[[Array], None] = lambda _returns: None

    def play(self, seeds: range, limit: Limit, budget: float = math.inf) -> Played:
        """An episode for each seed; or fewer, once `budget` steps are spent."""
        returns: list[Array] = []
        played = steps = cut_short = 0
        while size := self._next_size(len(seeds), played, steps, budget):
            try:
                wave = Wave(self, seeds[played : played + size])
                wave.play(limit)
            except EnvError as error:
                when = "" if str(error).startswith("at step") else "at a reset: "
                raise EnvError(f"the environment failed {when}{error}") from error
            returns.append(wave.returns)
            played += size
            steps += wave.steps
            cut_short += wave.unfinished
        return Played(np.concatenate(returns), steps, cut_short, limit.steps)

    def _next_size(self, wanted: int, played: int, steps: int, budget: float) -> int:
        """Every episode that starts is finished: stopping on the budget would favour short ones."""
        affordable = (budget - steps) * played / steps if played else 0
        if budget == math.inf or (self.copies.in_lockstep and steps < budget):
            affordable = math.inf
        size = min(max(affordable, _FEWEST_EPISODES - played), wanted - played, self.copies.count)
        return max(0, int(size))
