"""How a run ended, as data and in words."""

from dataclasses import dataclass
from pathlib import Path

from poise.confidence import in_words


@dataclass(frozen=True)
class Result:
    policy: Path
    version: str
    steps: int
    updates: int
    learning_seconds: float  # with every evaluation, and without imports, export and plot
    mean_return: float | None  # None after Ctrl-C, which does not wait for a score
    interval: list[float] | None
    episodes: int
    cut_short: int
    random_return: float
    beats_random: bool
    still_rising: bool | None
    goal: float | None
    goal_met: bool | None

    def summary(self) -> str:
        lines = [
            f"Trained for {self.steps:,} steps in {self.learning_seconds:.1f} s: {self.policy}"
        ]
        if self.mean_return is None:
            return f"{lines[0]}\nInterrupted. That is the best policy so far; --resume trains on."
        if not self.updates:
            lines.append(
                "Nothing was learnt: no reward was seen, or the warm-up never ended. "
                "Try more --steps, and --set explore_hold=50."
            )
        score = in_words(self.mean_return, self.interval)
        lines.append(f"Mean return over {self.episodes:,} new episodes: {score}.")
        if self.cut_short:
            lines.append(
                f"{self.cut_short} of them never ended, and were cut short at episode_limit."
            )
        lines.append(f"A random policy scores {self.random_return:.6g}.")
        if not self.beats_random:
            lines[-1] += " This policy is NOT clearly better than that."
        if self.goal is not None:
            lines.append(f"The goal of {self.goal:g} was {'met' if self.goal_met else 'MISSED'}.")
        advice = "." if self.goal_met else "; more --steps should help."
        trends = {
            True: f"The return was still rising{advice}",
            False: "The return was no longer rising.",
            None: "There were too few evaluations to say whether the return was still rising.",
        }
        return "\n".join([*lines, trends[self.still_rising]])


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised again once the best policy so far has been written."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result
