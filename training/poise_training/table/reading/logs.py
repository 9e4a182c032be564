"""Give the decisions in Poise's own logs their outcomes: from `/reward`, or from another table."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from poise.policy.metadata import Metadata
from poise.policy.spaces import shown
from poise_training.database import scratch_folder
from poise_training.durations import Duration
from poise_training.outcomes import log
from poise_training.outcomes.standing import wait_for
from poise_training.outcomes.table import write_table
from poise_training.table.reading import opening
from poise_training.table.reading.column import Column
from poise_training.table.reading.rows import Rows
from poise_training.table.reading.source import JOINED, TableError, counted

_OUTCOME_ROLES = ("reward", "episode", "group", "done", "probability")


@contextmanager
def joined(
    data: Sequence[Any], window: Duration, policy: Metadata | None
) -> Iterator[tuple[list[Any], list[str]]]:
    """The sources, with a table of episodes in place of each log that holds outcomes; and notes."""
    items = opening.expand(data)
    notes: list[str] = []
    with ExitStack() as stack:
        for folder, files in _logs_among(items).items():
            with log.opened(folder if len(files) > 1 else files[0], window) as lines:
                if not lines.has_outcomes:
                    continue
                _check_one_policy(str(folder), lines.policies)
                lines.join(lines.only_policy(None))
                counts = lines.counts()
                notes += [f"left out: {words}" for words in counts.left_out()]
                if counts.whole_episodes > lines.learnable_since(0):
                    notes.append("left out: episodes beside others whose rewards are still due")
                begun = lines.episodes()
                if wait := wait_for(begun.waiting(), lines):
                    notes.append(f"{len(begun.counted().starts):,} episodes can be scored. {wait}")
                table, odd = stack.enter_context(as_table(lines, policy))
            notes += odd
            if table is None:
                raise TableError(f"{folder} has no episode to learn from; {'; '.join(notes)}")
            items = [item for item in items if _as_path(item) not in files] + [table]
        yield items, notes


@contextmanager
def as_table(
    lines: log.Log, policy: Metadata | None, since: int = 0
) -> Iterator[tuple[Path | None, list[str]]]:
    """A file of its episodes, if it has any; and notes on odd decisions."""
    with scratch_folder() as scratch:
        path = scratch / JOINED
        notes = write_table(lines, path, policy, since)
        try:
            yield path if path.stat().st_size else None, notes
        except TableError as error:  # the file is about to go, so its name is no help
            raise TableError(str(error).replace(str(path), f"the table of {lines.path}")) from None


def _logs_among(items: list[Any]) -> dict[Path, list[Path]]:
    logs: dict[Path, list[Path]] = {}
    for path in filter(None, map(_as_path, items)):
        if log.is_log_file(path):
            logs.setdefault(path.parent, []).append(path)
    return logs


def _as_path(item: Any) -> Path | None:
    return Path(item) if isinstance(item, str | Path) else None


def join_outcomes(rows: Rows) -> list[str]:
    """An outcome is then any row with a request's id and no action."""
    if "request_id" not in rows.sql:
        return []
    if not any(source.is_log for source in rows.sources):
        raise TableError(
            f"{rows.name} has a request_id and a reward, but no action; give the decision log "
            "too, or name the action's column with --column action=NAME"
        )
    if policy := Column.of(rows, "policy"):
        _check_one_policy(rows.name, list(policy.commonest(3)))
    request = Column(rows, "request_id")
    is_outcome = f"({request.sql} IS NOT NULL AND {rows.sql['action']} IS NULL)"
    reward = Column.of(rows, "reward")
    if reward is None:
        raise TableError(
            f"{rows.name} is a decision log with no rewards; send them to /reward, or "
            "give another --data file with the columns request_id and reward"
        )
    reward.numbers()  # so that a bad one is named where it was written
    _check_one_to_one(request, is_outcome)
    decisions = rows.count(f"{rows.is_logged} AND NOT {is_outcome}")
    outcomes = f"SELECT * FROM rows WHERE {is_outcome}"
    [(strays,)] = rows.ask(f"""
        SELECT count(*) FROM ({outcomes})
        ANTI JOIN (FROM rows WHERE NOT {is_outcome}) USING ({request.sql})
    """)
    roles = [rows.sql[role] for role in _OUTCOME_ROLES if role in rows.sql]
    merged = ", ".join(f"coalesce(d.{sql}, o.{sql}) AS {sql}" for sql in roles)
    episode = rows.sql.get("episode", "NULL")
    is_unpaid = f"({reward.filled} IS NOT TRUE AND {rows.is_logged})"
    # Within an episode, a decision before a reward stays, or its neighbours would seem to be steps.
    rows.replace(f"""
        SELECT * REPLACE (if({is_unpaid}, '0', {reward.sql}) AS {reward.sql}) FROM (
            SELECT d.* REPLACE ({merged}) FROM (FROM rows WHERE NOT {is_outcome}) AS d
            LEFT JOIN ({outcomes}) AS o USING ({request.sql})
        ) AS merged
        QUALIFY NOT {is_unpaid} OR ({episode} IS NOT NULL AND bool_or(NOT {is_unpaid}) OVER (
            PARTITION BY {episode} ORDER BY source DESC, record DESC
        ))
        ORDER BY source, record
    """)
    kept = rows.count(rows.is_logged)
    if not len(rows):
        raise TableError(f"{rows.name}: no reward has the request_id of a logged decision")
    notes = {
        "decision": (decisions - kept, "with no outcome"),
        "outcome": (strays, "with no decision in the log"),
        "line": (sum(source.torn for source in rows.sources), "torn in the log"),
    }
    return [f"left out: {counted(n, noun)} {why}" for noun, (n, why) in notes.items() if n]


def _check_one_policy(source: str, names: list[str]) -> None:
    if len(names) > 1:
        raise TableError(
            f"{source} has decisions of several policies ({', '.join(map(shown, names))}); "
            "give the lines of one"
        )


def _check_one_to_one(request: Column, is_outcome: str) -> None:
    [(twice, shared)] = request.rows.ask(f"""
        SELECT min(last) FILTER (outcomes > 1), min(last) FILTER (outcomes > 0 AND decisions > 1)
        FROM (
            SELECT max(rowid) FILTER ({is_outcome}) AS last, count_if({is_outcome}) AS outcomes,
                count(*) - outcomes AS decisions
            FROM rows WHERE {request.sql} IS NOT NULL GROUP BY {request.sql}
        )
    """)
    if twice is not None:
        raise request.error(twice, "as in an earlier outcome; give each request one reward")
    if shared is not None:
        cause = "which several decisions share, as a batch's do; put each reward on its own line"
        raise request.error(shared, f"{cause} of the log")
