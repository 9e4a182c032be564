"""`poise report`: returns by version, and the verdict on the latest trial."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path

from poise.errors import PoiseError, UsageError
from poise.policy.spaces import Json
from poise.stats import Estimate, Verdict
from poise_training.durations import USUAL_WINDOW, Duration
from poise_training.outcomes import sequence
from poise_training.outcomes.log import Counts, Log, opened
from poise_training.outcomes.standing import Standing, name_of

_NO_TRIAL = {"trial": None, **Estimate(None, None, 0).figures(), "episodes_needed": None}


@dataclass(frozen=True)
class Version:
    version: str | None  # None is the caller's own rule
    returns: Estimate

    def figures(self) -> Json:
        return {
            "version": self.version,
            "episodes": self.returns.count,
            "mean_return": self.returns.mean,
            "interval": self.returns.interval,
        }


@dataclass(frozen=True)
class Report:
    policy: str
    versions: list[Version]
    standing: Standing | None
    counts: Counts

    @property
    def verdict(self) -> Verdict:
        return self.standing.verdict if self.standing else Verdict.UNDECIDED

    def figures(self) -> Json:
        trial = self.standing.figures() if self.standing else _NO_TRIAL
        versions = [each.figures() for each in self.versions]
        return {"policy": self.policy, "versions": versions, **trial, **asdict(self.counts)}

    def summary(self) -> str:
        lines = [f"{'version':12}  {'episodes':>10}  mean return"]
        for each in self.versions:
            row = f"{name_of(each.version):12}  {each.returns.count:10,}  {each.returns}"
            lines.append(row.rstrip())
        if self.counts.whole_episodes and not any(each.returns.count for each in self.versions):
            lines.append("An episode counts once its --reward-window has closed, and none has.")
        trial = self.standing.summary() if self.standing else "there has been none."
        lines += ["", f"The latest trial: {trial}"]
        if unfinished := self.counts.unfinished_episodes:
            lines.append(f"Unfinished episodes: {unfinished:,}.")
        if late := self.counts.late_outcomes:
            lines.append(f"Rewards that came after the window, and count: {late:,}.")
        if left_out := self.counts.left_out():
            lines.append(f"Left out: {', '.join(left_out)}.")
        return "\n".join(lines)


def report(
    log: str | PathLike[str], name: str | None = None, reward_window: Duration = USUAL_WINDOW
) -> Report:
    """What the outcomes in a decision log say. `name` picks a policy, if it has several.

    `reward_window` is how long after an episode's end its rewards may still come.
    """
    if not Path(log).exists():
        raise UsageError(f"there is no file or folder {log}")
    with opened(Path(log), reward_window) as lines:
        name = lines.only_policy(name)
        lines.join(name)
        versions = [_version(lines, version) for version in lines.versions()]
        if not versions:
            raise PoiseError(
                f"{log} has no decision that could get a reward: they came through V2, or are from "
                "before decisions had ids"
            )
        trial = next(reversed(lines.trials()), None)
        return Report(name, versions, trial and Standing(trial, lines), lines.counts())


def _version(log: Log, version: str | None) -> Version:
    counted = log.episodes_of_version(version).counted()
    return Version(version, sequence.mean_of(counted.totals, counted.units))
