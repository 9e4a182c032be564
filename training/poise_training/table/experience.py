"""What the loop is handed in place of a simulator's steps."""

from poise_training.problem import Values
from poise_training.replay import Replay
from poise_training.run.history import Episode
from poise_training.state import Stateful
from poise_training.table import models


class Recital(Stateful):
    """The replay is full from the start, so a step only counts."""

    saved = ("steps",)
    epsilon = 0.0

    def __init__(self, replay: Replay) -> None:
        self.steps = 0
        self.rounds = 0
        self._replay = replay

    def advance(self, values: Values | None, progress: float) -> list[Episode]:
        self.steps += 1
        self.rounds += 1
        return []

    def typical_reward(self) -> float:
        return models.typical_reward(self._replay)

    def can_pause(self) -> bool:
        return True
