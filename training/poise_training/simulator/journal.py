"""The seeds and actions of the episodes under way.

No environment is saved, since many do not survive pickling. A resumed run plays these again.
"""

from typing import Any

import numpy as np

from poise.environments.copies import Copies, Step
from poise.policy.actions import Actions
from poise.policy.spaces import Array
from poise_training.state import Stateful, capture


class Journal(Stateful):
    saved = ("seeds", "ages")

    def __init__(self, count: int) -> None:
        self.seeds = np.zeros(count, int)
        self.ages = np.zeros(count, int)  # steps since each copy was given its seed
        self._choices: list[Array] = []  # of all the copies, for each of the latest steps

    def begin(self, copies: Copies, seed: int) -> Step:
        self.seeds = seed + np.arange(copies.count)
        self.ages[:] = 0
        return copies.reset(self.seeds.tolist())

    def step(self, copies: Copies, choices: Array, moving: Array) -> Step:
        """The copies that are not `moving` start their next episodes."""
        self._choices.append(choices)
        self.ages += 1
        if copies.in_lockstep or moving.all():
            return copies.step(choices, moving)
        restarting = np.flatnonzero(~moving)
        self.seeds[restarting] += copies.count
        self.ages[restarting] = 0
        restarts = zip(restarting.tolist(), self.seeds[restarting].tolist(), strict=True)
        return copies.step(choices, moving, dict(restarts))

    def play_again(self, copies: Copies, actions: Actions) -> Step | None:
        """None if an episode ends sooner than it did, or forbids what it allowed."""
        step = copies.reset(self.seeds.tolist())
        for back in range(self.ages.max(), 0, -1):
            if step.ended.any() and not copies.in_lockstep:
                return None
            choices, moving = self._choices[-back], self.ages >= back
            if step.masks is not None and not actions.allows(step.masks, choices)[moving].all():
                return None
            step = copies.step(choices, moving)
        return step

    def get_state(self) -> dict[str, Any]:
        del self._choices[: len(self._choices) - self.ages.max()]
        return super().get_state() | {"choices": capture(np.array(self._choices, np.int32))}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._choices = list(state["choices"].numpy().astype(int))
