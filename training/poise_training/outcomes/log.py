"""A decision log, with each outcome joined to its decision. The SQL beside this file does it."""

import glob
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from poise.errors import PoiseError, UsageError
from poise.policy.spaces import Array, shown
from poise_training.database import database, scratch_folder
from poise_training.durations import USUAL_WINDOW, Duration, seconds_in

CURRENT_FILE = "decisions.jsonl"

_FULL_FILES = ("decisions-*.jsonl", "decisions-*.jsonl.gz")
_MEGABYTES = 1000
_LONGEST_LINE = 1 << 25
_RETRY_SECONDS = 600  # within which an equal outcome with no id is the same one
_SWAP_SECONDS = 60  # within which every replica has seen a promotion
_MOST_EPISODES = 5_000_000  # of one version or trial: the latest


class Trial(NamedTuple):
    """A change in any of these begins a new one, as its episodes would not compare."""

    candidate: str
    incumbent: str | None  # None for the caller's own rule
    share: float


class Episodes(NamedTuple):
    """In the order in which they began. Times are in seconds."""

    starts: Array  # places in the log
    totals: Array  # of their rewards so far
    units: Array  # equal for those of one group, or else of one id
    are_candidates: Array
    are_alone: Array  # a decision that was sent with no episode
    lengths: Array
    are_done: Array
    are_ripe: Array
    ages: Array  # since the window closed; negative while it is open

    def only(self, which: Array | slice) -> "Episodes":
        return Episodes(*(column[which] for column in self))

    def counted(self) -> "Episodes":
        """Those before the first that is still open, or the quickest would decide."""
        are_open = self.ages < 0
        return self.only(slice(int(are_open.argmax()) if are_open.any() else None))

    def waiting(self) -> "Episodes":
        return self.only(slice(len(self.counted().starts), None))


class LateRewards(NamedTuple):
    starts: Array  # of their episodes
    amounts: Array
    delays: Array  # in seconds after the window


@dataclass(frozen=True)
class Counts:
    decisions: int
    outcomes: int
    repeated_outcomes: int  # retries, which count once
    unmatched_outcomes: int
    late_outcomes: int  # which came after the window, and count all the same
    whole_episodes: int
    unfinished_episodes: int
    incomplete_episodes: int
    cut_episodes: int  # which may have begun in files that were deleted
    v2_decisions: int
    unreadable_lines: int

    def left_out(self) -> list[str]:
        counts = {
            "episodes with missing lines": self.incomplete_episodes,
            "episodes that may be older than the oldest file": self.cut_episodes,
            "V2 decisions, which can get no reward": self.v2_decisions,
            "outcomes that match no decision": self.unmatched_outcomes,
            "outcomes that were sent again": self.repeated_outcomes,
            "unreadable lines": self.unreadable_lines,
        }
        return [f"{words} ({count:,})" for words, count in counts.items() if count]


def is_log_file(path: Path) -> bool:
    return path.name == CURRENT_FILE or any(map(path.match, _FULL_FILES))


@contextmanager
def opened(log: Path, window: Duration = USUAL_WINDOW) -> Iterator["Log"]:
    """A service's folder, or one of its files. One that does not exist yet is empty."""
    seconds = seconds_in(window, "--reward-window")
    with ExitStack() as stack:
        scratch = None
        with suppress(OSError):  # a full disk must not keep a bad candidate live
            scratch = stack.enter_context(scratch_folder())
        db = stack.enter_context(database(_MEGABYTES, scratch))
        try:
            yield Log(db, log, _held(log, stack), seconds)
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            raise PoiseError(f"cannot read the log {log}: {cause}") from None


