"""A decision log, with each outcome joined to its decision. The SQL beside this file does it."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from poise.errors import PoiseError, UsageError
from poise.policy.spaces import Array, shown
from poise_training.database import scratch_database

CURRENT_FILE = "decisions.jsonl"
FULL_FILES = "decisions-*.jsonl*"

ABANDONED_DAYS = 30  # of silence, at least

_TABLE = "episodes.jsonl"
_MEGABYTES = 1000
_LONGEST_LINE = 1 << 25
_MOST_RETURNS = 5_000_000  # of one version or trial: the latest


class Trial(NamedTuple):
    """A change in any of these begins a new one, as its episodes would not compare."""

    candidate: str
    incumbent: str | None  # None for the caller's own rule
    share: float


class Returns(NamedTuple):
    """Of episodes, in the order in which they began."""

    starts: Array  # places in the log
    totals: Array  # NaN for one that is unfinished, or lacks lines
    are_candidates: Array


@dataclass(frozen=True)
class Counts:
    decisions: int
    outcomes: int
    repeated_outcomes: int  # retries, which count once
    unmatched_outcomes: int
    whole_episodes: int
    unfinished_episodes: int
    incomplete_episodes: int
    cut_episodes: int  # which may have begun in files that were deleted
    unreadable_lines: int

    def left_out(self) -> list[str]:
        counts = {
            "episodes with missing lines": self.incomplete_episodes,
            "episodes that may be older than the oldest file": self.cut_episodes,
            "outcomes that match no decision": self.unmatched_outcomes,
            "outcomes that were sent again": self.repeated_outcomes,
            "unreadable lines": self.unreadable_lines,
        }
        return [f"{words} ({count:,})" for words, count in counts.items() if count]


@contextmanager
def opened(log: Path) -> Iterator["Log"]:
    """A service's folder, or one of its files. One that does not exist yet is empty."""
    with ExitStack() as stack:
        db, scratch = stack.enter_context(scratch_database(_MEGABYTES))
        try:
            yield Log(db, _held(log, stack), scratch)
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            raise PoiseError(f"cannot read the log {log}: {cause}") from None
        except PoiseError as error:  # the table's file is about to go, so its name is no help
            error.args = (str(error).replace(str(scratch / _TABLE), f"the table of {log}"),)
            raise


