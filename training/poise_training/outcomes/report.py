"""`poise report`: returns by version, and the verdict on the latest trial."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from poise.errors import PoiseError, UsageError
from poise.policy.spaces import Json
from poise.review.comparison import Verdict
from poise.review.confidence import in_words
from poise_training.outcomes import sequence
from poise_training.outcomes.log import Counts, Log, opened
from poise_training.outcomes.standing import Standing, name_of

_NO_TRIAL = dict.fromkeys(["trial", "difference", "difference_interval", "episodes_needed"])


@dataclass(frozen=True)
class Version:
    version: str | None  # None is the caller's own rule
    episodes: int  # whole ones
    mean_return: float | None
    interval: list[float] | None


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
        trial = self.standing.figures() if self.standing else _NO_TRIAL | {"verdict": self.verdict}
        versions = [asdict(each) for each in self.versions]
        return {"policy": self.policy, "versions": versions, **trial, **asdict(self.counts)}

    def summary(self) -> str:
        lines = [f"{'version':12}  {'episodes':>10}  mean return"]
        for each in self.versions:
            mean = "" if each.mean_return is None else in_words(each.mean_return, each.interval)
            lines.append(f"{name_of(each.version):12}  {each.episodes:10,}  {mean}".rstrip())
        trial = self.standing.summary() if self.standing else "there has been none."
        lines += ["", f"The latest trial: {trial}"]
        if unfinished := self.counts.unfinished_episodes:
            lines.append(f"Unfinished episodes: {unfinished:,}.")
        if left_out := self.counts.left_out():
            lines.append(f"Left out: {', '.join(left_out)}.")
        return "\n".join(lines)


def report(log: str | PathLike[str], name: str | None = None) -> Report:
    """What the outcomes in a decision log say. `name` picks a policy, if it has several."""
    if not Path(log).exists():
        raise UsageError(f"there is no file or folder {log}")
    with opened(Path(log)) as lines:
        name = lines.only_policy(name)
        lines.join(name)
        versions = [_version(lines, version) for version in lines.versions()]
        if not versions:
            raise PoiseError(f"{log} is from before decisions had ids, so it has no outcomes")
        trial = next(reversed(lines.trials()), None)
        standing = trial and Standing.of(trial, lines)
        return Report(name, versions, standing, lines.counts())


def _version(log: Log, version: str | None) -> Version:
    totals = log.returns_of_version(version).totals
    whole = totals[~np.isnan(totals)]
    if look := sequence.of_mean(totals).narrowest():
        return Version(version, len(whole), look.mean, [look.low, look.high])
    return Version(version, len(whole), float(whole.mean()) if len(whole) else None, None)
