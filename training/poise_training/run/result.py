"""How a run ended, as data and in words."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from poise.environments.episodes import Played
from poise.stats import Estimate, margin
from poise_training.run.spread import Spread


class Baseline(NamedTuple):
    """What random play scores."""

    mean: float
    margin: float
    best: float

    @classmethod
    def of(cls, random: Played) -> "Baseline":
        return cls(random.mean, margin(random.returns), float(random.returns.max()))

    def is_beaten_by(self, played: Played) -> bool:
        """A few random episodes of wild lengths have a wide margin, though every one is worse."""
        if len(played.returns) > 3 and played.returns.min() > self.best:
            return True
        gain = played.mean - self.mean
        rounding = 1e-9 * abs(self.mean)
        return gain > math.hypot(margin(played.returns), self.margin) + rounding


class Cause(NamedTuple):
    """Of a poor run."""

    name: str
    evidence: str
    remedy: str


@dataclass(frozen=True)
class Written:
    """What every run leaves."""

    policy: Path
    version: str
    steps: int
    updates: int
    learning_seconds: float  # with every evaluation, and without imports, export and plot
    _: KW_ONLY
    cause: str | None = None  # the name of the likeliest one, if the run was poor
    advice: str | None = None  # what shows it, and what to try
    seeds: Spread | None = None

    def explained(self, cause: Cause | None) -> Self:
        if cause is None:
            return self
        advice = f"The likeliest cause: {cause.evidence}.\nTry {cause.remedy}."
        return replace(self, cause=cause.name, advice=advice)

    def _framed(self, lines: list[str], score_name: str) -> str:
        spread = self.seeds.summary(score_name) if self.seeds else None
        return "\n".join(filter(None, [spread, *lines, self.advice]))


@dataclass(frozen=True)
class Result(Written):
    random_return: float
    goal: float | None
    goal_met: bool | None
    mean_return: float | None = None  # None after Ctrl-C, which does not wait for a score
    interval: list[float] | None = None
    episodes: int = 0
    cut_short: int = 0
    beats_random: bool = False
    still_rising: bool | None = None  # None where it cannot be told, or no longer matters

    def score(self) -> tuple[float | None, list[float] | None]:
        return self.mean_return, self.interval

    def summary(self) -> str:
        return self._framed(self._lines(), "Mean return")

    def _lines(self) -> list[str]:
        first = f"Trained for {self.steps:,} steps in {self.learning_seconds:.1f} s: {self.policy}"
        if self.mean_return is None:
            return [first, "Interrupted. That is the best policy so far; --resume trains on."]
        is_constant = self.interval is None and self.episodes > 1
        score = Estimate(self.mean_return, self.interval, self.episodes, is_constant)
        lines = [first, f"Mean return over {self.episodes:,} new episodes: {score}."]
        if self.cut_short:
            lines.append(f"{self.cut_short} of them had not ended, and were cut short.")
        lines.append(f"A random policy scores {self.random_return:.6g}.")
        if not self.beats_random:
            lines[-1] += " This policy is NOT clearly better than that."
        if self.goal is not None:
            lines.append(f"The goal of {self.goal:g} was {self._outcome(self.goal)}.")
        if not (self.goal_met or self.cause):
            lines.append(self._outlook())
        return lines

    def _outcome(self, goal: float) -> str:
        if self.goal_met:
            return "met"
        highest = self.interval[1] if self.interval else self.mean_return
        return "MISSED" if highest is not None and highest < goal else "NOT clearly met"

    def _outlook(self) -> str:
        return {
            True: "The return was still rising; more --steps may help.",
            False: "The return was no longer rising.",
            None: "There were too few evaluations to say whether the return was still rising.",
        }[self.still_rising]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM, raised again once the best policy so far has been written."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result