class Log:
    def __init__(self, db: duckdb.DuckDBPyConnection, files: list[str], scratch: Path) -> None:
        self._db = db
        self._scratch = scratch
        self._has_rotated = len(files) > 1
        self._reading = {"files": files, "longest_line": _LONGEST_LINE}
        db.execute(_sql("lines"), self._reading)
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
                (SELECT coalesce(sum(repeats), 0) FROM outcomes),
                (SELECT count(*) FROM strays),
                count(*) FILTER (status = 'whole'),
                count(*) FILTER (status = 'unfinished'),
                count(*) FILTER (status = 'incomplete'),
                count(*) FILTER (status = 'cut'),
                (SELECT count(*) FROM lines WHERE NOT is_decision AND reward IS NULL)
            FROM episodes
        """)
        return Counts(*row)

    def versions(self) -> list[str | None]:
        """In the order in which they first decided. None is the caller's own rule."""
        query = "SELECT version FROM episodes GROUP BY version ORDER BY min(start)"
        return [version for (version,) in self._ask(query)]

    def trials(self) -> list[Trial]:
        """The latest last."""
        query = (
            "SELECT trial FROM episodes WHERE trial IS NOT NULL GROUP BY trial ORDER BY max(start)"
        )
        return [Trial(**trial) for (trial,) in self._ask(query)]

    def returns_of_version(self, version: str | None) -> Returns:
        """An episode during which the version changed is of neither.

        Those that outlasted this one have no return, or its last episodes would all be short ones.
        """
        is_own = "version IS NOT DISTINCT FROM $1"
        has_outlasted = f"last_place > (SELECT max(start) FROM episodes WHERE {is_own})"
        condition = f"{is_own} AND (has_one_version OR {has_outlasted})"
        return self._returns(condition, version, is_known="has_one_version")

    def returns_in_trial(self, trial: Trial) -> Returns:
        """An id has one side for all its episodes, so only the first is a draw of its own."""
        is_first = "QUALIFY part = min(part) OVER (PARTITION BY id)"
        return self._returns(f"trial = ? {is_first}", trial._asdict())

    def reused_ids(self, trial: Trial) -> int:
        """The episodes of a trial that do not count, as an earlier one had their id."""
        query = "SELECT count(*) - count(DISTINCT id) FROM episodes WHERE trial = ?"
        return int(self._ask(query, trial._asdict())[0][0])

    def abandoned_share(self, trial: Trial) -> float:
        """On the side with more. They have long been silent: twice as long as any other took."""
        query = f"""
            WITH patience AS (
                SELECT greatest({ABANDONED_DAYS} * 86400e3, 2 * max(last_time - start_time)) AS span
                FROM episodes WHERE status = 'whole'
            )
            SELECT avg((NOT has_ended AND last_time + span < getvariable('now'))::INTEGER)
            FROM episodes, patience WHERE trial = ? GROUP BY is_candidates
        """
        return float(max(share for (share,) in self._ask(query, trial._asdict())))

    def is_filled_by(self, trial: Trial) -> bool:
        """Whether rotation has deleted its beginning, so that its evidence grows no more."""
        query = """
            SELECT arg_min_null(trial, start) = ? AND getvariable('whole_from') IS NOT NULL
            FROM episodes
        """
        return self._has_rotated and bool(self._ask(query, trial._asdict())[0][0])

    def whole_since(self, start: int) -> int:
        """Of those that may be learnt from."""
        query = "SELECT count(*) FROM fair_episodes WHERE status = 'whole' AND start >= ?"
        return int(self._ask(query, start)[0][0])

    def start_of_latest(self, decisions: int) -> int:
        """Where the latest whole episodes begin that have about so many decisions in all."""
        query = """
            SELECT coalesce(max(start), 0) FROM (
                SELECT start, sum(length) OVER (ORDER BY start DESC) AS later
                FROM fair_episodes WHERE status = 'whole'
            ) WHERE later >= ?
        """
        return int(self._ask(query, decisions)[0][0])

    def table(self, since: int = 0, features: Sequence[str] = ()) -> Path | None:
        """A file of the episodes from that place on, if any can be learnt from."""
        path = self._scratch / _TABLE
        given = self._reading | {"since": since, "features": list(features), "table": str(path)}
        [(rows,)] = self._db.execute(_sql("table"), given).fetchall()
        return path if rows else None

    def _returns(self, condition: str, value: Any, is_known: str = "true") -> Returns:
        query = f"""
            FROM (
                SELECT start, if(status = 'whole' AND {is_known}, total, 'nan'::DOUBLE),
                    is_candidates IS TRUE
                FROM episodes WHERE status != 'cut' AND {condition}
                ORDER BY start DESC LIMIT {_MOST_RETURNS}
            ) ORDER BY start
        """
        return Returns(*map(np.asarray, self._db.execute(query, [value]).fetchnumpy().values()))

    def _ask(self, query: str, *values: Any) -> list[tuple[Any, ...]]:
        return self._db.execute(query, values).fetchall()


def _sql(name: str) -> str:
    return (resources.files(__package__) / f"{name}.sql").read_text()


def _held(log: Path, stack: ExitStack) -> list[str]:
    """Its files, the oldest first, by names that stay good while it rotates."""
    held: dict[int, str] = {}

    def hold(path: Path) -> None:
        with suppress(FileNotFoundError):
            descriptor = stack.enter_context(path.open("rb")).fileno()
            is_by_name = os.name != "posix" or path.suffix == ".gz"
            name = glob.escape(str(path)) if is_by_name else f"/dev/fd/{descriptor}"
            if (inode := os.fstat(descriptor).st_ino) in held:
                held.clear()  # it has rotated since it was opened, and those between are newer
            held[inode] = name

    hold(log / CURRENT_FILE if log.is_dir() else log)
    for path in sorted(log.glob(FULL_FILES), reverse=True):
        hold(path)
    return list(reversed(held.values())) or [os.devnull]
