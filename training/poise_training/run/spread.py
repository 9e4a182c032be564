"""How the runs of `--seeds` differ."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from poise.review.layout import number, span, table


@dataclass(frozen=True)
class SeedRun:
    seed: int
    folder: Path
    steps: int | None = None  # None if it wrote no policy
    score: float | None = None  # its mean return; or from a table, its gain over the log
    interval: list[float] | None = None
    goal_met: bool | None = None
    cause: str | None = None
    error: str | None = None

    def cells(self) -> list[str]:
        steps = "" if self.steps is None else f"{self.steps:,}"
        goal = {True: "met", False: "not met", None: ""}[self.goal_met]
        return [str(self.seed), steps, number(self.score), span(self.interval), goal, self._note()]

    def _note(self) -> str:
        if self.error:
            return f"FAILED: {self.error}"
        if self.steps is None:
            return "no policy yet"
        return self.cause or ("not scored" if self.score is None else "")


@dataclass(frozen=True)
class Spread:
    chosen: int  # the seed
    runs: list[SeedRun]
    mean: float | None  # of the runs' scores
    deviation: float | None
    interrupted: bool

    @classmethod
    def of(cls, runs: list[SeedRun], chosen: int, interrupted: bool) -> Self:
        scores = _scores(runs)
        mean = statistics.fmean(scores) if scores else None
        deviation = statistics.stdev(scores) if len(scores) > 1 else None
        return cls(chosen, runs, mean, deviation, interrupted)

    def summary(self, score_name: str) -> str:
        headings = ["Seed", "Steps", score_name, "95% interval", "Goal", "Note"]
        lines = [table(headings, [run.cells() for run in self.runs])]
        if len(scores := _scores(self.runs)) > 1:
            lines.append(
                f"Over {len(scores)} seeds: mean {self.mean:.6g}, standard deviation "
                f"{self.deviation:.3g}, from {span([min(scores), max(scores)])}."
            )
        if self.interrupted:
            lines.append(f"Seed {self.chosen} led when the runs were interrupted.")
        elif sum(run.steps is not None for run in self.runs) > 1:
            lines.append(f"Seed {self.chosen} was chosen, on other episodes than those below.")
        return "\n".join(lines)


def _scores(runs: list[SeedRun]) -> list[float]:
    return [run.score for run in runs if run.score is not None]
