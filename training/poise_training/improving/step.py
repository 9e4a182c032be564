"""One step of the loop: start a trial, wait, promote or withdraw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout

from poise.errors import PolicyError, UsageError
from poise.files import merge, read_toml
from poise.policy import Policy
from poise.policy.spaces import Json
from poise.review.comparison import Verdict
from poise.service.policies.succession import obstacle
from poise_training.improving.change import latest_change
from poise_training.improving.files import PolicyFiles
from poise_training.outcomes.log import ABANDONED_DAYS, Log, opened
from poise_training.outcomes.sequence import MOST_UNKNOWN
from poise_training.outcomes.standing import END_THEM, Standing
from poise_training.settings import Settings
from poise_training.table.source import Reading

Location = str | PathLike[str]

_FEWEST_EPISODES = 50  # to learn from
_LEAST_GROWTH = 0.25  # since the last trial began, before another
_PATIENCE = 3  # a trial goes on, if a win is within this many times its episodes so far
_MOST_DECISIONS = 300_000  # to learn from: the latest
_MOST_NUMBERS = 20_000_000


@dataclass(frozen=True)
class Step:
    did: Literal["started", "waited", "promoted", "withdrew"]
    why: str
    candidate: str | None = None  # its version
    kept: Path | None = None  # the file that was replaced or withdrawn
    evidence: Json = field(default_factory=dict)  # as `report` gives it

    def figures(self) -> Json:
        own = {"did": self.did, "why": self.why, "candidate": self.candidate, "kept": self.kept}
        return own | self.evidence

    def summary(self) -> str:
        return f"{self.did.capitalize()}. {self.why}"


def improve(
    policy: Location,
    log: Location,
    *,
    data: Any = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    name: str | None = None,
    onnx_output: str | None = None,
    config: Location | None = None,
    **settings: Any,
) -> Step:
    """Take one step, for the served file `policy` and the service's decision log.

    `data`, `columns` and `ignore` give tables to learn from as well, as for `train`. `name` is the
    policy's in the log, if that is not its file's, and `onnx_output` is as the service's. Any
    setting may be a keyword.
    """
    if data is None and (columns or ignore):
        raise UsageError("--column and --ignore say how to read a table, so they need --data")
    if data is None and not Path(log).exists():
        raise UsageError(f"there is no log {log}; give the service's --decision-log, or --data")
    chosen = merge(read_toml(Path(config)) if config else {}, settings)
    Settings.parse(chosen)
    tables = Reading([] if data is None else data, columns or {}, ignore)
    files = PolicyFiles(Path(policy))
    try:
        with files.claimed(), opened(Path(log)) as lines:
            lines.join(_name_in(lines, files, name))
            loop = _Loop(files, lines, onnx_output)
            return loop.judge() if files.candidate.exists() else loop.start(tables, chosen)
    except Timeout:
        return Step("waited", "Another `poise improve` is at work on this policy.")


def _name_in(log: Log, files: PolicyFiles, name: str | None) -> str:
    """A policy that has not answered yet is in no log."""
    names = [name] if name else files.names
    return next((each for each in names if each in log.policies), names[-1])


class _Loop:
    def __init__(self, files: PolicyFiles, log: Log, onnx_output: str | None) -> None:
        self._files = files
        self._log = log
        self._load = partial(Policy.load, onnx_output=onnx_output)
        self._incumbent = self._earlier = None  # the candidate must fit the earlier one's spaces
        if files.incumbent.exists():
            self._incumbent = self._earlier = self._load(files.incumbent)
        elif files.withdrawn.exists():
            self._earlier = self._load(files.withdrawn)

    def judge(self) -> Step:
        try:
            candidate = self._servable_candidate()
        except PolicyError as error:
            why = f"The candidate cannot be served: {error}."
            if self._files.is_candidate_fresh:
                return Step("waited", f"{why} It has a minute, as it may still be arriving.")
            return self._withdraw(why, None, is_usable=False)
        version = candidate.version
        sides = (version, self._incumbent and self._incumbent.version)
        trial = next((each for each in reversed(self._log.trials()) if each[:2] == sides), None)
        if trial is None:
            why = f"The log has no episode of the trial of {version} yet.{self._others()}"
            return Step("waited", why, version)
        standing = Standing.of(trial, self._log)
        if standing.verdict == Verdict.BETTER:
            return self._promote(standing)
        if standing.verdict == Verdict.WORSE:
            return self._withdraw(standing.summary(), standing)
        if reason := self._reason_to_give_up(standing, candidate):
            return self._withdraw(f"{standing.summary()} {reason}", standing)
        return Step("waited", standing.summary(), version, evidence=standing.figures())

    def start(self, tables: Reading, chosen: dict[str, Any]) -> Step:
        files = self._files
        earlier = self._earlier
        room = _MOST_NUMBERS // (earlier.space.size + earlier.output_size if earlier else 1)
        since = max(self._change, self._log.start_of_latest(min(_MOST_DECISIONS, room)))
        older = [] if since else tables.listed()  # they come before all that is in the log
        if why := self._reason_to_wait(since, has_tables=bool(older)):
            return Step("waited", why)

        from poise_training.improving import learning  # most steps need no torch

        features = earlier.metadata.features if earlier and earlier.space.by_name else ()
        sources = [*older, *filter(None, [self._log.table(since, features)])]
        lesson = learning.Lesson(replace(tables, data=sources), earlier, chosen)
        if lesson.can_only_copy and earlier:
            why = (
                f"Only {lesson.departures:,} decisions depart from what was usual, and a candidate "
                f"needs {learning.FEWEST_DEPARTURES} to learn from. `serve --explore` makes them."
            )
            return Step("waited", why)
        candidate = lesson.write_candidate(files.candidate)
        if candidate is None:
            return Step("waited", "Another candidate came while one was trained, and it stays.")
        version = candidate.version
        files.withdrawn.unlink(missing_ok=True)
        why = f"{version} is on trial. It has learnt from {lesson.episodes:,} episodes"
        if lesson.can_only_copy:
            why += ", which vary so little that it only copies them"
        elif since and since == self._change:
            why += ", since the returns jumped"
        return Step("started", f"{why}.", version)

    @cached_property
    def _change(self) -> int:
        return latest_change(self._log)

    def _servable_candidate(self) -> Policy:
        candidate = self._load(self._files.candidate)
        if self._incumbent and self._incumbent.version == candidate.version:
            raise PolicyError("it is the same as the policy")
        if self._earlier and (problem := obstacle(self._earlier, candidate)):
            raise PolicyError(problem)
        return candidate

    def _reason_to_give_up(self, standing: Standing, candidate: Policy) -> str | None:
        if standing.is_negligible:
            return "Any gain is too small to ever show."
        if self._log.is_filled_by(standing.trial):
            return "The log cannot hold a longer trial; see --decision-log-bytes."
        if self._log.abandoned_share(standing.trial) > MOST_UNKNOWN:
            return f"Too many have been silent for over {ABANDONED_DAYS} days to ever tell."
        return self._reason_to_make_way(standing, candidate)

    def _reason_to_make_way(self, standing: Standing, candidate: Policy) -> str | None:
        """Our own candidates make way for better ones. Each then gets twice the time."""
        learnt_from = (candidate.metadata.data or {}).get("learnt_episodes")
        look = standing.look
        if learnt_from is None or look is None:
            return None
        start = int(standing.returns.starts[0])
        if self._change > start:
            return "The returns have jumped since it was trained."
        needed = standing.episodes_needed
        is_near = look.mean > 0 and needed is not None and needed < _PATIENCE * look.episodes
        before = self._log.whole_since(self._change) - self._log.whole_since(start)
        if look.episodes >= max(learnt_from, before) and not is_near:
            return "There are now twice as many episodes as when it was trained."
        return None

    def _reason_to_wait(self, since: int, has_tables: bool) -> str | None:
        log = self._log
        whole = log.whole_since(since)
        needed = 0 if has_tables else _FEWEST_EPISODES
        for trial in log.trials()[-1:]:
            starts = log.returns_in_trial(trial).starts
            earlier = whole - log.whole_since(max(since, int(starts[0]))) if len(starts) else 0
            needed = max(_FEWEST_EPISODES, round(earlier * (1 + _LEAST_GROWTH)))
        if whole >= needed:
            return None
        why = (
            f"The log has {whole:,} whole episodes to learn from, and a candidate needs {needed:,}."
        )
        counts = log.counts()
        if counts.unfinished_episodes > whole:
            why += f" {counts.unfinished_episodes:,} are unfinished. {END_THEM}"
        if counts.cut_episodes > whole:
            why += " The others may have begun in deleted files; see --decision-log-bytes."
        return why + self._others()

    def _promote(self, standing: Standing) -> Step:
        files = self._files
        version = standing.trial.candidate
        if self._load(files.candidate).version != version:
            return Step("waited", "The candidate's file has just changed.")
        kept = files.promote()
        why = f"{standing.summary()} To roll back: {files.way_back(kept)}"
        return Step("promoted", why, version, kept, standing.figures())

    def _withdraw(self, why: str, standing: Standing | None, is_usable: bool = True) -> Step:
        kept = self._files.withdraw(is_usable)
        version = standing.trial.candidate if standing else None
        evidence = standing.figures() if standing else {}
        return Step("withdrew", f"{why} It is kept as {kept}", version, kept, evidence)

    def _others(self) -> str:
        log = self._log
        if log.policy in log.policies:
            return ""
        if not log.policies:
            return " It has no decisions at all, and should be the service's --decision-log."
        return f" It has no decision of {log.policy!r}, only of {log.policies}; see --name."
