"""Past decisions as arrays: a row for each, with each episode's rows together and in order."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poise.policy.spaces import Array
from poise_training.problem import Problem

_BY_ROW = ("states", "choices", "rewards", "masks", "probabilities", "times", "waiting")
_BY_EPISODE = ("lengths", "finished", "keys")


@dataclass(frozen=True)
class Table:
    problem: Problem
    states: Array  # float32, as `problem.states` encodes them
    choices: Array  # int32, [rows, branches]
    rewards: Array  # float32
    masks: Array | None
    probabilities: Array | None  # float32: of the action that was taken
    lengths: Array  # of each episode
    finished: Array  # for each episode, false if it was still under way
    keys: Array  # uint64, for each episode: a hash of its group, its id or its content
    times: Array | None = None  # numbers that put the rows in order of time; NaN where unknown
    group: str | None = None  # the column that gives the groups, unless a decision log does
    waiting: Array | None = None  # from a log, for each row: whether a reward window holds it back

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def starts(self) -> Array:
        """Each episode's first row."""
        starts: Array = np.cumsum(self.lengths) - self.lengths
        return starts

    @property
    def is_one_step(self) -> bool:
        return len(self.lengths) == len(self) and bool(self.finished.all())

    @property
    def has_one_length(self) -> bool:
        """Whether its episodes end after the same number of steps."""
        return bool((self.lengths[self.finished] == self.lengths.max()).all())

    def spread(self, most: int) -> Array:
        """All the rows, or so many, evenly spread."""
        return np.linspace(0, len(self) - 1, min(len(self), most), dtype=int)

    def rows_of(self, episodes: Array) -> Array:
        lengths = self.lengths[episodes]
        shifts = self.starts[episodes] - (lengths.cumsum() - lengths)
        rows: Array = np.arange(lengths.sum()) + shifts.repeat(lengths)
        return rows

    def only(self, episodes: Array) -> "Table":
        rows = self.rows_of(episodes)
        parts = dict.fromkeys(_BY_ROW, rows) | dict.fromkeys(_BY_EPISODE, episodes)
        given = {name: which for name, which in parts.items() if getattr(self, name) is not None}
        return replace(self, **{name: getattr(self, name)[which] for name, which in given.items()})


def sums_onward(values: Array, lengths: Array) -> Array:
    """For each row, the sum from it to its episode's end."""
    sums = np.array(values, float)
    left = lengths.cumsum().repeat(lengths) - np.arange(len(sums))
    reach = 1
    while reach < lengths.max(initial=0):  # one running sum would let a huge value swamp the rest
        rows = np.flatnonzero(left > reach)
        sums[rows] += sums[rows + reach]
        reach *= 2
    return sums
