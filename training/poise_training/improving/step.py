"""One step of the loop: start a trial, wait, promote or withdraw."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout

from poise.errors import PoiseError, PolicyError, UsageError
from poise.files import merge, read_toml
from poise.policy import Policy
from poise.policy.spaces import Json
from poise.service.policies.succession import obstacle
from poise.stats import Verdict
from poise_training.durations import USUAL_WINDOW, Duration
from poise_training.improving.files import PolicyFiles
from poise_training.outcomes.log import Episodes, Log, opened
from poise_training.outcomes.standing import Standing, endless_breakage, wait_for
from poise_training.settings import Settings
from poise_training.table.facts import episode_length
from poise_training.table.reading.logs import as_table
from poise_training.table.source import Reading

Location = str | PathLike[str]

MIN_EPISODES = 300  # on each side, before a promotion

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
    reward_window: Duration = USUAL_WINDOW,
    min_episodes: int = MIN_EPISODES,
    data: Any = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    name: str | None = None,
    onnx_output: str | None = None,
    config: Location | None = None,
    **settings: Any,
) -> Step:
    """Take one step, for the served file `policy` and the service's decision log.

    Rewards may come until `reward_window` after an episode's end. A promotion needs `min_episodes`
    on each side.

    `data`, `columns` and `ignore` give tables to learn from as well, as for `train`. `name` is the
    policy's in the log, if that is not its file's, and `onnx_output` is as the service's. Any
    setting may be a keyword.
    """
    if data is None and (columns or ignore):
        raise UsageError("--column and --ignore say how to read a table, so they need --data")
    if data is None and not Path(log).exists():
        raise UsageError(f"there is no log {log}; give the service's --decision-log, or --data")
    if type(min_episodes) is not int or min_episodes < 1:
        raise UsageError(f"--min-episodes must be a whole number above 0, got {min_episodes!r}")
    chosen = merge(read_toml(Path(config)) if config else {}, settings)
    Settings.parse(chosen)
    tables = Reading([] if data is None else data, columns or {}, ignore, reward_window)
    files = PolicyFiles(Path(policy))
    try:
        with files.claimed(), opened(Path(log), reward_window) as lines:
            lines.join(_name_in(lines, files, name))
            loop = _Loop(files, lines, onnx_output)
            if files.candidate.exists():
                return loop.judge(min_episodes)
            return loop.start(tables, chosen)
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

    def judge(self, min_episodes: int) -> Step:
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
            return self._wait_for_traffic(version)
        standing = Standing(trial, self._log, after=self._files.trials_ended().get(version, 0))
        policies = [policy.metadata for policy in (self._incumbent, candidate) if policy]
        length = max(map(episode_length, policies))
        if reason := self._reason_to_withdraw(standing, candidate, length):
            return self._withdraw(reason, standing)
        if not len(standing.begun.starts):
            return self._wait_for_traffic(version)
        _check_episodes(standing.begun, length)
        hindrance = None
        if standing.verdict == Verdict.BETTER:
            hindrance = self._reason_not_to_promote(standing, min_episodes, length)
            if hindrance is None:
                return self._promote(standing)
        return Step("waited", standing.summary(hindrance), version, evidence=standing.figures())

    def start(self, tables: Reading, chosen: dict[str, Any]) -> Step:
        log, earlier = self._log, self._earlier
        _check_episodes(log.episodes(), episode_length(earlier.metadata) if earlier else 1)
        room = _MOST_NUMBERS // (earlier.space.size + earlier.output_size if earlier else 1)
        since = log.start_of_latest(min(_MOST_DECISIONS, room), _FEWEST_EPISODES)
        older = [] if since else tables.listed()  # they come before all that is in the log
        if why := self._reason_to_wait(since, has_tables=bool(older)):
            return Step("waited", why)
        with as_table(log, earlier.metadata if earlier else None, since) as (table, notes):
            if not (sources := [*older, *filter(None, [table])]):
                return Step("waited", " ".join(["No episode can be learnt from.", *notes]))
            step = self._retrain(replace(tables, data=sources), chosen)
        return replace(step, why=" ".join([step.why, *notes]))

    def _retrain(self, tables: Reading, chosen: dict[str, Any]) -> Step:
        from poise_training.improving import learning  # most steps need no torch

        lesson = learning.Lesson(tables, self._earlier, chosen, _FEWEST_EPISODES)
        if lesson.can_only_copy and self._earlier:
            why = (
                f"Only {lesson.departures:,} decisions depart from what was usual, and a candidate "
                f"needs {learning.FEWEST_DEPARTURES} to learn from. `serve --explore` makes them."
            )
            return Step("waited", why)
        candidate = lesson.write_candidate(self._files.candidate)
        if candidate is None:
            return Step("waited", "Another candidate came while one was trained, and it stays.")
        self._files.withdrawn.unlink(missing_ok=True)
        why = f"{candidate.version} is on trial. It has learnt from {lesson.episodes:,} episodes"
        if lesson.can_only_copy:
            why += ", which vary so little that it only copies them"
        elif lesson.has_dropped_old:
            why += ", as older ones did not help to predict the newest"
        return Step("started", f"{why}.", candidate.version)

    def _servable_candidate(self) -> Policy:
        candidate = self._load(self._files.candidate)
        if self._incumbent and self._incumbent.version == candidate.version:
            raise PolicyError("it is the same as the policy")
        if self._earlier and (problem := obstacle(self._earlier, candidate)):
            raise PolicyError(problem)
        return candidate

    def _reason_to_withdraw(
        self, standing: Standing, candidate: Policy, length: float
    ) -> str | None:
        if standing.verdict == Verdict.BETTER:
            return None
        if standing.verdict == Verdict.WORSE:
            return standing.finding()
        if broken := standing.breakage():
            return broken
        if not standing.gain.count:
            return endless_breakage(standing.trial, self._log, 2 * length)
        if self._log.is_filled_by(standing.trial):
            advice = "The log cannot hold a longer trial; see --decision-log-bytes."
            return f"{standing.finding()} {advice}"
        if self._should_make_way(standing, candidate):
            return f"{standing.finding()} There are now twice as many episodes to learn from."
        return None

    def _reason_not_to_promote(
        self, standing: Standing, min_episodes: int, length: float
    ) -> str | None:
        counted = standing.counted
        if length >= 2 > counted.lengths.mean() and not counted.are_done.any():
            return "But few episodes have gone beyond their first decision, and none is done."
        sides = standing.candidate_episodes, standing.incumbent_episodes
        if min(sides) >= min_episodes:
            return None
        why = f"So it waits until each side has {min_episodes:,} (--min-episodes)"
        if self._log.is_filled_by(standing.trial):
            return f"{why}, which the log cannot hold; raise --decision-log-bytes."
        more = round(sum(sides) * (min_episodes / min(sides) - 1))
        return f"{why}, which takes about {more:,} more in all."

    def _wait_for_traffic(self, version: str) -> Step:
        why = f"The log has no episode of the trial of {version} yet.{self._others()}"
        if under_way := self._log.counts().unfinished_episodes:
            why += f' {under_way:,} began before it, and have had no reward with "done": true.'
        return Step("waited", why, version)

    def _should_make_way(self, standing: Standing, candidate: Policy) -> bool:
        """Our own candidates make way for better ones. Each then gets twice the time."""
        learnt_from = (candidate.metadata.data or {}).get("learnt_episodes")
        gain, needed = standing.gain, standing.episodes_needed
        if learnt_from is None or gain.mean is None:
            return False
        is_near = gain.mean > 0 and needed is not None and needed < _PATIENCE * gain.count
        return gain.count >= max(learnt_from, self._before(standing.begun)) and not is_near

    def _before(self, episodes: Episodes, since: int = 0) -> int:
        """How many there are to learn from, from that place until the first of these."""
        first = max(since, int(episodes.starts[0])) if len(episodes.starts) else since
        return self._log.learnable_since(since) - self._log.learnable_since(first)

    def _reason_to_wait(self, since: int, has_tables: bool) -> str | None:
        log = self._log
        ready = log.learnable_since(since)
        needed = 0 if has_tables else _FEWEST_EPISODES
        for trial in log.trials()[-1:]:
            earlier = self._before(log.episodes_in_trial(trial), since)
            needed = max(_FEWEST_EPISODES, round(earlier * (1 + _LEAST_GROWTH)))
        if ready >= needed:
            return None
        why = f"The log has {ready:,} episodes to learn from, and a candidate needs {needed:,}."
        counts, begun = log.counts(), log.episodes()
        if len(begun.starts) and not counts.outcomes:
            why += " No decision has had a reward; send them to /reward."
        elif waiting := wait_for(begun.only(~begun.are_done & ~begun.are_ripe), log):
            why += f" {waiting}"
        if counts.cut_episodes > ready:
            why += " Others may have begun in deleted files; see --decision-log-bytes."
        return why + self._others()

    def _promote(self, standing: Standing) -> Step:
        files = self._files
        version = standing.trial.candidate
        if self._load(files.candidate).version != version:
            return Step("waited", "The candidate's file has just changed.")
        files.end_trial(version, self._log.last_start())
        kept = files.promote()
        why = f"{standing.finding()} To roll back: {files.way_back(kept)}"
        return Step("promoted", why, version, kept, standing.figures())

    def _withdraw(self, why: str, standing: Standing | None, is_usable: bool = True) -> Step:
        kept = self._files.withdraw(is_usable)
        version = standing.trial.candidate if standing else None
        if version:
            with suppress(OSError):  # a full disk must not keep it live
                self._files.end_trial(version, self._log.last_start())
        evidence = standing.figures() if standing else {}
        return Step("withdrew", f"{why} It is kept as {kept}", version, kept, evidence)

    def _others(self) -> str:
        log = self._log
        if log.policy in log.policies:
            return ""
        if not log.policies:
            return " It has no decisions at all, and should be the service's --decision-log."
        return f" It has no decision of {log.policy!r}, only of {log.policies}; see --name."


def _check_episodes(episodes: Episodes, length: float) -> None:
    """`length` is that of the episodes that the policy was trained on."""
    if length >= 2 and 2 * episodes.are_alone.sum() > episodes.lengths.sum():
        raise PoiseError(
            'the policy was trained on episodes, but most decisions in the log have no "episode". '
            "Judged one by one, a short-sighted policy would win. Send each episode's id to /act "
            'and end it with "done": true, and give the service a new --decision-log'
        )
