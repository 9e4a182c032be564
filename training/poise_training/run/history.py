"""What has happened in a run so far."""

from array import array
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from poise.policy.spaces import Array
from poise.stats import margin
from poise_training.state import Stateful, capture


@dataclass(frozen=True)
class Progress:
    """What a callback is told, about 200 times a run and after each evaluation."""

    steps: int
    episodes: int
    epsilon: float
    recent_return: float | None  # the mean of the last 20 training episodes
    loss: float | None
    mean_q: float | None
    evaluation: float | None  # the greedy mean return, if it was measured at this step
    seed: int | None = None  # whose run it is, with `seeds`


class Episode(NamedTuple):
    """One that was played for training."""

    steps: int  # of the run, at its end
    total: float
    length: int
    epsilon: float


class Curve(Stateful):
    """Rows of numbers, packed, because a run may have millions of episodes."""

    def __init__(self, *columns: str) -> None:
        self.columns = columns
        self._numbers = array("d")

    def __len__(self) -> int:
        return len(self._numbers) // len(self.columns)

    def __getitem__(self, column: str) -> Array:
        return self.rows()[:, self.columns.index(column)]

    def append(self, *row: float) -> None:
        self._numbers.extend(row)

    def rows(self, last: int = 0) -> Array:
        return np.array(self._numbers[-last * len(self.columns) :]).reshape(-1, len(self.columns))

    def get_state(self) -> dict[str, Any]:
        return {"rows": capture(self.rows())}

    def set_state(self, state: dict[str, Any]) -> None:
        self._numbers = array("d", state["rows"].numpy().tobytes())


class History(Stateful):
    saved = ("episodes", "learning", "evaluations")

    def __init__(self) -> None:
        self.episodes = Curve("steps", "return", "length", "epsilon")
        self.learning = Curve("steps", "loss", "mean_q")
        self.evaluations = Curve("steps", "return")

    def note(self, now: Progress) -> None:
        if now.loss is not None and now.mean_q is not None:
            self.learning.append(now.steps, now.loss, now.mean_q)

    def last_returns(self, count: int) -> Array:
        return self.episodes.rows(count)[:, 1]

    def still_rising(self, gain: float) -> bool | None:
        """Whether the last quarter of the evaluations beat the one before, by more than noise."""
        returns = self.evaluations["return"]
        quarter = max(2, len(returns) // 4)
        if len(returns) < 2 * quarter:
            return None
        if returns[-1] == returns[-2]:  # on the same seeds: the policy has stopped changing
            return False
        rises = returns[-quarter:] - returns[-2 * quarter : -quarter]
        noise = margin(rises) / 2 if quarter > 2 else 0
        return bool(rises.mean() > max(noise, 0.02 * abs(gain)))