class Log:
    def __init__(
        self, db: duckdb.DuckDBPyConnection, path: Path, files: list["_File"], window: int
    ) -> None:
        self.path = path
        self.window = window  # seconds
        self._db = db
        self._has_rotated = len(files) > 1
        self._reading = {"files": [file.name for file in files], "longest_line": _LONGEST_LINE}
        self._set_seconds(
            window=window,
            usual_window=seconds_in(USUAL_WINDOW, ""),
            retry=_RETRY_SECONDS,
            idle=max(0, time.time() - max(file.changed for file in files)),
        )
        db.execute(_sql("lines"), self._reading)
        db.execute(_sql("clock"))
        self.now: float = (self._value("SELECT getvariable('now')") or 0) / 1000
        names = self._ask("SELECT DISTINCT policy FROM lines WHERE is_decision ORDER BY policy")
        self.policies: list[str] = [name for (name,) in names if name is not None]
        self.has_outcomes = bool(
            self._ask("SELECT 1 FROM lines WHERE reward IS NOT NULL AND NOT is_decision LIMIT 1")
        )

    def only_policy(self, name: str | None) -> str:
        if name is None and len(self.policies) == 1:
            return self.policies[0]
        if name in self.policies:
            return name
        if not self.policies:
            raise PoiseError("the log holds no decisions")
        listed = ", ".join(map(shown, self.policies))
        raise UsageError(f"the log has the decisions of {listed}; choose one with --name")

    def join(self, policy: str) -> None:
        """What follows is of this policy."""
        self.policy = policy
        self._db.execute("SET VARIABLE policy = ?", [policy])
        self._db.execute(_sql("episodes"))

    def counts(self) -> Counts:
        [row] = self._ask("""
            SELECT
                (SELECT count(*) FROM steps),
                (SELECT count(*) FROM outcomes),
                (SELECT count(*) FROM retries),
                (SELECT count(*) FROM strays),
                (SELECT count(*) FROM late),
                count(*) FILTER (status = 'whole'),
                count(*) FILTER (status = 'unfinished'),
                count(*) FILTER (status = 'incomplete'),
                count(*) FILTER (status = 'cut'),
                (SELECT count(*) FROM lines WHERE is_v2 AND policy = getvariable('policy')),
                (SELECT count(*) - count(reward) FROM lines WHERE NOT (is_decision OR is_forgotten))
            FROM episodes
        """)
        return Counts(*row)

    @property
    def span(self) -> float | None:
        """The seconds that it holds, if rotation has deleted what came before."""
        cut_at = self._value("SELECT getvariable('cut_at')")
        return self.now - cut_at / 1000 if self._has_rotated and cut_at else None

    def versions(self) -> list[str | None]:
        """In the order in which they first decided. None is the caller's own rule."""
        query = "SELECT version FROM episodes GROUP BY version ORDER BY min(start)"
        return [version for (version,) in self._ask(query)]

    def trials(self) -> list[Trial]:
        """The latest last."""
        query = """
            SELECT trial FROM lines WHERE trial IS NOT NULL AND policy = getvariable('policy')
            GROUP BY trial ORDER BY max(rowid)
        """
        return [Trial(**trial) for (trial,) in self._ask(query)]

    def episodes(self) -> Episodes:
        return self._episodes("true")

    def episodes_of_version(self, version: str | None) -> Episodes:
        """An episode during which the version changed is of neither.

        None counts that began after one which outlasted it, or its last would all be short ones.
        """
        is_own = "version IS NOT DISTINCT FROM $1"
        outlasting = f"""
            SELECT coalesce(min(start), 9e18) FROM episodes WHERE {is_own} AND NOT has_one_version
            AND last_place > (SELECT max(start) FROM episodes WHERE {is_own})
        """
        return self._episodes(f"{is_own} AND has_one_version AND start < ({outlasting})", version)

    def episodes_in_trial(self, trial: Trial, after: float = 0) -> Episodes:
        """Those that began after that time, and after the candidate last served as the policy."""
        served = f"""
            SELECT coalesce(max(start), -1) FROM episodes
            WHERE trial IS NULL AND version = $3 AND start_time + {_SWAP_SECONDS}e3 < (
                SELECT max(start_time) FROM episodes WHERE trial = $1
            )
        """
        condition = f"trial = $1 AND start > ({served}) AND start_time > $2"
        return self._episodes(condition, trial._asdict(), round(after * 1000), trial.candidate)

    def endless_steps(self, trial: Trial, length: float) -> list[Array]:
        """The trial's rewards, units and sides, in episodes that go on beyond that length."""
        query = f"""
            SELECT coalesce(steps.reward, 0), unit, decisions.is_candidates IS TRUE
            FROM (FROM episodes WHERE status = 'unfinished' AND length > $2) AS endless
            JOIN parted_steps AS steps USING (id, part) JOIN decisions USING (place)
            WHERE decisions.trial = $1 ORDER BY place DESC LIMIT {_MOST_EPISODES}
        """
        return self._columns(query, trial._asdict(), length)

    def last_start(self) -> float:
        """The time at which the latest episode began."""
        return float(self._value("SELECT max(start_time) FROM episodes")) / 1000

    def late_rewards(self) -> LateRewards:
        return LateRewards(*self._columns("FROM late ORDER BY start, delay, reward"))

    def is_filled_by(self, trial: Trial) -> bool:
        """Whether rotation has reached its beginning, so that its evidence grows no more."""
        query = (
            "SELECT min(start) <= (SELECT count(*) FROM lines) / 100 FROM episodes WHERE trial = ?"
        )
        return self.span is not None and bool(self._value(query, trial._asdict()))

    def decision_in(self, start: int) -> str:
        """The id of the decision with the largest reward, in the episode that began there."""
        query = """
            SELECT line.decision FROM read_json(
                $files, format = 'newline_delimited', ignore_errors = true,
                maximum_object_size = $longest_line, columns = {decision: 'VARCHAR'}
            ) AS line
            WHERE hash(line.decision) = (
                SELECT arg_max(decision, (coalesce(abs(reward), 0), place))
                FROM parted_steps JOIN episodes USING (id, part) WHERE start = $start
            ) LIMIT 1
        """
        [(decision,)] = self._db.execute(query, self._reading | {"start": start}).fetchall()
        return str(decision)

    def learnable_since(self, start: int) -> int:
        """How many episodes from that place on have ended, and may be learnt from."""
        query = "SELECT count(*) FROM learnable_episodes WHERE has_ended AND start >= ?"
        return int(self._value(query, start))

    def start_of_latest(self, decisions: int, episodes: int) -> int:
        """Where the latest episodes begin that number so many, and have so many decisions."""
        query = """
            SELECT coalesce(max(start), 0) FROM (
                SELECT start, sum(length) OVER later AS decisions, count(*) OVER later AS episodes
                FROM learnable_episodes WHERE has_ended WINDOW later AS (ORDER BY start DESC)
            ) WHERE decisions >= ? AND episodes >= ?
        """
        return int(self._value(query, decisions, episodes))

    def decisions(self, since: int) -> Iterator[tuple[Any, ...]]:
        """The rows of decisions.sql."""
        found = self._db.execute(_sql("decisions"), self._reading | {"since": since})
        while rows := found.fetchmany(256):
            yield from rows

    def _episodes(self, condition: str, *values: Any) -> Episodes:
        query = f"""
            FROM (
                SELECT start, total, unit, is_candidates IS TRUE, is_alone, length, is_done,
                    is_ripe, (getvariable('now') - closes) / 1000
                FROM intact_episodes WHERE {condition} ORDER BY start DESC LIMIT {_MOST_EPISODES}
            ) ORDER BY start
        """
        return Episodes(*self._columns(query, *values))

    def _set_seconds(self, **variables: float) -> None:
        for name, seconds in variables.items():
            self._db.execute(f'SET VARIABLE "{name}" = ?::BIGINT', [round(seconds * 1000)])

    def _columns(self, query: str, *values: Any) -> list[Array]:
        return [*map(np.asarray, self._db.execute(query, values).fetchnumpy().values())]

    def _value(self, query: str, *values: Any) -> Any:
        return self._ask(query, *values)[0][0]

    def _ask(self, query: str, *values: Any) -> list[tuple[Any, ...]]:
        return self._db.execute(query, values).fetchall()


