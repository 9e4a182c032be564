"""Past decisions as arrays: a row for each, with each episode's rows together and in order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poise.policy.spaces import Array
from poise_training.problem import Problem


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
    keys: Array  # uint64: a hash of each episode's id, or of its one row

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