class _File(NamedTuple):
    name: str  # as DuckDB takes it
    changed: float


def _sql(name: str) -> str:
    return (resources.files(__package__) / f"{name}.sql").read_text()


def _name_of(path: Path, descriptor: int, stack: ExitStack) -> str:
    if os.name == "posix" and path.suffix != ".gz":
        return f"/dev/fd/{descriptor}"
    if "?" in str(path):  # DuckDB looks for the suffix before it, as in a URL
        link = stack.enter_context(scratch_folder()) / "log.jsonl.gz"
        link.symlink_to(path.absolute())
        path = link
    return glob.escape(str(path))


def _held(log: Path, stack: ExitStack) -> list[_File]:
    """Its files, the oldest first, by names that stay good while it rotates."""
    held: dict[int, _File] = {}

    def hold(path: Path) -> None:
        with suppress(FileNotFoundError):
            descriptor = stack.enter_context(path.open("rb")).fileno()
            name = _name_of(path, descriptor, stack)
            status = os.fstat(descriptor)
            if status.st_ino in held:
                held.clear()  # it has rotated since it was opened, and those between are newer
            held[status.st_ino] = _File(name, status.st_mtime)

    hold(log / CURRENT_FILE if log.is_dir() else log)
    full = {path for pattern in _FULL_FILES for path in log.glob(pattern)}
    for path in sorted(full, reverse=True):
        if path.with_suffix("") not in full:  # or it is being compressed, or is a copy
            hold(path)
    return list(reversed(held.values())) or [_File(os.devnull, time.time())]
